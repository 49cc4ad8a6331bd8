package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// storeFile returns the newest of Pebble's files that match a pattern.
func (f *fixture) storeFile(pattern string) string {
	f.t.Helper()
	paths, err := filepath.Glob(filepath.Join(f.DataDir(), "store", pattern))
	must(f.t, err)
	return slices.Max(paths)
}

func (f *fixture) flipByte(path string) {
	f.t.Helper()
	content, err := os.ReadFile(path)
	must(f.t, err)
	content[len(content)/10] ^= 0xff
	must(f.t, os.WriteFile(path, content, 0o600))
}

func TestADamagedStoreIsRefusedAndBothRemediesWork(t *testing.T) {
	on(t, []*kind{postgres, mariaDB}, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule+"  - {name: told, on: {event: ping}, do: {sink: out, data: 0}}\n")
		f.call("pause sink out")
		f.exec("insert into t values (1, 0)")
		f.catchUp()
		daemon := f.start()
		_, err := f.HTTP("POST", "/v1/events/ping", "1", nil)
		must(t, err)
		daemon.Kill()
		must(t, os.Remove(filepath.Join(f.DataDir(), "control.sock")))
		must(t, os.CopyFS(f.Path("backup"), os.DirFS(f.DataDir())))
		restore := func() {
			must(t, os.RemoveAll(f.DataDir()))
			must(t, os.CopyFS(f.DataDir(), os.DirFS(f.Path("backup"))))
		}
		for cause, damage := range map[string]func(){
			`\.log differs`:             func() { f.flipByte(f.storeFile("*.log")) },
			`\.log is missing`:          func() { must(t, os.Remove(f.storeFile("*.log"))) },
			`MANIFEST-\d+ is cut short`: func() { must(t, os.Truncate(f.storeFile("MANIFEST-*"), 60)) },
			`\.sst: .*checksum`:         func() { f.flipByte(f.storeFile("*.sst")) },
		} {
			damage()
			for _, command := range []string{"run", "status", "check", "setup", "dlq list", "resume sink out"} {
				f.refused(command, 1, "data_dir is damaged: .*"+cause, "backup", "--accept-gap store")
			}
			restore()
		}
		f.call("resume sink out")
		f.catchUp()
		f.expect("t:1 told:0")

		f.flipByte(f.storeFile("*.sst"))
		f.refused("run --until-caught-up --accept-gap store", 0, `set aside.*store\.damaged-`)
		f.exec("insert into t values (2, 0)")
		f.catchUp()
		f.expect("t:2")

		f.flipByte(f.storeFile("*.sst"))
		f.call("teardown --yes")
		if _, err := os.Stat(f.DataDir()); err == nil {
			t.Error("teardown left data_dir")
		}
	})
}
