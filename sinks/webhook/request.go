package webhook

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/config"
	"ecad/internal/extras"
	"ecad/internal/urlpart"
	"ecad/sinks"
	"ecad/sinks/internal/envelope"
)

// maxHeadBytes is about what servers take for a URL, or for all headers. Past it, some just drop the connection.
const maxHeadBytes = 64 << 10

// Joins lets actions share a batch only if each would make the same request but for its body.
func (*sink) Joins(first, next *sinks.Action) bool {
	return bytes.Equal(first.Extras, next.Extras) && !extras.Of(first).Request.NoBody
}

// request takes the extras that all the actions have. Its error is the fault of those.
func (s *sink) request(batch []sinks.Action, own *extras.Extras) (*http.Request, error) {
	if size := len(own.Request.Path) + len(own.Request.Query); size > maxHeadBytes {
		return nil, fmt.Errorf("the action's path and params take %d bytes, and servers take about %d at most: put long values in data", size, maxHeadBytes)
	}
	header := s.headers.Clone()
	if err := setOwnHeaders(header, own); err != nil {
		return nil, err
	}
	if s.format.raw && (s.format.batchAs == unbatched || own.Request.NoBody) {
		if err := setAttributeHeaders(header, &batch[0]); err != nil {
			return nil, err
		}
	}
	request := &http.Request{
		Method: cmp.Or(string(own.Request.Method), http.MethodPost), URL: urlpart.Extend(s.url, own.Request.Path, own.Request.Query),
		Host: header.Get("Host"), Header: header,
	}
	var body []byte
	if own.Request.NoBody {
		header.Del("Content-Type") // some servers would look for the JSON that it announces
	} else {
		var contentType string
		body, contentType = s.format.body(batch)
		header.Set("Content-Type", cmp.Or(header.Get("Content-Type"), contentType))
	}
	if len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
		request.ContentLength = int64(len(body))
	}
	return request, s.sign(header, requestID(batch), body)
}

// sign sets the headers of Standard Webhooks.
func (s *sink) sign(header http.Header, id string, body []byte) (err error) {
	now := time.Now()
	header.Set(standardwebhooks.HeaderWebhookID, id)
	header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if len(s.signers) == 0 {
		return nil
	}
	signatures := make([]string, len(s.signers))
	for i, signer := range s.signers {
		if signatures[i], err = signer.Sign(id, now, body); err != nil {
			return err
		}
	}
	header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}

// setOwnHeaders adds the headers that the rule gave an action. They replace the sink's.
func setOwnHeaders(header http.Header, own *extras.Extras) error {
	if len(own.Headers) > maxHeadBytes {
		return fmt.Errorf("the action's headers take %d bytes, and servers take about %d: put long values in data", len(own.Headers), maxHeadBytes)
	}
	for name, value := range own.EachHeader() {
		// The name was checked with the config, but maybe for a sink of another kind.
		if err := config.CheckWebhookHeader(string(name)); err != nil {
			return err
		}
		if bytes.ContainsFunc(value, isControl) {
			return fmt.Errorf("the value of the header %s holds a line break or another control character, which HTTP cannot carry: "+
				"remove it in the rule, or put the value in data", name)
		}
		header.Set(string(name), string(value))
	}
	return nil
}

func setAttributeHeaders(header http.Header, action *sinks.Action) error {
	if action.DataAt > maxHeadBytes {
		return errors.New("the action's attributes are too long to be sent as headers: give it a shorter key")
	}
	for name, text := range envelope.Attributes(action, new([]byte)) {
		if string(name) != envelope.ContentType {
			header.Set("ce-"+string(name), percentEncode(text))
		}
	}
	return nil
}

// percentEncode escapes a header's value as the CloudEvents HTTP binding asks.
func percentEncode(value []byte) string {
	const hex = "0123456789ABCDEF"
	encoded := make([]byte, 0, len(value))
	for _, c := range value {
		if c <= ' ' || c > '~' || c == '"' || c == '%' {
			encoded = append(encoded, '%', hex[c>>4], hex[c&15])
		} else {
			encoded = append(encoded, c)
		}
	}
	return string(encoded)
}
