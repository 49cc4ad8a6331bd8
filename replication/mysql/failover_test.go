package mysql

import (
	"context"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
	"ecad/txnassembler"
)

func commitsOf(events []replication.Event) (commits []change.Commit) {
	for _, event := range events {
		if event.Kind == replication.Commit {
			commits = append(commits, event.Commit)
		}
	}
	return commits
}

func TestFailoverUnderLoad(t *testing.T) {
	t.Parallel()
	for _, flavour := range []*flavour{mySQL, mariaDB} {
		t.Run(flavour.name, func(t *testing.T) {
			t.Parallel()
			primary := flavour.ownServer(t)
			replica, err := primary.StartReplica()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(replica.Close)
			f := newFixture(t, primary)
			start := f.Setup("t")
			f.Must(replica.CatchUp(primary))
			// The replica applies all this in a later second than the primary, and one commit is later than its rows.
			f.Must(replica.Exec("stop replica"))
			f.alone("begin", insert(-1), "do sleep(1.1)", "commit", "truncate t", insert(-2), "do sleep(1.1)")
			f.Must(replica.Exec("start replica"))

			writing, stop := context.WithCancel(f.Context())
			defer stop()
			var writers errgroup.Group
			for writer := range 3 {
				writers.Go(func() (err error) {
					for id := writer; err == nil && writing.Err() == nil; id += 3 {
						_, err = f.DB.Exec(insert(id))
						time.Sleep(time.Millisecond)
					}
					return err
				})
			}
			var before []replication.Event
			r := f.Stream(start, "t")
			for len(before) < 200 || before[len(before)-1].Kind != replication.Commit {
				if event := r.Next(); event.Kind != replication.Progress {
					before = append(before, event)
				}
			}
			token := r.At.Token()
			f.Must(primary.RotateLog())
			f.Exec(insert(-3))
			stop()
			f.Must(writers.Wait())
			want := f.Stream(start, "t").CatchUp()
			f.Must(replica.CatchUp(primary))
			f.Must(primary.Crash())
			f.Must(replica.Promote())

			f.Source = f.Connect(replica.URL(f.Name), f.Name)
			from, err := f.Source.ParsePosition(token)
			f.Must(err)
			r = f.Stream(from, "t")
			for _, got := range [][]replication.Event{append(before, r.CatchUp()...), f.Stream(start, "t").CatchUp()} {
				if !slices.Equal(sourcetest.Lines(got), sourcetest.Lines(want)) || !slices.Equal(commitsOf(got), commitsOf(want)) {
					t.Errorf("%d events differ from the primary's %d:\n%.600v\n%.600v", len(got), len(want), commitsOf(got)[:4], commitsOf(want)[:4])
				}
			}
			f.Must(replica.Exec("use " + f.Name + ";" + insert(-4)))
			r.Expect(inserted(-4), "commit")
		})
	}
}

func TestTimersGoByTheCommitAndNotTheLastWrite(t *testing.T) {
	f := mariaDB.fixture(t)
	start := f.Setup("t")
	f.alone("set timestamp = 1700000000", "begin", insert(1), "set timestamp = 1700000600", "commit")
	assembler := txnassembler.New(txnassembler.Options{})
	var txn *txnassembler.Transaction
	for _, event := range f.Stream(start, "t").Expect(inserted(1), "commit") {
		var err error
		txn, err = assembler.Add(&event)
		f.Must(err)
	}
	if txn.Commit.Time.Unix() != 1700000000 || txn.Clock.Unix() != 1700000600 {
		t.Errorf("txn.time is %v, and the clock %v", txn.Commit.Time, txn.Clock)
	}
}
