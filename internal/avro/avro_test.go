package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"ecad/internal/connect"
)

func parse(t testing.TB, text string) *connect.Schema {
	t.Helper()
	var schema connect.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		t.Fatal(err)
	}
	return &schema
}

func record(fields string) string { return `{"type":"struct","name":"a.R","fields":[` + fields + `]}` }

func wantFields(t *testing.T, got, fields string) {
	t.Helper()
	if want := `{"type":"record","name":"R","namespace":"a","fields":[` + fields + `],"connect.name":"a.R"}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSchemasAreAsConfluentDerivesThem(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","version":1,"field":"f"`
	const point = `"type":"struct","name":"a.P","optional":true,"fields":[{"type":"double","field":"x"}]`
	for fields, want := range map[string]string{
		`{"type":"int32","field":"f"}`:                                  `{"name":"f","type":"int"}`,
		`{"type":"int16","field":"f"}`:                                  `{"name":"f","type":{"type":"int","connect.type":"int16"}}`,
		`{"type":"string","optional":true,"field":"f"}`:                 `{"name":"f","type":["null","string"],"default":null}`,
		`{"type":"string","optional":true,"default":"x","field":"f"}`:   `{"name":"f","type":[{"type":"string","connect.default":"x"},"null"],"default":"x"}`,
		`{"type":"double","optional":true,"default":"NaN","field":"f"}`: `{"name":"f","type":["null","double"],"default":null}`,
		`{` + decimal + `,"parameters":{"scale":"0"},"default":"/w=="}`: `{"name":"f","type":{"type":"bytes","scale":0,"precision":64,"connect.version":1,` +
			`"connect.parameters":{"scale":"0"},"connect.default":"ÿ","connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"},"default":"ÿ"}`,
		`{` + decimal + `,"parameters":{"scale":"5","connect.decimal.precision":"3"}}`: `{"name":"f","type":{"type":"bytes","connect.version":1,` +
			`"connect.parameters":{"scale":"5","connect.decimal.precision":"3"},"connect.name":"org.apache.kafka.connect.data.Decimal"}}`,
		`{"type":"array","items":{"type":"int64","optional":true},"field":"f"}`: `{"name":"f","type":{"type":"array","items":["null","long"]}}`,
		`{` + point + `,"field":"p"},{` + point + `,"field":"q"}`: `{"name":"p","type":["null",{"type":"record","name":"P","fields":[{"name":"x","type":"double"}],` +
			`"connect.name":"a.P"}],"default":null},{"name":"q","type":["null","P"],"default":null}`,
		`{"type":"struct","name":"a.R","fields":[],"field":"f"}`:                                       `{"name":"f","type":{"type":"record","name":"R2","fields":[],"connect.name":"a.R"}}`,
		`{"type":"int32","field":"1 é"},{"type":"int32","field":"a-b"},{"type":"int32","field":"a_b"}`: `{"name":"_1__","type":"int"},{"name":"a_b","type":"int"},{"name":"a_b_2","type":"int"}`,
	} {
		_, got := New(parse(t, record(fields)), "")
		wantFields(t, got, want)
	}
}

func TestANewVersionCanReadTheLast(t *testing.T) {
	const id, required, withDefault = `{"type":"int32","field":"id"}`, `,{"type":"int32","field":"n"}`, `,{"type":"int32","default":7,"field":"d"}`
	const want = `{"name":"id","type":"int"},{"name":"n","type":["null","int"],"default":null}`
	_, first := New(parse(t, record(id)), "")
	encoder, second := New(parse(t, record(id+required)), first)
	wantFields(t, second, want)
	if got, err := encoder.Append(nil, []byte(`{"id":1,"n":2}`)); hex.EncodeToString(got) != "020204" {
		t.Errorf("got %x, %v", got, err)
	}
	_, third := New(parse(t, record(id+required+withDefault)), second)
	wantFields(t, third, want+`,{"name":"d","type":{"type":"int","connect.default":7},"default":7}`)
	if _, again := New(parse(t, record(id+required)), third); again != second {
		t.Errorf("a repeat of the second version has the schema %s", again)
	}
}

