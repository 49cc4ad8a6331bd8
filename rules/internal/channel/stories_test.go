package channel_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/internal/config"
)

// A story is a paragraph: "# title", a channel on lines that begin with { or a space, and lines to play, each followed
// by what it must say after "> ". In place of those, "! " begins each mistake and "? " each search and warning.
func TestStories(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no stories")
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for paragraph := range strings.SplitSeq(strings.TrimSpace(string(content)), "\n\n") {
			lines := strings.Split(paragraph, "\n")
			end := 1
			for strings.ContainsRune("{ ", rune(lines[end][0])) {
				end++
			}
			t.Run(lines[0][2:], func(t *testing.T) { tell(t, strings.Join(lines[1:end], "\n"), lines[end:]) })
		}
	}
}

func tell(t *testing.T, channels string, script []string) {
	if mark := script[0][:2]; mark == "! " || mark == "? " {
		if got := findings(channels); !slices.EqualFunc(got, script, strings.HasPrefix) {
			t.Fatalf("got:\n%s", strings.Join(got, "\n"))
		}
		return
	}
	if !slices.Contains(script, "start") {
		script = slices.Insert(script, 0, "start")
	}
	underEverySetting(t, channels, func(w *world) {
		var got []string
		for _, line := range script {
			if line[0] != '>' {
				got = append(got, line)
				for _, said := range w.play(line) {
					got = append(got, "> "+said)
				}
			}
		}
		if !slices.Equal(got, script) {
			t.Fatalf("%s, got:\n%s", w.setting.Name, strings.Join(got, "\n"))
		}
	})
}

func findings(channels string) (got []string) {
	_, _, engine, err := compile(head + channels + "]}")
	if err != nil {
		return strings.Split(strings.ReplaceAll(err.Error(), "ecad.yaml:", "! "), "\n")
	}
	for _, search := range engine.Searches() {
		got = append(got, fmt.Sprintf("? %s: %s %s", strings.TrimPrefix(search.Asker, "channel c, "), search.Table, search.How))
	}
	for _, warning := range engine.Warnings() {
		got = append(got, "? warning: "+warning.Message)
	}
	return got
}

func TestAnActionNamesAThousandSubscriptions(t *testing.T) {
	var ids, puts []string
	for i := range 2001 {
		ids, puts = append(ids, fmt.Sprint(i)), append(puts, fmt.Sprintf(`%d {"least":%d} out`, i, i%7))
	}
	slices.Sort(ids)
	script := []string{"put " + strings.Join(puts, ";"), "set a 1 x 9"}
	for chunk := range slices.Chunk(ids, 1000) {
		script = append(script, "> out 1 added 9 "+strings.Join(chunk, ","))
	}
	tell(t, "{name: c, params: least, from: {r: a}, where: r.v >= params.least, data: r.v}", script)
}

func TestAnIncludedChannelIsChecked(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "more.yaml"), []byte("channels:\n  - {name: r, from: {x: a}}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	main := strings.Replace(head, "channels: [\n", "include: more.yaml, rules: {name: r, on: {table: a}, do: {sink: out}}}", 1)
	settings, mistakes := config.Parse(filepath.Join(folder, "ecad.yaml"), []byte(main), nil)
	if len(settings.Channels) != 1 || len(mistakes) != 1 || !strings.Contains(mistakes.Error(), "more.yaml:2:12: the rule at ") {
		t.Fatalf("got %d channels, and: %v", len(settings.Channels), mistakes)
	}
}
