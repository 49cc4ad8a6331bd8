package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"ecad/internal/memory"

	"gopkg.in/yaml.v3"
)

const (
	defaultName      = "ecad"
	defaultDataDir   = "ecad-data"
	defaultListen    = "127.0.0.1:8417"
	defaultMaxOutbox = 10 << 30
	defaultHoldLog   = 1 << 30
)

// Load reads a config file and those that it includes. Beside mistakes it returns all that it could read, so
// that later checks can add theirs; the Config is nil only if nothing could be read.
func Load(file string, environment Environment) (*Config, Errors) {
	return NoStandIns.Load(file, environment)
}

// Load is the package's Load, with these stand-ins.
func (s StandIns) Load(file string, environment Environment) (*Config, Errors) {
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Errors{{Place{file, 1, 1}, "no such file; name the config with -c FILE, or write one with: ecad init URL"}}
	} else if err != nil {
		return nil, Errors{{Place{file, 1, 1}, err.Error()}}
	}
	return s.Parse(file, content, environment)
}

// Parse is Load for content that is already read.
func Parse(file string, content []byte, environment Environment) (*Config, Errors) {
	return NoStandIns.Parse(file, content, environment)
}

// Parse is the package's Parse, with these stand-ins.
func (s StandIns) Parse(file string, content []byte, environment Environment) (*Config, Errors) {
	defer memory.Loading()()
	l := newLoader(environment, s)
	l.origin.file = file
	doc, mistakes := parseDocument(file, content, &l.aliases)
	if mistakes != nil {
		return nil, mistakes
	}
	c, mistakes := decodeRemembering[Config](l, doc)
	mistakes = append(mistakes, l.include(c, file)...)
	c.origin = l.origin
	c.origin.remembered = l.remembered.text()
	c.applyDefaults(file)
	return c, c.Secrets().ConcealIn(append(mistakes, c.validate()...))
}

// loader holds what a config's files share while they are read.
type loader struct {
	environment Environment
	standIns    StandIns
	aliases     aliasBudget
	remembered  rememberer
	origin      origin
}

func newLoader(environment Environment, standIns StandIns) *loader {
	return &loader{
		environment: environment, standIns: standIns,
		origin: origin{environment: environment, allowsStandIns: standIns != NoStandIns, standIns: map[Place]bool{}, urls: map[Place]func() (DatabaseURL, bool){}},
	}
}

func decodeRemembering[T any](l *loader, doc *document) (*T, Errors) {
	l.remembered.add(doc, l) // first, since decoding uses the document up
	return decodeDocument[T](doc, l)
}

func (c *Config) applyDefaults(file string) {
	if c.Source.Name == (Located[string]{}) {
		c.Source.Name.Value = defaultName
	}
	if c.Source.HoldLog == 0 {
		c.Source.HoldLog = defaultHoldLog
	}
	if c.DataDir == "" {
		c.DataDir = resolvePath(file, defaultDataDir)
	}
	if c.Listen.Value == "" {
		c.Listen.Value = defaultListen
	}
	c.applySQLDefaults()
	if c.Memory.Value == 0 {
		c.Memory.Value = memory.Default
	}
	if c.MaxOutbox == 0 {
		c.MaxOutbox = defaultMaxOutbox
	}
}

// include appends each included file once, in the order named, and a pattern's matches by name.
func (l *loader) include(c *Config, mainFile string) (mistakes Errors) {
	seen := map[string]bool{filepath.Clean(mainFile): true}
	for _, pattern := range c.Include {
		files := []string{string(pattern.Value)}
		if _, err := os.Stat(files[0]); err != nil && strings.ContainsAny(files[0], "*?[") {
			if files, err = filepath.Glob(files[0]); err != nil || len(files) == 0 {
				mistakes.Add(pattern.At, "no file matches %s; correct the pattern or remove it", pattern.Value)
			}
		}
		for _, file := range files {
			if seen[file] || pattern.At.Line == 0 {
				continue
			}
			seen[file] = true
			content, err := os.ReadFile(file)
			if err != nil {
				mistakes.Add(pattern.At, "cannot include: %v", err)
				continue
			}
			part, more := l.decodePart(file, content)
			mistakes = append(mistakes, more...)
			c.Tables = append(c.Tables, part.Tables...)
			c.Sinks = append(c.Sinks, part.Sinks...)
			c.Rules = append(c.Rules, part.Rules...)
			c.Channels = append(c.Channels, part.Channels...)
			c.Feeds = append(c.Feeds, part.Feeds...)
		}
	}
	return mistakes
}

// decodePart also takes a file that is just a list of rules.
func (l *loader) decodePart(file string, content []byte) (*Part, Errors) {
	doc, mistakes := parseDocument(file, content, &l.aliases)
	if mistakes != nil {
		return &Part{}, mistakes
	}
	if doc.root.Kind == yaml.SequenceNode {
		rules, mistakes := decodeRemembering[[]Rule](l, doc)
		return &Part{Rules: *rules}, mistakes
	}
	return decodeRemembering[Part](l, doc)
}
