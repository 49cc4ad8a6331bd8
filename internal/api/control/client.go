package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"

	"ecad/internal/api"
	"ecad/internal/config"
	"ecad/internal/daemon"
)

// Client calls the HTTP API's routes: a running daemon's, the cluster's active member's, or else its own on the data_dir.
type Client struct {
	// InCluster means that the daemon that answers may have read another config file than the command.
	InCluster bool

	transport http.RoundTripper
	owner     *Owner // nil beside a daemon
	temporary string
}

// Connect needs a valid config only if no daemon is running, so mistakes are returned only then. With readOnly,
// a data_dir that does not exist yet is not made.
func Connect(ctx context.Context, settings *config.Config, mistakes func() error, options daemon.Options, readOnly bool) (_ *Client, err error) {
	dir := string(settings.DataDir)
	c := daemonClient(dir)
	c.InCluster = settings.Cluster != nil
	if Running(ctx, dir) {
		return c, nil
	}
	if err := mistakes(); err != nil {
		return nil, err
	}
	if active, _ := activeMember(ctx, settings, options.Log); active != nil {
		return active, nil
	}
	if readOnly && !hasEntries(dir) {
		if settings, options, err = withTemporaryDataDir(settings, options); err != nil {
			return nil, err
		}
		c.temporary = string(settings.DataDir)
	}
	if c.owner, err = Own(ctx, settings, options, 0); errors.Is(err, ErrRunning) {
		return c, nil
	} else if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.transport = inProcess{c.owner.Handler}
	return c, nil
}

func daemonClient(dir string) *Client {
	return &Client{transport: &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, dir) },
		DisableKeepAlives: true,
	}}
}

// withTemporaryDataDir puts a temporary folder, which the caller removes, in place of data_dir.
func withTemporaryDataDir(settings *config.Config, options daemon.Options) (*config.Config, daemon.Options, error) {
	temporary, err := os.MkdirTemp("", "ecad")
	elsewhere := *settings
	elsewhere.DataDir, options.RealDataDir = config.Path(temporary), settings.DataDir
	load := options.Load
	options.Load = func(path string) (*config.Config, config.Errors) { // else a reload would see another data_dir
		loaded, mistakes := load(path)
		if loaded != nil && loaded.DataDir == settings.DataDir {
			loaded.DataDir = elsewhere.DataDir
		}
		return loaded, mistakes
	}
	return &elsewhere, options, err
}

// hasEntries is also true of a folder that we may not read: that is another user's store, not an empty one.
func hasEntries(dir string) bool {
	entries, err := os.ReadDir(dir)
	return len(entries) > 0 || errors.Is(err, os.ErrPermission)
}

// BesideDaemon reports whether a running daemon answers the calls.
func (c *Client) BesideDaemon() bool { return c.owner == nil }

// Close frees the data_dir, if the client had to open it.
func (c *Client) Close() (err error) {
	if c.owner != nil {
		err = c.owner.Close()
	}
	if c.temporary != "" {
		os.RemoveAll(c.temporary)
	}
	return err
}

type inProcess struct{ handler http.Handler }

func (t inProcess) RoundTrip(request *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	t.handler.ServeHTTP(recorder, request)
	return recorder.Result(), nil
}

// Call makes a request without a body. A refusal is an *api.Problem.
func Call[Reply any](ctx context.Context, c *Client, method, path string) (Reply, error) {
	return call[Reply](ctx, c, method, path, http.NoBody)
}

// Post is Call with a JSON body.
func Post[Reply, Request any](ctx context.Context, c *Client, path string, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	return call[Reply](ctx, c, http.MethodPost, path, bytes.NewReader(body))
}

func (c *Client) send(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://localhost"+path, body)
	if err != nil {
		return nil, err
	}
	return c.transport.RoundTrip(request)
}

func call[Reply any](ctx context.Context, c *Client, method, path string, body io.Reader) (reply Reply, err error) {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return reply, fmt.Errorf("the daemon did not answer: %w; see whether it still runs, and try again", err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return reply, json.NewDecoder(response.Body).Decode(&reply)
	}
	problem := &api.Problem{Status: response.StatusCode, Detail: response.Status}
	_ = json.NewDecoder(response.Body).Decode(problem) // the status alone will do
	return reply, problem
}
