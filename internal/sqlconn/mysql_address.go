// Package sqlconn holds what the sources and the sql sink share: how a URL is read, and how values are bound.
package sqlconn

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// MySQLAddress is what a mysql:// URL says.
type MySQLAddress struct {
	login
	Hosts       *Hosts
	User        string
	Database    string
	TLSOptional bool
	network     string
	security    []*tls.Config // for each host; nil for none
}

// urlHosts splits a URL before and after its hosts, of which package url takes only one.
var urlHosts = regexp.MustCompile(`(?s)^([^/]*//(?:[^/?#]*@)?)([^/?#]*)(.*)$`)

// parseEachHost returns the URL as it would be with each of its hosts alone.
func parseEachHost(text string) (urls []*url.URL, err error) {
	// The parser's own error would quote the password.
	malformed := errors.New("the URL must look like mysql://user:password@host:3306/database, with commas between several hosts")
	parts := urlHosts.FindStringSubmatch(text)
	if parts == nil {
		return nil, malformed
	}
	for host := range strings.SplitSeq(parts[2], ",") {
		parsed, err := url.Parse(parts[1] + host + parts[3])
		if err != nil || parsed.Scheme != "mysql" && parsed.Scheme != "mariadb" || host == "" && parts[2] != "" {
			return nil, malformed
		}
		urls = append(urls, parsed)
	}
	return urls, nil
}

var urlParameters = []string{"sslmode", "sslrootcert", "sslcert", "sslkey", "socket"}

// ParseMySQL reads a URL. Its error does not quote it.
func ParseMySQL(text string) (*MySQLAddress, error) {
	urls, err := parseEachHost(text)
	if err != nil {
		return nil, err
	}
	parsed := urls[0]
	parameters, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, errors.New("the URL's parameters must look like ?sslmode=require&sslrootcert=ca.pem")
	}
	for name := range parameters {
		if !slices.Contains(urlParameters, name) {
			return nil, fmt.Errorf("unknown URL parameter %q: use %s", name, strings.Join(urlParameters, ", "))
		}
	}
	a := &MySQLAddress{network: "tcp", User: parsed.User.Username(), Database: strings.TrimPrefix(parsed.Path, "/")}
	a.Hosts = &Hosts{ask: a.ask}
	a.password, _ = parsed.User.Password()
	if a.Database == "" {
		return nil, errors.New("the URL names no database: write mysql://user:password@host:3306/database")
	}
	mode := "prefer"
	socket := parameters.Get("socket")
	if socket != "" && len(urls) > 1 {
		return nil, errors.New("the URL has a socket and several hosts: remove one or the other")
	}
	if socket != "" {
		a.network, mode = "unix", "disable"
	}
	if parameters.Has("sslrootcert") {
		mode = "verify-full"
	}
	mode = cmp.Or(parameters.Get("sslmode"), mode)
	a.TLSOptional = mode == "prefer"
	for _, one := range urls {
		hostname := cmp.Or(one.Hostname(), "localhost")
		security, err := tlsConfig(mode, hostname, parameters)
		if err != nil {
			return nil, err
		}
		a.security = append(a.security, security)
		a.Hosts.Names = append(a.Hosts.Names, cmp.Or(socket, net.JoinHostPort(hostname, cmp.Or(one.Port(), "3306"))))
	}
	return a, nil
}

func tlsConfig(mode, hostname string, parameters url.Values) (*tls.Config, error) {
	config := &tls.Config{ServerName: hostname, MinVersion: tls.VersionTLS12, InsecureSkipVerify: mode != "verify-full"}
	switch mode {
	case "disable":
		return nil, nil
	case "prefer", "require", "verify-ca", "verify-full":
	default:
		return nil, fmt.Errorf("unknown sslmode %q: use disable, prefer, require, verify-ca or verify-full", mode)
	}
	if path := parameters.Get("sslrootcert"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("sslrootcert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("sslrootcert: %s holds no PEM certificate", path)
		}
	}
	if mode == "verify-ca" || mode == "require" && config.RootCAs != nil {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state, config.RootCAs) }
	}
	if parameters.Has("sslcert") || parameters.Has("sslkey") {
		pair, err := tls.LoadX509KeyPair(parameters.Get("sslcert"), parameters.Get("sslkey"))
		if err != nil {
			return nil, fmt.Errorf("sslcert and sslkey: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func verifyChain(state tls.ConnectionState, roots *x509.CertPool) error {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, certificate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: state.PeerCertificates, Err: err}
	}
	return nil
}