// The bytes follow the binary encoding of Avro's specification. In e2e/debezium, Avro's own library reads what ecad writes.
func TestValues(t *testing.T) {
	for _, c := range []struct{ schema, value, want string }{
		{`"type":"boolean"`, `true`, "01"},
		{`"type":"int32"`, `-64`, "7f"},
		{`"type":"int64"`, `9223372036854775807`, "feffffffffffffffff01"},
		{`"type":"int64"`, `-9223372036854775808`, "ffffffffffffffffff01"},
		{`"type":"int32"`, `-2147483648`, "ffffffff0f"},
		{`"type":"int64"`, `9223372036854775808`, "f: the value is not"},
		{`"type":"int64"`, `1.5`, "f: the value is not"},
		{`"type":"float"`, `1.0E0`, "0000803f"},
		{`"type":"double"`, `"-Infinity"`, "000000000000f0ff"},
		{`"type":"bytes"`, `"AP8="`, "0400ff"},
		{`"type":"string"`, `"a\"\uD83D\uDE00"`, "0c6122f09f9880"},
		{`"type":"string","optional":true`, `null`, "00"},
		{`"type":"string","optional":true`, `"null"`, "02086e756c6c"},
		{`"type":"int32","optional":true,"default":1`, `null`, "02"},
		{`"type":"int32","optional":true,"default":1`, `3`, "0006"},
		{`"type":"array","items":{"type":"int64"}`, `[3,27]`, "04063600"},
		{`"type":"array","items":{"type":"int64"}`, `[]`, "00"},
		{`"type":"map","keys":{"type":"string"},"values":{"type":"boolean"}`, `{"a":false}`, "0202610000"},
		{`"type":"int32"`, `2147483648`, "f: the value is not of the schema's type"},
		{`"type":"int32"`, `null`, "f: the value is null"},
		{`"type":"struct","fields":[{"type":"int32","field":"a"}]`, `{"b":1}`, "f: a: the field is missing"},
		{`"type":"struct","fields":[{"type":"int32","field":"a"}]`, `{"a":1,"b":1}`, "f: the value is not"},
	} {
		encoder, _ := New(parse(t, record(`{`+c.schema+`,"field":"f"}`)), "")
		got, err := encoder.Append(nil, []byte(`{"f":`+c.value+`}`))
		if err == nil && hex.EncodeToString(got) != c.want || err != nil && !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s as %s: got %x, %v; want %s", c.value, c.schema, got, err, c.want)
		}
	}
}

func FuzzLong(f *testing.F) {
	const digits = "19876543210987654321"
	for end := range len(digits) + 1 {
		for _, rest := range []string{"", "/", ":", "\xb1", ".5", "99999999"} {
			f.Add(digits[:end] + rest)
			f.Add("-" + digits[:end] + rest + "0000000")
		}
	}
	encoder, _ := New(&connect.Schema{Type: connect.Int64}, "")
	f.Fuzz(func(t *testing.T, text string) {
		got, err := encoder.Append(nil, []byte(text))
		want, wantErr := strconv.ParseInt(text, 10, 64)
		if wantErr == nil && strconv.FormatInt(want, 10) != text {
			return // JSON has no such spelling
		}
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, binary.AppendVarint(nil, want)) {
			t.Errorf("%q gave %x, %v", text, got, err)
		}
	})
}

func FuzzAppend(f *testing.F) {
	const value = `{"a":[1.5,null],"m":{"k\n":"AP8="}}`
	for end := range len(value) + 1 {
		f.Add(value[:end])
	}
	encoder, _ := New(parse(f, record(`{"type":"array","items":{"type":"double","optional":true},"field":"a"},`+
		`{"type":"map","keys":{"type":"string"},"values":{"type":"bytes"},"field":"m"}`)), "")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := encoder.Append(nil, []byte(text)); strings.HasPrefix(value, text) && (err == nil) != (text == value) {
			t.Errorf("%s gave %v", text, err)
		}
	})
}
