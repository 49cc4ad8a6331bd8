package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ecad/internal/config"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

func open(t *testing.T, path string) sinks.Sink {
	return Closing(t)(New(config.File{Path: config.Path(path)}))
}

func write(t *testing.T, sink sinks.Sink, actions ...sinks.Action) error {
	_, err := sink.Send(t.Context(), sinks.Lane{Of: 1}, actions)
	return err
}

func lines(actions ...sinks.Action) string {
	var text strings.Builder
	for _, action := range actions {
		text.WriteString(string(action.Body) + "\n")
	}
	return text.String()
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Fatalf("%s holds %d bytes, want %d (%v):\n%.1000s", path, len(got), len(want), err, got)
	}
}

// child runs the calling test again in a process of its own, where childPath returns the path.
func child(t *testing.T, path string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), "ECAD_TEST_CHILD_PATH="+path)
	return command
}

func childPath() string { return os.Getenv("ECAD_TEST_CHILD_PATH") }

func TestKeepsTheWholeOrderInNewFolders(t *testing.T) {
	path, actions := filepath.Join(t.TempDir(), "a", "b", "actions.jsonl"), Actions(1, 20000, 50)
	actions[77] = Action(78, "huge", `"`+strings.Repeat("x", 20<<20)+`"`)
	Start(t, open(t, path), 0).Drain(actions...)
	wantFile(t, path, lines(actions...))
}

func TestWhatACrashLeftIsRepaired(t *testing.T) {
	first, second := Action(1, "k", `{"a":{}}`), Action(2, "k", `{"a":{}}`)
	long := Action(2, "k", `"`+strings.Repeat("x", 200_000)+`"`)
	cases := map[string]string{
		lines(first) + "\x00\x00\x00":                    lines(first),
		lines(first) + string(second.Body[:40]) + "\x00": lines(first),
		lines(first) + string(long.Body[:150_000]):       lines(first),
		string(first.Body[:50]):                          "",
		"someone's notes":                                "someone's notes\n",
		string(first.Body):                               lines(first), // delivered, and then saved by an editor
	}
	for _, cut := range []int{1, 5, 15, 16, 100, len(second.Body) - 2, len(second.Body) - 1} {
		cases[lines(first)+string(second.Body[:cut])] = lines(first)
	}
	for left, kept := range cases {
		path := filepath.Join(t.TempDir(), "actions.jsonl")
		Must(t, os.WriteFile(path, []byte(left), 0o600))
		Must(t, write(t, open(t, path), second))
		wantFile(t, path, kept+lines(second))
	}
}

func TestKilledWhileWriting(t *testing.T) {
	big := Action(1, "k", `"`+strings.Repeat("x", 3<<20)+`"`)
	if path := childPath(); path != "" {
		sink := open(t, path)
		for range 30 {
			Must(t, write(t, sink, big))
		}
		return
	}
	path := filepath.Join(t.TempDir(), "actions.jsonl")
	size := func() int64 {
		if info, err := os.Stat(path); err == nil {
			return info.Size()
		}
		return 0
	}
	for range 3 {
		writer, before := child(t, path), size()
		Must(t, writer.Start())
		for deadline := time.Now().Add(time.Minute); size() <= before && time.Now().Before(deadline); {
			time.Sleep(100 * time.Microsecond)
		}
		_ = writer.Process.Kill()
		_ = writer.Wait()
		Must(t, write(t, open(t, path), big))
		wantFile(t, path, strings.Repeat(lines(big), int(size())/len(lines(big))))
	}
}

// A limit on file size fails a write half-way, as a full disk does. It binds the whole process, hence the child.
func TestFullDisk(t *testing.T) {
	path := childPath()
	if path == "" {
		if out, err := child(t, filepath.Join(t.TempDir(), "actions.jsonl")).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	sink := open(t, path)
	Must(t, write(t, sink, Actions(1, 2, 1)...))
	var usual syscall.Rlimit
	Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1500, Max: usual.Max}))
	WantFault(t, write(t, sink, Actions(3, 20, 1)...), sinks.BadSink, "free some space")
	wantFile(t, path, lines(Actions(1, 2, 1)...))
	Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	Must(t, write(t, sink, Actions(3, 20, 1)...))
	wantFile(t, path, lines(Actions(1, 22, 1)...))
}

