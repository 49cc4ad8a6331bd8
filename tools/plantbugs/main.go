// Command plantbugs shows that the simulator can fail. It compiles ecad with one bug at a time, and fails unless the
// simulator catches each. Run it from the repository's root; it changes no file there.
// Arguments name the only bugs to plant.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

type bug struct{ name, test, file, right, wrong string }

// The tests that run episodes.
const lone, cluster, shards = "TestSimulation", "TestClusterSimulation", "TestShardSimulation"

var bugs = []bug{
	{"publishing before the sync", lone, "internal/store/writer.go", "w.store.awaitSync(started)", "defer w.store.awaitSync(started)"},
	{"confirming before delivery", lone, "internal/delivery/confirm.go", "through = min(through, backlog.Oldest-1)", "continue"},
	{
		"a command applied late", lone, "internal/evaluator/step.go",
		"e.stepCommand(time.Time{}), e.stepNewTable(), e.stepFeed(), e.stepBarrier(), e.stepTransaction()",
		"e.stepNewTable(), e.stepFeed(), e.stepBarrier(), e.stepTransaction(), e.stepCommand(time.Time{})",
	},
	{
		// Each producer has a transactional id of its own, so a member that wakes from a pause can still commit. Its
		// transactions expire soon, since one that stayed open would stop the cluster before that showed.
		"a missing fence", cluster, "internal/kafkaclient/transaction.go", "for _, timeout := range transactionTimeouts {",
		"transactionalID += time.Now().String(); p.transactionalID = transactionalID; for _, timeout := range []time.Duration{time.Second} {",
	},
	{
		"publishing before the commit in Kafka", cluster, "internal/store/writer.go",
		"w.store.awaitSync(started)", "if j := w.store.journaler; j != nil { j.hurry(); started.serial = 0 }; w.store.awaitSync(started)",
	},
	{"an exactly-once sink that forgets its cursor", cluster, "sinks/kafka/exactly_once.go", "progress = found.Progress", "progress.Version = found.Version"},
	{"sealing a parent with queued actions", shards, "internal/daemon/seal.go", "err != nil || len(held.Queues) > 0 ||", "err != nil ||"},
	{"replaying a frame's records twice", shards, "internal/evaluator/replay.go", "false, e.view.Shard.Place.Records", "false, 0"},
	{
		"marking chunks delivered before they are sent", shards, "internal/shardhost/ship.go",
		"sent, err := s.log.Send(", "_ = queue.Delivered(chunks); sent, err := s.log.Send(",
	},
	{"a child that keeps its siblings' keys", shards, "internal/evaluator/divide.go", "id, false, true", "id, false, false"},
}

// verdict is what the simulator's judge, and not a compiler or a crash, prints.
var verdict = regexp.MustCompile(`(?s)--- FAIL: Test\w*Simulation/(seed-\d+).*?_test\.go:\d+: (.{1,100})`)

func main() {
	status, chosen := 0, bugs
	if names := os.Args[1:]; len(names) > 0 {
		chosen = slices.DeleteFunc(chosen, func(b bug) bool { return !slices.Contains(names, b.name) })
		if len(chosen) != len(names) {
			fmt.Println("an argument names no bug; see the list in tools/plantbugs/main.go")
			os.Exit(2)
		}
	}
	var tests []string
	for _, b := range chosen {
		tests = append(tests, b.test)
	}
	if output, err := simulate(strings.Join(slices.Compact(tests), "|")); err != nil {
		fmt.Printf("the simulator fails without a bug, so a catch would show nothing:\n%s", output)
		os.Exit(1)
	}
	for _, b := range chosen {
		if err := b.plant(); err != nil {
			fmt.Printf("%s: %v\n", b.name, err)
			status = 1
		}
	}
	os.Exit(status)
}

// simulate runs many episodes, since the rarest of the bugs shows in about one of eight.
func simulate(test string, buildFlags ...string) ([]byte, error) {
	arguments := slices.Concat([]string{"test", "-failfast", "-timeout", "0"}, buildFlags,
		[]string{"./internal/testing/simulator", "-run", test, "-faults", "5000", "-cluster-faults", "2000", "-shard-faults", "800"})
	return exec.CommandContext(context.Background(), "go", arguments...).CombinedOutput()
}

// faultySource returns the bug's file with the bug in it.
func (b bug) faultySource() ([]byte, error) {
	source, err := os.ReadFile(b.file)
	if err != nil {
		return nil, err
	}
	if strings.Count(string(source), b.right) != 1 {
		return nil, fmt.Errorf("%s no longer has %q once; bring this bug up to date", b.file, b.right)
	}
	return []byte(strings.Replace(string(source), b.right, b.wrong, 1)), nil
}

func (b bug) plant() error {
	source, err := b.faultySource()
	if err != nil {
		return err
	}
	folder, err := os.MkdirTemp("", "plantbugs")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	faulty, overlay := filepath.Join(folder, "faulty.go"), filepath.Join(folder, "overlay.json")
	err = errors.Join(
		os.WriteFile(faulty, source, 0o600),
		os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, b.file, faulty), 0o600),
	)
	if err != nil {
		return err
	}
	output, _ := simulate(b.test, "-overlay="+overlay)
	found := verdict.FindSubmatch(output)
	if found == nil {
		return fmt.Errorf("not caught:\n%s", output)
	}
	cause, _, _ := bytes.Cut(found[2], []byte("\n"))
	fmt.Printf("%s: caught by %s: %s\n", b.name, found[1], cause)
	return nil
}
