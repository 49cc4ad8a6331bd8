package scaffold

import (
	"net/url"
	"strings"

	"ecad/internal/config"
)

// Secret is a variable that the config needs.
type Secret struct {
	Variable string
	Value    config.Secret
	// What says what to give it.
	What string
}

// withoutSecrets returns the URL as a config writes it. A password among the parameters joins the user's name,
// where a variable may hold any character.
func withoutSecrets(address config.DatabaseURL) (written string, secrets []Secret) {
	scheme, rest, _ := strings.Cut(string(address), "://")
	rest, query, _ := strings.Cut(rest, "?")
	credentials, place, hasUser := strings.Cut(rest, "@")
	if !hasUser {
		credentials, place = "", rest
	}
	user, password, _ := strings.Cut(credentials, ":")
	password, _ = url.PathUnescape(password) // NormalizeURL has escaped it
	var kept []string
	for parameter := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(parameter, "=")
		switch name, _ = url.QueryUnescape(name); strings.ToLower(name) {
		case "":
		case "password":
			password, _ = url.QueryUnescape(value)
		case "sslpassword":
			kept = append(kept, name+"=${DB_KEY_PASSWORD}")
			secrets = append(secrets, Secret{"DB_KEY_PASSWORD", config.Secret(value), "sslpassword, as in the URL"})
		default:
			kept = append(kept, literal(parameter))
		}
	}
	written = literal(user)
	if password != "" {
		written += ":${" + PasswordVariable + "}"
		secrets = append(secrets, Secret{PasswordVariable, config.Secret(password), "the password, not URL-encoded"})
	}
	if written != "" {
		written += "@"
	}
	written = scheme + "://" + written + literal(place)
	if kept != nil {
		written += "?" + strings.Join(kept, "&")
	}
	return written, secrets
}

// literal keeps a value from being read as a variable.
func literal(text string) string { return strings.ReplaceAll(text, "${", "$${") }
