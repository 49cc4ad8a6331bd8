package delivery

import (
	"net/url"
	"strings"

	"ecad/internal/config"
	"ecad/internal/deadletter"
)

// conceal hides the secret files that a rule has put in a request, which a kept reply may also echo. A retry still sends them.
func conceal(letter *deadletter.Letter, secrets config.Secrets) {
	if len(secrets) == 0 {
		return
	}
	letter.Cause = secrets.Conceal(letter.Cause)
	segments := strings.Split(letter.Path, "/")
	for i, segment := range segments {
		if text, _ := url.PathUnescape(segment); secrets.Conceal(text) != text {
			segments[i] = config.Secret("").String()
		}
	}
	letter.Path = strings.Join(segments, "/")
	for _, values := range letter.Params {
		for i := range values {
			values[i] = secrets.Conceal(values[i])
		}
	}
}