func TestSinksOfOnePathKeepLinesWhole(t *testing.T) {
	path := filepath.Join(t.TempDir(), "actions.jsonl")
	batch := Actions(1, 50, 1)
	var writing sync.WaitGroup
	for range 8 {
		writing.Go(func() {
			for range 3 { // as when a shard comes and goes
				sink, _ := New(config.File{Path: config.Path(path)})
				if err := errors.Join(write(t, sink, batch...), sink.Close()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writing.Wait()
	wantFile(t, path, strings.Repeat(lines(batch...), 8*3))
}

func TestRotation(t *testing.T) {
	for name, rotate := range map[string]func(path string) error{
		"rename": func(path string) error { return os.Rename(path, path+".1") },
		"rename and create": func(path string) error {
			return errors.Join(os.Rename(path, path+".1"), os.WriteFile(path, nil, 0o600))
		},
		"truncate":          func(path string) error { return os.Truncate(path, 0) },
		"remove the folder": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "logs", "actions.jsonl")
			sink := open(t, path)
			Must(t, errors.Join(write(t, sink, Actions(1, 3, 1)...), rotate(path), write(t, sink, Actions(4, 3, 1)...)))
			wantFile(t, path, lines(Actions(4, 3, 1)...))
		})
	}
}

func TestRotationUnderLoadLosesNothing(t *testing.T) {
	path, actions := filepath.Join(t.TempDir(), "actions.jsonl"), Actions(1, 3000, 5)
	run := Start(t, open(t, path), 0)
	var names []string
	for chunk := range slices.Chunk(actions, 100) {
		run.Add(chunk...)
		names = append(names, fmt.Sprint(path, ".", len(names)))
		run.Await("a file to rotate", func() bool { return os.Rename(path, names[len(names)-1]) == nil || run.Unsettled() == 0 })
	}
	run.Drain()
	var all []byte
	for _, name := range append(names, path) {
		part, _ := os.ReadFile(name)
		all = append(all, part...)
	}
	if string(all) != lines(actions...) {
		t.Fatalf("%d lines in %d files, want %d", bytes.Count(all, []byte("\n")), len(names), len(actions))
	}
}

func TestStandardOutput(t *testing.T) {
	if path := childPath(); path != "" {
		Must(t, write(t, open(t, path), Actions(1, 3, 1)...))
		return
	}
	if out, err := child(t, "-").Output(); err != nil || !strings.HasPrefix(string(out), lines(Actions(1, 3, 1)...)) {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestAPipeThatIsNotReadDoesNotBlockAStop(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	Must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	Must(t, err)
	defer pipe.Close()
	sink, actions, reader := open(t, path), Actions(1, 2000, 1), bufio.NewReader(pipe)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = reader.Peek(1); cancel() }()
	if delivered, err := sink.Send(ctx, sinks.Lane{Of: 1}, actions); delivered != 0 || !errors.Is(err, context.Canceled) {
		t.Fatalf("delivered %d, %v", delivered, err)
	}
	for _, action := range actions { // the abandoned write still ends with a whole line
		if line, err := reader.ReadString('\n'); line != lines(action) {
			t.Fatalf("read %q, %v", line, err)
		}
	}
}

func TestAPathThatCannotBeAFileHoldsTheQueue(t *testing.T) {
	folder := t.TempDir()
	Must(t, os.WriteFile(filepath.Join(folder, "file"), nil, 0o600))
	for _, path := range []string{folder, filepath.Join(folder, "file", "below")} {
		sink := open(t, path)
		WantFault(t, write(t, sink, Actions(1, 1, 1)...), sinks.BadSink, "path must name a file")
		if err := sink.Probe(t.Context()); err == nil || !strings.Contains(err.Error(), "path must name a file") {
			t.Errorf("probing %s: %v", path, err)
		}
	}
}
