package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// folderWith writes files, given as names and contents in turn.
func folderWith(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func secretsIn(name string) (string, bool) { return "keys", name == "FOLDER" }

const passwordFromFile = `{version: 1, source: {url: "postgres://u:${file:${FOLDER}/db}@h/shop"}, token: "${file:keys/db}${file:-!}"}`

func TestAFileLosesOnlyItsLastLineEnd(t *testing.T) {
	for content, want := range map[string]string{
		"hush": "hush", "hush\n": "hush", "hush\r\n": "hush", "hush\r": "hush", "hush\n\n": "hush\n", " a\nb \n": " a\nb ",
		"\ufeffhush\r\n": "hush", "\xff\xfeh\x00u\x00\r\x00\n\x00": "hu", "p@:/?#%41 +${X}é\n": "p@:/?#%41 +${X}é",
	} {
		c, mistakes := Load(filepath.Join(folderWith(t, "ecad.yaml", passwordFromFile, "keys/db", content), "ecad.yaml"), secretsIn)
		if mistakes != nil {
			t.Fatalf("%q: %v", content, mistakes)
		}
		if password, _ := c.PasswordOf(c.Source.URL)(); password != want || string(c.Token.Value) != want+"!" {
			t.Errorf("%q gives the password %q and the token %q, want %q", content, password, string(c.Token.Value), want)
		}
	}
}

func TestAFileThatCannotBeUsedIsAMistake(t *testing.T) {
	for want, files := range map[string][]string{
		"keys/db cannot be read: no such file":   nil,
		"keys/db cannot be read: is a directory": {"keys/db/x", ""},
		"keys/db has over 1 MiB":                 {"keys/db", strings.Repeat("x", maxSecretFile+1)},
	} {
		_, mistakes := Load(filepath.Join(folderWith(t, append(files, "ecad.yaml", passwordFromFile)...), "ecad.yaml"), secretsIn)
		if len(mistakes) != 2 || !strings.Contains(mistakes[0].Message, want) {
			t.Errorf("got %v, want twice %q", mistakes, want)
		}
	}
}

func TestAPasswordIsReadAgainUnlessTheServerChanges(t *testing.T) {
	dir := folderWith(t, "ecad.yaml", `{version: 1, source: {url: "${file:url}"}}`, "url", "mysql://u:one@h/shop\n")
	c, _ := Load(filepath.Join(dir, "ecad.yaml"), nothingSet)
	for content, want := range map[string]string{"mysql://u:two@h/shop": "two", "mysql://u:three@other/shop": "", "": ""} {
		if err := os.WriteFile(filepath.Join(dir, "url"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if password, found := c.PasswordOf(c.Source.URL)(); found != (want != "") || found && password != want {
			t.Errorf("%q gives %q, %v", content, password, found)
		}
	}
}

func TestRememberedRulesHoldAFilesPathAndNotItsContents(t *testing.T) {
	dir := folderWith(t, "ecad.yaml", `{version: 1, source: {url: "postgres://h/shop"}, include: rules/a.yaml}`,
		"rules/a.yaml", `[{name: a, on: {table: t}, when: 'new.k == "${file:key}"', do: {emit: e}}]`, "rules/key", "open sesame\n")
	c, mistakes := Load(filepath.Join(dir, "ecad.yaml"), nothingSet)
	if mistakes != nil || strings.Contains(string(c.Remembered()), "sesame") {
		t.Fatalf("%v: %s", mistakes, c.Remembered())
	}
	previous, mistakes := c.Recall(c.Remembered())
	if mistakes != nil || previous.Rules[0].When.Source != `new.k == "open sesame"` {
		t.Fatalf("%v: %+v", mistakes, previous.Rules[0].When)
	}
	if got := previous.Secrets().Conceal(`"open sesame" or "open sesa…" is not open`); got != `"[secret]" or "[secret]…" is not open` {
		t.Error(got)
	}
}
