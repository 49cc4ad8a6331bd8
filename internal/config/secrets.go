package config

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

const (
	// minSecret is the length below which a secret is not looked for in messages: it would match anything.
	minSecret = 4
	// secretPiece is the length from which a part of a secret counts too, since messages shorten and escape what they quote.
	secretPiece = 8
)

// Secrets are the contents of the files that a config's rules and channels read with ${file:PATH}. Values of the types
// Secret and DatabaseURL are not among them, since those are never shown anyway.
type Secrets []string

// Secrets returns the config's.
func (c *Config) Secrets() Secrets { return c.origin.secrets }

func (s *Secrets) add(contents []string) {
	for _, secret := range contents {
		if len(secret) >= minSecret && !slices.Contains(*s, secret) {
			*s = append(*s, secret)
		}
	}
}

// Conceal returns a message without the secrets, as they are or as they may be encoded.
func (s Secrets) Conceal(message string) string {
	if len(s) == 0 {
		return message
	}
	hidden := make([]bool, len(message))
	for _, secret := range s.spellings() {
		size := min(len(secret), secretPiece)
		for at := 0; at+size <= len(message); at++ {
			if strings.Contains(secret, message[at:at+size]) {
				copy(hidden[at:], slices.Repeat([]bool{true}, size))
			}
		}
	}
	var out strings.Builder
	for at := range len(message) {
		if !hidden[at] {
			out.WriteByte(message[at])
		} else if at == 0 || !hidden[at-1] {
			out.WriteString(Secret("").String())
		}
	}
	return strings.ToValidUTF8(out.String(), "")
}

// spellings returns the forms in which a request may carry the secrets, or a reply echo them.
func (s Secrets) spellings() (forms []string) {
	for _, secret := range s {
		if len(secret) < minSecret {
			continue
		}
		quoted, _ := json.Marshal(secret) // text cannot fail
		inJSON, inQuery := string(quoted[1:len(quoted)-1]), url.QueryEscape(secret)
		forms = append(forms, secret, inJSON, strings.ReplaceAll(inJSON, "/", `\/`),
			inQuery, strings.ReplaceAll(inQuery, "+", "%20"), base64.RawStdEncoding.EncodeToString([]byte(secret)))
	}
	return slices.Compact(forms)
}

// ConcealIn applies Conceal to each of the messages.
func (s Secrets) ConcealIn(mistakes Errors) Errors {
	for i := range mistakes {
		mistakes[i].Message = s.Conceal(mistakes[i].Message)
	}
	return mistakes
}
