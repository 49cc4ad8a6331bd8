package scaffold

import (
	"fmt"
	"strings"
	"testing"

	"ecad/internal/config"
)

func TestTheConfigHoldsNoPasswordAndMeansTheSame(t *testing.T) {
	for given, want := range map[string]string{
		"postgres://u:s3cret@h:5432/d?sslmode=require":        "postgres://u:s3cret@h:5432/d?sslmode=require",
		"postgresql://u:s3cret@/#?${X}+ y@h/d":                "postgresql://u:s3cret%40%2F%23%3F$%7BX%7D+%20y@h/d",
		"mysql://u:s3cret%2541@h/d":                           "mysql://u:s3cret%2541@h/d",
		"postgres://u@h/d?password=s3cret%26&sslmode=disable": "postgres://u:s3cret&@h/d?sslmode=disable",
		"postgres://h/d?user=u&password=s3cret":               "postgres://:s3cret@h/d?user=u",
		"postgres://u@h/d?sslpassword=s3cret":                 "postgres://u@h/d?sslpassword=s3cret",
		"postgres:///d?host=/run/postgresql":                  "postgres:///d?host=/run/postgresql",
	} {
		address, err := config.NormalizeURL(given)
		if err != nil {
			t.Fatal(err)
		}
		written, secrets := withoutSecrets(address)
		c, mistakes := config.Parse("f", fmt.Appendf(nil, "{version: 1, source: {url: %q}}", written), func(name string) (string, bool) {
			return string(secrets[0].Value), name == secrets[0].Variable
		})
		if got := string(c.Source.URL.Value); strings.Contains(written, "s3cret") || mistakes != nil || got != want {
			t.Errorf("%s was written %s and read %s, not %s; %v", given, written, got, want, mistakes)
		}
	}
}
