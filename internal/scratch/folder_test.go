package scratch

import (
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestFolderIsPrivateAndStaysEmpty(t *testing.T) {
	path := filepath.Join(t.TempDir(), "scratch")
	must(t, os.MkdirAll(filepath.Join(path, "left", "over"), 0o755))
	folder, err := Open(path)
	must(t, err)
	file, err := folder.Create()
	must(t, err)

	entries, err := os.ReadDir(path)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	if len(entries) > 0 || info.Mode().Perm() != 0o700 {
		t.Errorf("entries %v, mode %v", entries, info.Mode())
	}

	got := make([]byte, 2)
	for _, step := range []struct{ write, want string }{{"abc", "bc"}, {"de", "bc"}} {
		_, err = file.Write([]byte(step.write))
		must(t, err)
		if _, err = file.ReadAt(got, 1); err != nil || string(got) != step.want {
			t.Errorf("read %q, %v", got, err)
		}
	}
	must(t, file.Close())

	must(t, os.Remove(path))
	if _, err := folder.Create(); err == nil {
		t.Error("created a file without its folder")
	}
}

func TestOpenRefusesAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	if _, err := Open(path); err == nil {
		t.Error("no error")
	}
}
