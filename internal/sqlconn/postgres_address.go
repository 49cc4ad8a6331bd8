package sqlconn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const postgresConnectTimeout = 10 * time.Second

// PostgresAddress is a parsed postgres:// URL.
type PostgresAddress struct {
	login
	Hosts *Hosts
	// pool has only the start-up parameters that cannot be set later, since a pooler refuses or drops the rest.
	pool *pgxpool.Config
	// settings are the server's settings that the URL asks for.
	settings map[string]string
	// keepsSessions is set once a pooler has been seen to give each client a server session of its own.
	keepsSessions atomic.Bool
}

// clientParameters are libpq's parameters that the driver does not know, and would send to the server as settings.
// Each has its environment variable, if there is one.
var clientParameters = map[string]string{
	"hostaddr": "PGHOSTADDR", "fallback_application_name": "", "replication": "", "client_encoding": "",
	"keepalives": "", "keepalives_idle": "", "keepalives_interval": "", "keepalives_count": "", "tcp_user_timeout": "",
	"gssencmode": "PGGSSENCMODE", "gsslib": "", "gssdelegation": "", "load_balance_hosts": "",
	"requiressl": "PGREQUIRESSL", "sslcompression": "", "sslcrl": "PGSSLCRL", "sslcrldir": "PGSSLCRLDIR",
	"ssl_min_protocol_version": "PGSSLMINPROTOCOLVERSION", "ssl_max_protocol_version": "PGSSLMAXPROTOCOLVERSION",
	"requirepeer": "", "sslkeylogfile": "", "scram_client_key": "", "scram_server_key": "",
	"oauth_issuer": "", "oauth_client_id": "", "oauth_client_secret": "", "oauth_scope": "",
}

var unsupportedParameters = []string{
	"sslkeylogfile", "scram_client_key", "scram_server_key", "oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope",
}

// startupSettings take effect only as a session begins.
var startupSettings = []string{
	"ignore_system_indexes", "post_auth_delay", "log_connections", "log_disconnections", "jit_debugging_support",
	"jit_profiling_support", "session_preload_libraries", "local_preload_libraries",
}

// ParsePostgres reads a URL as libpq does. Its error holds no password.
func ParsePostgres(text string) (*PostgresAddress, error) {
	pool, client, err := parsePostgres(text)
	if err != nil {
		return nil, err
	}
	// These two change how the driver should have read the rest.
	amended := text
	if client["hostaddr"] != "" && isSocket(pool.ConnConfig.Host) {
		amended = withParameter(amended, "host", client["hostaddr"])
	}
	if client["requiressl"] == "1" && !strings.Contains(text, "sslmode=") && os.Getenv("PGSSLMODE") == "" {
		amended = withParameter(amended, "sslmode", "require")
	}
	if amended != text {
		if pool, client, err = parsePostgres(amended); err != nil {
			return nil, err
		}
	}
	config := &pool.ConnConfig.Config
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, postgresConnectTimeout)
	if err := errors.Join(refuseUnsupported(config, client), setDialer(config, client), restrictTLS(config, client), setHostAddresses(config, client["hostaddr"])); err != nil {
		return nil, err
	}
	a := &PostgresAddress{pool: pool, settings: takeSettings(config.RuntimeParams)}
	a.settings["application_name"] = cmp.Or(a.settings["application_name"], client["fallback_application_name"])
	a.password = config.Password
	a.findHosts()
	return a, nil
}

// User is the role that logs in.
func (a *PostgresAddress) User() string { return a.pool.ConnConfig.User }

// Database is empty if the URL names none.
func (a *PostgresAddress) Database() string { return a.pool.ConnConfig.Database }

func parsePostgres(text string) (pool *pgxpool.Config, client map[string]string, err error) {
	if pool, err = pgxpool.ParseConfig(text); err != nil {
		return nil, nil, reasonWithoutSecrets(text, err)
	}
	client = map[string]string{}
	for name, variable := range clientParameters {
		client[name] = cmp.Or(pool.ConnConfig.RuntimeParams[name], os.Getenv(variable))
		delete(pool.ConnConfig.RuntimeParams, name)
	}
	return pool, client, nil
}

// reasonWithoutSecrets drops the URL that the driver quotes. One that does not parse may be quoted in the reason too.
func reasonWithoutSecrets(text string, err error) error {
	_, reason, found := strings.Cut(err.Error()[max(0, strings.LastIndex(err.Error(), "`: ")):], "`: ")
	if parsed, err := url.Parse(text); err != nil || parsed.Scheme == "" || !found || strings.Contains(reason, "failed to parse as") {
		reason = "it must look like postgres://user:password@host:5432/database"
	}
	return errors.New(reason)
}

