package lookupclient

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"ecad/change"
	"ecad/internal/urlpart"
	"ecad/rules"
)

// Get implements rules.Asker.
func (a asker) Get(request *rules.Request) (reply change.Value, err error) {
	address, err := addressOf(request)
	if err != nil {
		return reply, err
	}
	name := lookupName{request.Rule, request.Lookup}
	err = a.client.ask(a.ctx, service{url: request.URL}, name, request.Timeout, func(ctx context.Context) (err error) {
		reply, err = a.client.get(ctx, address, request)
		return err
	})
	return reply, err
}

// addressOf adds the path and the params to the URL.
func addressOf(request *rules.Request) (string, error) {
	address, err := url.Parse(request.URL)
	if err != nil {
		return "", errors.New("get must be an http or https URL")
	}
	var path, query []byte
	for _, segment := range request.Path {
		path = urlpart.AppendSegment(path, segment)
	}
	for _, param := range request.Params {
		query = urlpart.AppendParam(query, param.Name, param.Value)
	}
	return urlpart.Extend(address, path, query).String(), nil
}

func (c *Client) get(ctx context.Context, address string, asked *rules.Request) (none change.Value, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return none, permanent{errors.New("get must be an http or https URL")}
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "ecad")
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	for _, header := range asked.Headers {
		request.Header.Set(header.Name, header.Value)
		if strings.EqualFold(header.Name, "Host") {
			request.Host = header.Value
		}
	}
	response, err := c.web.RoundTrip(request)
	if err != nil {
		return none, err
	}
	defer response.Body.Close()
	// An error's body is never shown, since it may echo the request.
	switch code := response.StatusCode; {
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= 500:
		return none, fmt.Errorf("the server answered %d %s", code, http.StatusText(code))
	case code >= 400:
		return none, permanent{fmt.Errorf("the server answered %d %s", code, http.StatusText(code))}
	case code >= 300:
		return none, permanent{fmt.Errorf("the server answered %d %s, and redirects are not followed; put the final URL in get", code, http.StatusText(code))}
	case code == http.StatusNoContent:
		return none, nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	if err != nil {
		return none, err
	}
	if len(body) > maxReplyBytes {
		return none, permanent{fmt.Errorf("the reply is over %d MiB; ask for less", maxReplyBytes>>20)}
	}
	reply, err := change.ParseJSON(body)
	if err != nil {
		return none, permanent{fmt.Errorf("the reply of %d bytes is not JSON that ecad can read", len(body))}
	}
	return reply, nil
}
