package soak

import (
	"errors"
	"fmt"

	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
)

const (
	stateFile = "state.jsonl"
	stateSink = "state: {file: {path: " + stateFile + "}}"
	// statefulRules remember earlier transactions, and depend on no timer.
	statefulRules = `  - name: edge
    on: {table: accounts}
    when: new.n > 0
    for: 0s
    do: {sink: state, data: "[true, row.id, row.n]"}
    resolve: {sink: state, data: "[false, row.id, row.n]"}
  - name: reborn
    on:
      sequence:
        - {as: gone, table: accounts, op: delete, by: old.id}
        - {as: back, table: accounts, op: insert, by: new.id}
      within: 4w
    do: {sink: state, data: "[gone.old.n, back.new.n]"}
  - name: neighbour
    on: {table: accounts, op: insert}
    with:
      next: {row: accounts, where: it.id == new.id + 1}
    do: {sink: state, data: "[new.id, next.n]"}
`
)

// setUpReference prepares the reference: an ecad that will read the same log at the end, in one go and without faults.
func (r *rig) setUpReference(database string) (err error) {
	r.reference, err = testdaemon.New(r.ecad.Path("witness"), testdaemon.Config{
		URL: r.server.URL(database), Name: database + "_witness", Body: "sinks:\n  " + stateSink + "\nrules:\n" + statefulRules,
	})
	if err == nil {
		_, err = r.reference.Call("setup")
	}
	return err
}

// checkState checks that the stateful rules fired exactly as in the reference run.
func (r *rig) checkState() error {
	if err := r.reference.CatchUp(); err != nil {
		return err
	}
	want, wantErr := r.reference.Actions(stateFile)
	got, gotErr := r.ecad.Actions(stateFile)
	lines, err := r.ecad.Lines(stateFile)
	if err = errors.Join(wantErr, gotErr, err); err != nil {
		return err
	}
	r.report.Sinks["state"] = oracle.Tally{Actions: len(got), Repeats: len(lines) - len(got)}
	for i := range min(len(want), len(got)) {
		if w, g := want[i], got[i]; w.Type != g.Type || w.Position != g.Position || string(w.Data) != string(g.Data) {
			return fmt.Errorf("rule state: action %d differs from that of a run without faults:\nwant %s\ngot  %s", i+1, w.Body, g.Body)
		}
	}
	if len(want) != len(got) {
		return fmt.Errorf("rule state: %d actions, and %d in a run without faults", len(got), len(want))
	}
	return nil
}
