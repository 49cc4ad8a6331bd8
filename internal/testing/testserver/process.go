package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// process is a server's process, which can be started again after it ends, and never outlives this one.
type process struct {
	current *os.Process
	exited  chan struct{}
	logPath string
}

// start runs a server, with its output in a log file. Beside it runs a shell that kills it and removes dir
// when a pipe closes, as happens however this process ends.
func (p *process) start(server *exec.Cmd, dir, logPath string) error {
	if p.running() {
		return errors.New("the server is already running")
	}
	p.logPath = logPath
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	watchdog := exec.Command("sh", "-c", `trap '' INT TERM HUP; read -r _; kill -9 "$0"; sleep 1; rm -rf "$1"`,
		fmt.Sprint(server.Process.Pid), dir)
	if _, err = watchdog.StdinPipe(); err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return errors.Join(err, server.Process.Kill(), server.Wait())
	}
	exited := make(chan struct{})
	p.current, p.exited = server.Process, exited
	go func() {
		defer close(exited)
		_ = server.Wait()
		_ = watchdog.Process.Kill()
		_ = watchdog.Wait()
	}()
	return nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.current != nil
	}
}

func (p *process) signal(signal os.Signal) error {
	if !p.running() {
		return os.ErrProcessDone
	}
	return p.current.Signal(signal)
}

// end sends a signal, and waits for the process to exit.
func (p *process) end(signal os.Signal) error {
	if !p.running() {
		return nil
	}
	if err := p.signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-p.exited:
		return nil
	case <-time.After(2 * time.Minute):
		return fmt.Errorf("the server did not stop:\n%s", p.logTail())
	}
}

func (p *process) logTail() []byte {
	text, _ := os.ReadFile(p.logPath)
	return text[max(0, len(text)-3000):]
}
