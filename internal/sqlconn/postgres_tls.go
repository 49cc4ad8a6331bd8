package sqlconn

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

var tlsVersions = map[string]uint16{"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13}

// restrictTLS applies libpq's limits on protocol versions, and its certificate revocation lists.
func restrictTLS(config *pgconn.Config, client map[string]string) error {
	lowest, knowsLowest := tlsVersions[strings.ToLower(client["ssl_min_protocol_version"])]
	highest, knowsHighest := tlsVersions[strings.ToLower(client["ssl_max_protocol_version"])]
	if !knowsLowest || !knowsHighest {
		return errors.New("ssl_min_protocol_version and ssl_max_protocol_version must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3")
	}
	for _, attempt := range attempts(config) {
		if attempt.TLSConfig == nil {
			continue
		}
		attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = lowest, highest
		attempt.TLSConfig.VerifyConnection = func(state tls.ConnectionState) error {
			return refuseRevoked(state.PeerCertificates, client["sslcrl"], client["sslcrldir"])
		}
	}
	return nil
}

// refuseRevoked reads the lists at each connection, since they are renewed more often than ecad restarts.
func refuseRevoked(chain []*x509.Certificate, file, folder string) error {
	paths := []string{file}
	if folder != "" {
		hashed, _ := filepath.Glob(filepath.Join(folder, "*.r[0-9]*")) // as openssl rehash names them
		paths = append(paths, hashed...)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // libpq documents that it ignores a missing file
			continue
		} else if err != nil {
			return err
		}
		block, rest := pem.Decode(content)
		if block == nil {
			return fmt.Errorf("the revocation list %s is not in PEM form", path)
		}
		for ; block != nil; block, rest = pem.Decode(rest) {
			list, err := x509.ParseRevocationList(block.Bytes)
			if err != nil {
				return fmt.Errorf("the revocation list %s: %w", path, err)
			}
			for _, certificate := range chain {
				isListed := func(entry x509.RevocationListEntry) bool {
					return entry.SerialNumber.Cmp(certificate.SerialNumber) == 0
				}
				if bytes.Equal(list.RawIssuer, certificate.RawIssuer) && slices.ContainsFunc(list.RevokedCertificateEntries, isListed) {
					return fmt.Errorf("the certificate %q is revoked by %s", certificate.Subject, path)
				}
			}
		}
	}
	return nil
}
