package config

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const header = "version: 1\nsource: {url: 'postgres://u@h/db'}\nsinks:\n  out: {file: {path: out.jsonl}}\n"

func testEnvironment(name string) (string, bool) {
	value, set := map[string]string{"ODD": "p@ss/w#rd?%41 +: {x}", "EMPTY": "", "SHAPE": "a\nb: [c"}[name]
	return value, set
}

func mustParse(t *testing.T, text string) *Config {
	t.Helper()
	c, mistakes := Parse("conf/ecad.yaml", []byte(text), testEnvironment)
	if mistakes != nil {
		t.Fatal(mistakes)
	}
	return c
}

func TestMistakesSayWhereAndWhat(t *testing.T) {
	rule := func(rest string) string { return header + "rules:\n  - name: r\n    on: {table: t}\n" + rest }
	for text, wants := range map[string][]string{
		"":                                                  {"1:1: the file is empty"},
		header + "rulez: []":                                {`5:1: unknown key "rulez"; did you mean "rules"?`},
		header + "sinks: {}":                                {`5:1: duplicate key "sinks"; the first is on line 3`},
		header + "---\nrules: []":                           {"second YAML document"},
		header + "rules:\n\t- name: x":                      {"6:1: not valid YAML: this line is indented with a tab"},
		header + "listen: 0.0.0.0:1":                        {"5:9: listening beyond loopback needs a token"},
		header + "listen: 8417":                             {"5:9: listen must be host:port"},
		header + "max_outbox: lots":                         {"5:13: max_outbox must be a size"},
		header + "token: ${NOPE}":                           {"5:8: the environment variable NOPE is not set; export it"},
		header + "token: ${EMPTY}":                          {"5:8: token is empty"},
		header + "# caf\xe9":                                {"5:1: this line is not UTF-8"},
		header + "include: nowhere/*.yaml":                  {"5:10: no file matches"},
		header + "  two: {}":                                {"5:8: sink two must have exactly one of"},
		rule("    do: {sink: outt}"):                        {`8:16: unknown sink "outt"; did you mean "out"?`},
		rule("    do: []"):                                  {"8:9: do needs at least one entry"},
		rule("    when: ! new.gone"):                        {`6:5: the key "do" is missing`, "8:11: YAML reads a leading !"},
		rule("    when: !new.gone\n    do: {sink: out}"):    {"8:11: YAML reads a leading !"},
		rule("    when: ''\n    do: {sink: out}"):           {"8:11: when is an empty expression"},
		rule("    when:\n    do: {sink: out}"):              {`8:5: "when" has no value`},
		rule("    do: {sink: out, data: {x: round(a, 2)}}"): {`8:40: "2)" has no value`},
		rule("    do: {sink: out, topic: x}"):               {"topic goes with a Kafka sink"},
		rule("    do: &a {sink: out, data: {x: *a}}"):       {"an alias that refers to itself"},
		rule("    do: {sink: out}\n  - {name: r, on: {table: t, op: insrt}, do: {sink: out}}"): {
			`9:12: duplicate rule name "r"`, `9:34: unknown op "insrt"; did you mean "insert"?`},
		"version: 2\nsource: {url: 'oracle://u:hunter2@h', name: My-Name}": {
			"1:10: this ecad reads version 1", "2:15: url must begin with postgres://", "2:45: source.name"},
	} {
		_, mistakes := Parse("ecad.yaml", []byte(text), testEnvironment)
		lines := strings.Split(fmt.Sprint(mistakes.Err()), "\n")
		if len(lines) != len(wants) {
			t.Errorf("%q\ngot %q\nwant %q", text, lines, wants)
			continue
		}
		for i, want := range wants {
			if !strings.HasPrefix(lines[i], "ecad.yaml:") || !strings.Contains(lines[i], want) || strings.Contains(lines[i], "hunter2") {
				t.Errorf("%q\ngot %q\nwant %q", text, lines[i], want)
			}
		}
	}
}

