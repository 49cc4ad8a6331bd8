package sqlconn

import (
	"maps"
	"strings"
	"testing"
)

func TestOnlyWhatPoolersTakeIsSentAtTheLogin(t *testing.T) {
	address, err := ParsePostgres("postgres://u@db.example/d?hostaddr=127.0.0.1&sslmode=verify-full&keepalives=0&gssencmode=prefer" +
		"&DateStyle=German&options=-c%20search_path%3Da%5C%20b%20endpoint%3De1")
	if err != nil {
		t.Fatal(err)
	}
	config := address.Config(PostgresSession{Application: "ecad"})
	if want := map[string]string{"application_name": "ecad", "client_encoding": "UTF8", "options": "endpoint=e1"}; !maps.Equal(config.RuntimeParams, want) {
		t.Errorf("sent at the login: %v", config.RuntimeParams)
	}
	if address.settings["datestyle"] != "German" || address.settings["search_path"] != "a b" {
		t.Errorf("set after it: %v", address.settings)
	}
	if config.Host != "127.0.0.1" || config.TLSConfig.ServerName != "db.example" {
		t.Errorf("connects to %s, and wants a certificate for %s", config.Host, config.TLSConfig.ServerName)
	}
}

func TestParametersThatCannotBeHonouredAreRefused(t *testing.T) {
	for _, parameter := range []string{"gssencmode=require", "keepalives_idle=soon", "hostaddr=db.example", "hostaddr=127.0.0.1,127.0.0.2", "oauth_client_secret=hunter2"} {
		name, _, _ := strings.Cut(parameter, "=")
		if _, err := ParsePostgres("postgres://u:hunter2@db.example/d?" + parameter); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", parameter, err)
		}
	}
}