func withParameter(text, name, value string) string {
	separator := "?"
	if strings.Contains(text, "?") {
		separator = "&"
	}
	return strings.TrimRight(text, "?&") + separator + name + "=" + url.QueryEscape(value)
}

func isSocket(host string) bool { return strings.HasPrefix(host, "/") }

// refuseUnsupported keeps a demand for security from being ignored.
func refuseUnsupported(config *pgconn.Config, client map[string]string) error {
	if !slices.Contains([]string{"", "disable", "prefer"}, client["gssencmode"]) {
		return errors.New("gssencmode must be disable or prefer, since ecad has no GSSAPI encryption; encrypt with sslmode")
	}
	if client["requirepeer"] != "" && isSocket(config.Host) {
		return errors.New("ecad does not support requirepeer; remove it, and guard the socket's folder instead")
	}
	for _, name := range unsupportedParameters {
		if client[name] != "" {
			return fmt.Errorf("ecad does not support %s; remove it", name)
		}
	}
	return nil
}

func setDialer(config *pgconn.Config, client map[string]string) error {
	numbers := map[string]int{"keepalives": 1, "keepalives_idle": 10, "keepalives_interval": 3, "keepalives_count": 3, "tcp_user_timeout": 0}
	for name := range numbers {
		if client[name] == "" {
			continue
		}
		number, err := strconv.Atoi(client[name])
		if err != nil || number < 0 || number > math.MaxInt32 {
			return fmt.Errorf("%s must be a whole number, 0 or more", name)
		}
		numbers[name] = number
	}
	// libpq asks for the system's default with 0, and Go with a negative number.
	orDefault := func(name string) int { return cmp.Or(numbers[name], -1) }
	dialer := &net.Dialer{KeepAlive: -1, Control: userTimeout(numbers["tcp_user_timeout"]), KeepAliveConfig: net.KeepAliveConfig{
		Enable:   numbers["keepalives"] != 0,
		Idle:     time.Duration(orDefault("keepalives_idle")) * time.Second,
		Interval: time.Duration(orDefault("keepalives_interval")) * time.Second,
		Count:    orDefault("keepalives_count"),
	}}
	config.DialFunc = dialer.DialContext
	return nil
}

// attempts lists each host once, or twice if it is tried with TLS and without.
func attempts(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// setHostAddresses replaces the hosts by their addresses. Certificates are still checked against the names.
func setHostAddresses(config *pgconn.Config, list string) error {
	if list == "" {
		return nil
	}
	addresses, all := strings.Split(list, ","), attempts(config)
	perHost := 1
	if len(all) > 1 && (all[0].TLSConfig == nil) != (all[1].TLSConfig == nil) {
		perHost = 2
	}
	if len(all) != perHost*len(addresses) {
		return errors.New("hostaddr must have one address for each host")
	}
	for i, attempt := range all {
		address := addresses[i/perHost]
		if _, err := netip.ParseAddr(address); err != nil && address != "" {
			return errors.New("hostaddr must hold numeric addresses; a name goes in host")
		}
		attempt.Host = cmp.Or(address, attempt.Host)
	}
	config.Host = all[0].Host
	return nil
}

// takeSettings moves out of the start-up parameters all that can be set later, also from within options.
func takeSettings(parameters map[string]string) map[string]string {
	settings := map[string]string{}
	var kept []string
	for words := splitOptions(parameters["options"]); len(words) > 0; words = words[1:] {
		word := words[0]
		if word == "-c" && len(words) > 1 {
			word, words = word+words[1], words[1:]
		}
		name, value, assigns := strings.Cut(word, "=")
		if assigns && (strings.HasPrefix(name, "-c") || strings.HasPrefix(name, "--")) {
			name = strings.ToLower(strings.ReplaceAll(name[2:], "-", "_"))
			if !slices.Contains(startupSettings, name) {
				settings[name] = value
				continue
			}
		}
		kept = append(kept, strings.NewReplacer(`\`, `\\`, " ", `\ `).Replace(word)) // a proxy may route by it
	}
	delete(parameters, "options")
	for name, value := range parameters {
		if !slices.Contains(startupSettings, strings.ToLower(name)) {
			settings[strings.ToLower(name)] = value
			delete(parameters, name)
		}
	}
	if kept != nil {
		parameters["options"] = strings.Join(kept, " ")
	}
	return settings
}

// splitOptions splits at white space, unless a backslash comes before it.
func splitOptions(options string) (words []string) {
	var word []byte
	for i := 0; i <= len(options); i++ {
		switch {
		case i+1 < len(options) && options[i] == '\\':
			i++
			word = append(word, options[i])
		case i < len(options) && !strings.ContainsRune(" \t\r\n", rune(options[i])):
			word = append(word, options[i])
		case word != nil:
			words, word = append(words, string(word)), nil
		}
	}
	return words
}
