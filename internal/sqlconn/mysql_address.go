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
	"slices"
	"strings"
)

// MySQLAddress is what a mysql:// URL says.
type MySQLAddress struct {
	Network, Host  string
	User, Password string
	Database       string
	TLS            *tls.Config // nil for none
	TLSOptional    bool
}

var urlParameters = []string{"sslmode", "sslrootcert", "sslcert", "sslkey", "socket"}

// ParseMySQL reads a URL. Its error does not quote it.
func ParseMySQL(text string) (*MySQLAddress, error) {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "mysql" && parsed.Scheme != "mariadb" {
		// The parser's own error would quote the password.
		return nil, errors.New("the URL must look like mysql://user:password@host:3306/database")
	}
	parameters, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, errors.New("the URL's parameters must look like ?sslmode=require&sslrootcert=ca.pem")
	}
	for name := range parameters {
		if !slices.Contains(urlParameters, name) {
			return nil, fmt.Errorf("unknown URL parameter %q: use %s", name, strings.Join(urlParameters, ", "))
		}
	}
	hostname := cmp.Or(parsed.Hostname(), "localhost")
	a := &MySQLAddress{Network: "tcp", Host: net.JoinHostPort(hostname, cmp.Or(parsed.Port(), "3306")),
		User: parsed.User.Username(), Database: strings.TrimPrefix(parsed.Path, "/")}
	a.Password, _ = parsed.User.Password()
	if a.Database == "" {
		return nil, errors.New("the URL names no database: write mysql://user:password@host:3306/database")
	}
	mode := "prefer"
	if socket := parameters.Get("socket"); socket != "" {
		a.Network, a.Host, mode = "unix", socket, "disable"
	}
	if parameters.Has("sslrootcert") {
		mode = "verify-full"
	}
	mode = cmp.Or(parameters.Get("sslmode"), mode)
	a.TLSOptional = mode == "prefer"
	a.TLS, err = tlsConfig(mode, hostname, parameters)
	return a, err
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