func TestDefaultsAndVariables(t *testing.T) {
	c := mustParse(t, header+"token: ${SHAPE}|${EMPTY:-x}|${NOPE:-}|$${ODD}|$1")
	if got := string(c.Token.Value); got != "a\nb: [c|x||${ODD}|$1" {
		t.Errorf("token = %q", got)
	}
	if c.DataDir != "conf/ecad-data" || c.Source.Name.Value != "ecad" || c.Listen.Value != "127.0.0.1:8417" ||
		c.Sinks[0].Value.File.Path != "conf/out.jsonl" || c.MaxOutbox != 10<<30 || c.Source.HoldLog != 1<<30 {
		t.Errorf("wrong defaults: %+v", c)
	}
}

func TestOddPasswords(t *testing.T) {
	odd, _ := testEnvironment("ODD")
	for written, want := range map[string]string{
		"${ODD}": odd, "p@ss": "p@ss", "12/34": "12/34", "a#b?c": "a#b?c", "100%": "100%", "a%40b": "a@b", "a:b c": "a:b c", "é@x/y": "é@x/y",
	} {
		c := mustParse(t, "version: 1\nsource: {url: 'POSTGRESQL://me:"+written+"@db.example:5432/shop?application_name=a@b'}")
		parsed, err := url.Parse(string(c.Source.URL.Value))
		if err != nil {
			t.Fatalf("%s: %v", written, err)
		}
		if got, _ := parsed.User.Password(); got != want || parsed.Host != "db.example:5432" || parsed.Path != "/shop" {
			t.Errorf("%s: password %q at %s%s", written, got, parsed.Host, parsed.Path)
		}
		if shown := fmt.Sprint(c.Source.URL.Value); shown != "postgresql://db.example:5432/shop" {
			t.Errorf("%s is shown as %s", written, shown)
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	plain := header + "rules:\n  - name: r\n    on: {table: café, op: insert}\n    when: |\n      new.a\n      > 1\n    do: {sink: out}\n"
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, mark).NewEncoder().String(plain)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := mustParse(t, plain)
	for name, text := range map[string]string{
		"BOM": "\ufeff" + plain, "CRLF": strings.ReplaceAll(plain, "\n", "\r\n"), "closing ---": plain + "---\n",
		"UTF-16LE": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 without a mark": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"upper-case op":         strings.Replace(plain, "insert", "INSERT", 1),
	} {
		got := mustParse(t, text)
		got.origin, want.origin = (origin{}), (origin{})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads as %+v", name, got)
		}
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	c := mustParse(t, header+"x-base: &base {on: {table: t}, priority: 1, do: {sink: out}}\nrules:\n  - {<<: *base, name: a, priority: 2}\n  - {<<: [*base], name: b}")
	if c.Rules[0].Priority != 2 || c.Rules[1].Priority != 1 || c.Rules[1].On.Table[0].Value != "t" {
		t.Errorf("rules: %+v", c.Rules)
	}
}

func TestInclude(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"ecad.yaml": header + "include: '*.yaml'\nrules: {name: first, on: {table: t}, do: {sink: more}}",
		"a.yaml":    "- {name: second, on: {table: t}, do: {sink: out}}",
		"b.yaml":    "sinks: {more: {file: {path: '-'}}}\nrules: [{name: third, on: {table: t}, do: {sink: out}}]",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, mistakes := Load(filepath.Join(dir, "ecad.yaml"), testEnvironment)
	if mistakes != nil {
		t.Fatal(mistakes)
	}
	if len(c.Rules) != 3 || c.Rules[1].Name.Value != "second" || filepath.Base(c.Rules[2].At.File) != "b.yaml" {
		t.Errorf("rules: %+v", c.Rules)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"90s": 90 * time.Second, "1.5d": 36 * time.Hour, "1w1d1h": 193 * time.Hour} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%s = %v, %v", text, got, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(header + "rules: [{<<: {name: r}, on: {table: t}, when: &w '${ODD}', do: {sink: out, data: {a: [*w]}}}]"))
	f.Fuzz(func(t *testing.T, content []byte) {
		c, mistakes := Decode[Config]("ecad.yaml", content, testEnvironment)
		if c == nil && mistakes == nil {
			t.Fatal("neither a config nor a mistake")
		}
		if c != nil {
			c.applyDefaults("ecad.yaml")
			mistakes = append(mistakes, c.validate()...)
		}
		for _, mistake := range mistakes {
			if mistake.At.Line == 0 {
				t.Errorf("no place: %v", mistake)
			}
		}
	})
}
