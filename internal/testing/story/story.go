package story

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Check plays lines under every Setting. The answers, and after them all outputs, must be those wanted; and the ids
// must be distinct, and the same each time.
func Check(t *testing.T, ruleList string, lines, answers, outputs []string) {
	t.Helper()
	var ids []string
	for i, setting := range Settings {
		w := New(t, ruleList, setting)
		var got []string
		for _, line := range lines {
			got = append(got, w.Play(line)...)
		}
		got = append(got, w.Outputs()...)
		w.Close()
		if want := slices.Concat(answers, outputs); !slices.Equal(got, want) {
			t.Fatalf("%s, with %s\n%s\ngot:\n%s\nwant:\n%s", setting.Name, ruleList, strings.Join(lines, "\n"), strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		if i == 0 {
			ids = w.IDs
		}
		if !slices.Equal(ids, w.IDs) || len(slices.Compact(slices.Sorted(slices.Values(ids)))) != len(ids) {
			t.Fatalf("%s: the ids are %q, and were %q", setting.Name, w.IDs, ids)
		}
	}
}

// CheckFile checks the stories in a file. Each is a paragraph: "# title", rules as YAML mappings on lines that begin
// with {, and lines to Play. "= " gives an answer and "> " an output. In place of those, "! " gives the beginning of
// each mistake in the rules. Each is played on shards too.
func CheckFile(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for paragraph := range strings.SplitSeq(strings.TrimSpace(string(content)), "\n\n") {
		title, body, _ := strings.Cut(paragraph, "\n")
		t.Run(strings.TrimPrefix(title, "# "), func(t *testing.T) {
			ruleList, lines, wanted := "", []string{}, map[byte][]string{}
			for line := range strings.SplitSeq(body, "\n") {
				switch line[0] {
				case '{':
					ruleList += ",\n" + line
				case ' ':
					ruleList += "\n" + line
				case '=', '>', '!':
					wanted[line[0]] = append(wanted[line[0]], line[2:])
				default:
					lines = append(lines, line)
				}
			}
			ruleList = ruleList[len(",\n"):]
			if wanted['!'] != nil {
				checkMistakes(t, "\n"+ruleList, wanted['!'])
			} else {
				Check(t, ruleList, lines, wanted['='], wanted['>'])
				CheckShards(t, ruleList, lines, 1, 3)
			}
		})
	}
}

// checkMistakes counts lines from the story's title.
func checkMistakes(t *testing.T, ruleList string, want []string) {
	_, _, err := Parse(ruleList)
	if err == nil {
		t.Fatal("the rules were accepted")
	}
	if !slices.EqualFunc(strings.Split(err.Error(), "\n"), want, func(got, want string) bool { return strings.HasPrefix(got, "ecad.yaml:"+want) }) {
		t.Fatalf("got:\n%v\nwant:\n%s", err, strings.Join(want, "\n"))
	}
}
