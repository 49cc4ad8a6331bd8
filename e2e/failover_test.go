package e2e

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// twin is another ecad with the same config, and a folder of its own.
func (f *fixture) twin() *fixture {
	twin := *f
	var err error
	twin.Ecad, err = testdaemon.New(f.t.TempDir(), f.Config)
	must(f.t, err)
	twin.checked = 0
	return &twin
}

// sameButForSequence compares what two stores made of the same log.
func sameButForSequence(a, b testdaemon.Action) bool {
	return a.ID == b.ID && a.Time.Equal(b.Time) && a.Position == b.Position && a.TxID == b.TxID && string(a.Data) == string(b.Data)
}

func TestFailoverUnderLoadKeepsIDs(t *testing.T) {
	on(t, binlogKinds, func(t *testing.T, k *kind) {
		primary := k.own(t).(*testserver.MySQL)
		replica, err := primary.StartReplica()
		must(t, err)
		t.Cleanup(replica.Close)
		f := prepared(t, primary, oracle.Schema, outSink+oracle.Rules("out"))
		twin := f.twin() // it will read everything from the replica
		twin.call("setup")

		daemon, load := f.start(), f.load(oracle.Options{Outages: true, Pause: 2 * time.Millisecond})
		load.Await(150)
		must(t, daemon.Await("actions from the primary", func() bool { return len(f.lines()) > 100 }))
		daemon.Kill()
		load.Await(50) // these it can only get from the replica
		f.db.Close()
		must(t, testdaemon.Await("the writers to leave", time.Minute, func() (bool, error) { return f.db.Stats().InUse == 0, nil }))
		must(t, errors.Join(replica.CatchUp(primary), primary.Crash(), replica.Promote()))
		f.db, err = replica.Open(f.name)
		must(t, err)
		load.MoveTo(f.db)
		f.Config.URL = replica.URL(f.name)
		must(t, errors.Join(f.Configure(f.Config), twin.Configure(f.Config)))

		daemon = f.start()
		load.Await(150)
		history, err := load.Stop()
		must(t, errors.Join(err, daemon.Stop()))
		f.catchUp()
		f.judgeFile(history)
		twin.catchUp()
		if !slices.EqualFunc(f.actions(), twin.actions(), sameButForSequence) {
			t.Error("the replica's log gives other actions than the primary's")
		}
	})
}

func TestSecondEcadWaitsAndTakesOver(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule)
		first, other := f.start(), f.twin()
		proxy := other.throughProxy()
		other.call("setup") // on MySQL, this is where it will start
		second := other.spawn("run --accept-gap store")
		standby := func(s monitor.Status) bool { return s.Source.State == monitor.Standby }
		other.awaitStatus(second, "the second to wait", standby)

		proxy.Stall() // an outage must not end the wait
		other.awaitStatus(second, "the second to miss the database", func(s monitor.Status) bool { proxy.Cut(); return !standby(s) })
		proxy.Resume()
		other.awaitStatus(second, "the second to wait again", standby)

		f.exec("insert into t values (1, 1)")
		f.await(first, "t:1")
		other.expect("")
		first.Kill()
		f.exec("insert into t values (2, 2)")
		must(t, second.Await("the takeover", func() bool { return slices.ContainsFunc(other.actions(), hasData("2")) }))
		if again := other.actions(); len(again) > 2 || len(again) == 2 && !sameButForSequence(again[0], f.actions()[0]) {
			t.Errorf("the second delivered %s, and not with the first's id", summary(again))
		}
	})
}

func TestSecondEcadOnTheSameDataDirIsRefused(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	daemon := f.start()
	f.refused("run", 1, "data_dir", "another ecad")
	f.exec("insert into t values (1, 1)")
	f.await(daemon, "t:1")
}

func hasData(data string) func(testdaemon.Action) bool {
	return func(action testdaemon.Action) bool { return string(action.Data) == data }
}

func (f *fixture) throughProxy() *testserver.Proxy {
	proxy, url, err := testserver.ProxyURL(f.Config.URL)
	must(f.t, err)
	f.t.Cleanup(proxy.Close)
	f.Config.URL = url
	must(f.t, f.Configure(f.Config))
	return proxy
}
