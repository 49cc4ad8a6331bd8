package main

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"ecad/internal/testing/testdaemon"
)

// TestScripts plays testdata/*.txtar, in which "ecad N ARGS" runs the binary and expects the exit status N.
func TestScripts(t *testing.T) {
	binary, err := testdaemon.Binary()
	must(t, err)
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"ecad": func(script *testscript.TestScript, _ bool, args []string) {
			status, err := 0, script.Exec(binary, args[1:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status, err = exit.ExitCode(), nil
			}
			script.Check(err)
			if fmt.Sprint(status) != args[0] {
				script.Fatalf("exit status %d, want %s", status, args[0])
			}
		},
	}})
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if command.Short == "" || !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s needs a summary, and an example of itself", command.CommandPath())
		}
		for line := range strings.Lines(command.Example) {
			words := strings.Fields(line[:strings.IndexAny(line+"#", ">|#")])
			if len(words) == 0 || words[0] != "ecad" {
				continue
			}
			found, args, err := (&app{}).rootCommand().Find(words[1:])
			if err = errors.Join(err, found.ParseFlags(args)); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
		for _, sub := range command.Commands() {
			visit(sub)
		}
	}
	visit((&app{}).rootCommand())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
