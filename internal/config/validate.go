package config

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"ecad/internal/memory"
)

var (
	sourceName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`) // what Postgres allows a slot
	plainName  = regexp.MustCompile(`^[A-Za-z0-9._-]{1,200}$`)
)

// validate makes the checks that need no database. It skips a value without a place, which is a default or was already reported.
func (c *Config) validate() (mistakes Errors) {
	if c.Version.At.Line > 0 && c.Version.Value != 1 {
		mistakes.Add(c.Version.At, "this ecad reads version 1, not %d", c.Version.Value)
	}
	if name := c.Source.Name; name.At.Line > 0 && !sourceName.MatchString(name.Value) {
		mistakes.Add(name.At, "source.name names a replication slot, so it must be 1 to 63 lower-case letters, digits and underscores")
	}
	if c.Memory.Value < memory.Min {
		mistakes.Add(c.Memory.At, "memory must be at least 64MiB, since the program itself takes over half of that; this is %d bytes", c.Memory.Value)
	}
	c.validateListen(&mistakes)
	c.validateCluster(&mistakes)
	validateUnique(c.Tables, "table", &mistakes)
	c.validateSinks(&mistakes)
	var names Map[struct{}]
	sinks := c.Sinks.ByName()
	for i := range c.Rules {
		rule := &c.Rules[i]
		if rule.Name.At.Line > 0 {
			validateName(rule.Name.Value, rule.Name.At, &mistakes)
			names = append(names, Entry[struct{}]{Name: rule.Name.Value, At: rule.Name.At})
		}
		rule.On.validate(&mistakes)
		validateLookups(rule.With, &mistakes)
		rule.validateTiming(&mistakes)
		rule.Window.validate(&rule.On, &mistakes)
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			c.validateAction(rule, action, sinks, &mistakes)
		}
	}
	c.validateReplacing(&mistakes)
	validateUnique(names, "rule", &mistakes)
	c.validateChannels(names, &mistakes)
	c.validateFeeds(&mistakes)
	return mistakes
}

func (c *Config) validateListen(mistakes *Errors) {
	if c.Token.At.Line > 0 && c.Token.Value == "" {
		mistakes.Add(c.Token.At, "token is empty; give it a value or remove it")
	}
	if c.Listen.Value == ListenOff {
		return
	}
	host, port, err := net.SplitHostPort(c.Listen.Value)
	if _, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil {
		mistakes.Add(c.Listen.At, "listen must be host:port, such as %s, or %s", defaultListen, ListenOff)
	} else if !IsLoopback(host) && c.Token.Value == "" {
		mistakes.Add(c.Listen.At, "listening beyond loopback needs a token; add token: ${ECAD_TOKEN}, or listen on 127.0.0.1")
	}
}

// IsLoopback reports whether a host's name or address can only mean this machine.
func IsLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

func validateName(name string, at Place, mistakes *Errors) {
	if !plainName.MatchString(name) {
		mistakes.Add(at, "the name %q must be 1 to 200 letters, digits, -, _ and .", name)
	}
}

func validateUnique[T any](entries Map[T], what string, mistakes *Errors) {
	first := map[string]Place{}
	for _, entry := range entries {
		if at, repeated := first[entry.Name]; repeated {
			mistakes.Add(entry.At, "duplicate %s name %q; the first is at %s", what, entry.Name, at)
		} else {
			first[entry.Name] = entry.At
		}
	}
}

func (c *Config) validateSinks(mistakes *Errors) {
	validateUnique(c.Sinks, "sink", mistakes)
	fileOwners := map[Path]string{}
	for _, entry := range c.Sinks {
		validateName(entry.Name, entry.At, mistakes)
		sink := entry.Value
		if sink.At.Line > 0 && len(sink.kinds()) != 1 {
			mistakes.Add(sink.At, "sink %s must have exactly one of kafka, webhook, file and sql", entry.Name)
		}
		sink.validateFormat(mistakes)
		if sink.File == nil || sink.File.Path == StandardOutput || sink.File.Path == "" {
			continue
		}
		if owner, taken := fileOwners[sink.File.Path]; taken {
			mistakes.Add(sink.At, "sinks %s and %s write to the same file; use one sink, or two files", owner, entry.Name)
		}
		fileOwners[sink.File.Path] = entry.Name
	}
}

type sinkKind struct {
	name   string
	common Common
}

func (s *Sink) kinds() (kinds []sinkKind) {
	if s.Kafka != nil {
		kinds = append(kinds, sinkKind{"kafka", s.Kafka.Common})
	}
	if s.Webhook != nil {
		kinds = append(kinds, sinkKind{"webhook", s.Webhook.Common})
	}
	if s.File != nil {
		kinds = append(kinds, sinkKind{"file", s.File.Common})
	}
	if s.SQL != nil {
		kinds = append(kinds, sinkKind{"sql", s.SQL.Common})
	}
	return kinds
}

// Kind is kafka, webhook, file or sql, for a valid sink.
func (s *Sink) Kind() string { return s.kinds()[0].name }

// Settings merges those beside a valid sink's kind with those inside it.
func (s *Sink) Settings() Common {
	inner := s.kinds()[0].common
	return Common{MaxAttempts: cmp.Or(inner.MaxAttempts, s.MaxAttempts), Retain: cmp.Or(inner.Retain, s.Retain)}
}
