package testdaemon

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"ecad/internal/monitor"
)

// Config is what goes into ecad.yaml.
type Config struct {
	AutoSetup  bool
	URL        string // source.url
	Name       string // source.name; on one Postgres server, each needs its own
	HoldLog    string // source.hold_log
	MoreSource string // more keys of source, each KEY: VALUE, with commas between
	// Body is the rest of the file: sinks, rules and other top-level keys. Relative paths are inside Dir.
	Body string
}

// Ecad is a folder with a config and its data_dir.
type Ecad struct {
	Dir     string
	Address string // listen
	Config  Config // as last written
	Binary  string
	Env     []string      // added to this process's, each NAME=value
	Timeout time.Duration // for a command to end, and for a daemon to get ready or to stop
	// LosesDataDir has data_dir deleted before every command.
	LosesDataDir bool
}

// New writes a config with a free port into dir, making that if needed. The caller removes it.
func New(dir string, config Config) (*Ecad, error) {
	binary, err := Binary()
	if err != nil {
		return nil, err
	}
	e := &Ecad{Binary: binary, Timeout: 3 * time.Minute}
	if e.Dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	if e.Address, err = freeAddress(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return e, e.Configure(config)
}

// Ports come from below the range that the kernel hands out, so that none is taken while its daemon is down.
const firstPort, ports = 12000, 20000

var (
	portOffset = rand.Int64N(ports)
	portsUsed  atomic.Int64
)

func freeAddress() (address string, err error) {
	for range 100 {
		address = fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsUsed.Add(1))%ports)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", err
}

// Path returns that of a file in Dir.
func (e *Ecad) Path(name string) string { return filepath.Join(e.Dir, name) }

// DataDir is the default data_dir.
func (e *Ecad) DataDir() string { return e.Path("ecad-data") }

// Configure replaces ecad.yaml in one step.
func (e *Ecad) Configure(config Config) error {
	source := fmt.Sprintf("url: %q, name: %q", config.URL, cmp.Or(config.Name, "ecad"))
	if config.HoldLog != "" {
		source += ", hold_log: " + config.HoldLog
	}
	if config.AutoSetup {
		source += ", auto_setup: true"
	}
	if config.MoreSource != "" {
		source += ", " + config.MoreSource
	}
	text := fmt.Sprintf("version: 1\nsource: {%s}\nlisten: %s\n%s\n", source, e.Address, config.Body)
	if err := os.WriteFile(e.Path("ecad.yaml.new"), []byte(text), 0o600); err != nil {
		return err
	}
	e.Config = config
	return os.Rename(e.Path("ecad.yaml.new"), e.Path("ecad.yaml"))
}

// SetBody is Configure with the source as it was.
func (e *Ecad) SetBody(body string) error {
	config := e.Config
	config.Body = body
	return e.Configure(config)
}

// Try runs a command to its end. Only a command that does not start, or does not end in time, is an error.
func (e *Ecad) Try(args ...string) (*Process, error) {
	p, err := e.Spawn(args...)
	if err != nil {
		return nil, err
	}
	_, err = p.Wait()
	return p, err
}

// Call runs a command that must succeed, and returns its standard output.
func (e *Ecad) Call(args ...string) (string, error) {
	p, err := e.Try(args...)
	if err != nil {
		return "", err
	}
	return p.Output(), p.Err()
}

// CatchUp runs ecad until all that was committed is delivered.
func (e *Ecad) CatchUp(flags ...string) error {
	_, err := e.Call(append([]string{"run", "--until-caught-up"}, flags...)...)
	return err
}

// Start runs the daemon, and returns once it is streaming.
func (e *Ecad) Start(flags ...string) (*Process, error) {
	p, err := e.Spawn(append([]string{"run"}, flags...)...)
	if err != nil {
		return nil, err
	}
	if err := p.AwaitReady(); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// Status runs ecad status, which works with or without the daemon.
func (e *Ecad) Status() (status monitor.Status, err error) {
	p, err := e.Try("status", "--json")
	if err == nil && json.Unmarshal([]byte(p.Output()), &status) != nil {
		err = errors.Join(p.Err(), fmt.Errorf("ecad status printed no JSON: %.300s", p.Output()))
	}
	return status, err
}

// LiveStatus asks a running daemon over HTTP, which is cheap enough to poll.
func (e *Ecad) LiveStatus() (status monitor.Status, err error) {
	reply, err := e.HTTP(http.MethodGet, "/v1/status", "", nil)
	if err == nil {
		err = json.Unmarshal(reply, &status)
	}
	return status, err
}

// Ready reports whether a daemon is streaming.
func (e *Ecad) Ready() bool {
	_, err := e.HTTP(http.MethodGet, "/readyz", "", nil)
	return err == nil
}

var loopback = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// HTTP calls the daemon's API and returns the reply's body. A status other than 2xx is an error too.
func (e *Ecad) HTTP(method, path, body string, headers map[string]string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+e.Address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	response, err := loopback.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, reply)
	}
	return reply, err
}

// Await polls until a condition holds or fails.
func Await(what string, limit time.Duration, holds func() (bool, error)) error {
	for began := time.Now(); ; time.Sleep(min(5*time.Millisecond+time.Since(began)/10, 200*time.Millisecond)) {
		if done, err := holds(); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		} else if done {
			return nil
		} else if time.Since(began) > limit {
			return fmt.Errorf("waited %v for %s", limit, what)
		}
	}
}
