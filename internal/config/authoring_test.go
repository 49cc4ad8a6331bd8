package config

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

func nothingSet(string) (string, bool) { return "", false }

func TestPastedFilesNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"```yaml\nversion: 1\n```\n":         "f:1:1: this line is a Markdown code fence",
		"version:\u00a01\nsource: {}\n":      "f:1:9: this is a non-breaking space",
		"rules:\n  - name:\u00a0a\n":         "f:2:10: this is a non-breaking space",
		"version: 1\nrules:\n  -\u00a0name:": "f:3:4: this is a non-breaking space",
	} {
		if _, mistakes := Parse("f", []byte(text), nil); !strings.HasPrefix(mistakes.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, mistakes, want)
		}
	}
}

func TestStandInsServeOnlyWhatRulesDoNotRead(t *testing.T) {
	const text = `
version: 1
source: {url: "mysql://${USER}:${PASSWORD}@${HOST}:${PORT}/${DB:-shop}", name: "${NAME}", hold_log: "${SIZE}"}
listen: ${LISTEN}
token: ${TOKEN}
sinks:
  a: {file: {path: "${A}"}}
  b: {file: {path: "${B}"}, retain: "${RETAIN}"}
  c: {kafka: {brokers: "${KAFKA}", topic: "${TOPIC:-t}", tls: "${TLS}", compression: "${CODEC}"}}
rules:
  - name: r
    on: {table: t}
    with: {x: {get: "${URL}", headers: {Authorization: "Bearer ${KEY}"}}}
    when: new.n > ${LIMIT} + ${EXTRA:-2}
    do: {sink: c}
`
	c, mistakes := ForConnections.Parse("f", []byte(text), nothingSet)
	if len(mistakes) != 1 || !strings.Contains(mistakes.Error(), "LIMIT is not set") {
		t.Errorf("got %v, want only LIMIT", mistakes)
	}
	if url := c.Source.URL.Value; url.IsPostgres() || !strings.HasSuffix(string(url), "/shop") || c.Sinks[2].Value.Kafka.Topic != "t" {
		t.Errorf("defaults were lost: %s, %+v", url, c.Sinks[2].Value.Kafka)
	}
	c, _ = ForConnections.Parse("f", []byte(strings.Replace(text, "${LIMIT}", "5", 1)), nothingSet)
	if got := c.Rules[0].When.Source; got != "new.n > 5 + 2" {
		t.Errorf("when is %q", got)
	}
}

func validator(t *testing.T, part bool) func(text string) error {
	t.Helper()
	generated, err := JSONSchema(part)
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(generated))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	compiled := compiler.MustCompile("schema.json")
	return func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(value)
	}
}

func TestSchemaTakesEveryExample(t *testing.T) {
	validate := validator(t, false)
	files, _ := filepath.Glob("../../examples/*/ecad.yaml")
	if len(files) == 0 {
		t.Fatal("no examples")
	}
	for _, file := range append(files, "../../config.example.yaml") {
		content, err := os.ReadFile(file)
		if err == nil {
			err = validate(string(content))
		}
		if err != nil {
			t.Errorf("%s: %v", file, err)
		}
	}
}

func TestSchemaAgreesWithTheDecoder(t *testing.T) {
	const head = "version: 1\nsource: {url: 'postgres://h/d'}\n"
	kafka := func(more string) string { return head + "sinks: {s: {kafka: {brokers: b, topic: t, " + more + "}}}" }
	rule := func(more string) string {
		return head + "sinks: {s: {file: {path: x}}}\nrules: {name: r, do: {sink: s}, " + more + "}"
	}
	validate := validator(t, false)
	for valid, texts := range map[bool][]string{
		true: {
			rule("on: {table: t, op: INSERT}"), rule("on: {table: [t, 5], op: [Update, '${OP:-delete}'], net: off}"),
			rule("on: {table: t}, when: true, priority: '${P:-1}', for: 0"), rule("on: {every: 1h 30m}, priority: -1_000"),
			kafka("tls: true"), kafka("tls: {server_name: x}"), kafka("tls: '${TLS:-no}', timeout: 1.5d, max_attempts: '3'"),
			head + "max_outbox: 1.5 GiB", head + "max_outbox: 4096",
			head + "x-file: &f {path: x}\nsinks: {s: {file: {<<: *f, retain: 1w}}}",
		},
		false: {
			"version: 1", "[]", head + "sinkz: {}", head + "max_outbox: lots", head + "sinks: {s: {file: {}}}", head + "sinks: [a]",
			rule("on: {table: t, op: upsert}"), rule("on: {table: t, op: []}"), rule("on: {table: t}, x-note: 1"), rule("when: true"),
			rule("on: {table: t}, when: [a]"), rule("on: {table: t}, priority: high"), rule("on: {every: 5}"), rule("on: {every: soon}"),
			kafka("tls: maybe"), kafka("tls: {ca: x}"), kafka("max_attempts: 0"), kafka("compression: brotli"),
		},
	} {
		for _, text := range texts {
			_, mistakes := Parse("f", []byte(text), nothingSet)
			if err := validate(text); (err == nil) != valid || (mistakes == nil) != valid {
				t.Errorf("%s\nshould be valid: %t\nschema: %v\ndecoder: %v", text, valid, err, mistakes)
			}
		}
	}
	if err := validate(head + `sinks: {s: {file: {"<<": {path: x}}}}`); err != nil {
		t.Errorf("a merge that the tool has not applied: %v", err)
	}
	validate = validator(t, true)
	const one = "[{name: r, on: {table: t}, do: {sink: s}}]"
	if validate(one) != nil || validate("rules: "+one) != nil || validate(head) == nil || validate("[{name: r}]") == nil {
		t.Error("an included file holds rules, as a list or under their key, and no source")
	}
}
