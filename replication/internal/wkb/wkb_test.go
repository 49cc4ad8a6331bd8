package wkb

import (
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
)

const (
	one = "000000000000F03F"
	two = "0000000000000040"
	nan = "000000000000F87F"
	dot = "0101000000" + one + two
)

var cases = map[string]string{
	dot: `{"type":"Point","coordinates":[1,2]}`,
	"00000000013FF0000000000000C004000000000000":                    `{"type":"Point","coordinates":[1,-2.5]}`,
	"0101000020E6100000" + one + two:                                `{"type":"Point","coordinates":[1,2]}`,
	"01010000A0E6100000" + one + two + one:                          `{"type":"Point","coordinates":[1,2,1]}`,
	"01E9030000" + one + two + two:                                  `{"type":"Point","coordinates":[1,2,2]}`,
	"0101000000" + nan + nan:                                        `{"type":"Point","coordinates":[]}`,
	"010200000002000000" + one + two + two + one:                    `{"type":"LineString","coordinates":[[1,2],[2,1]]}`,
	"010400000002000000" + dot + dot:                                `{"type":"MultiPoint","coordinates":[[1,2],[1,2]]}`,
	"010600000001000000" + "01030000000100000001000000" + one + two: `{"type":"MultiPolygon","coordinates":[[[[1,2]]]]}`,
	"010700000002000000" + dot + "010700000000000000":               `{"type":"GeometryCollection","geometries":[{"type":"Point","coordinates":[1,2]},{"type":"GeometryCollection","geometries":[]}]}`,

	"":                             "",
	dot + "00":                     "",
	dot[:len(dot)-2]:               "",
	"0101000040" + one + two + one: "", // with a measure
	"010800000000000000":           "", // a curve
	"0101000000" + nan + one:       "",
	"0102000000FFFFFFFF":           "",
	"010500000001000000" + dot:     "",
	strings.Repeat("010700000001000000", 100) + dot: "",
}

func TestAppendGeoJSON(t *testing.T) {
	for input, want := range cases {
		data, _ := hex.DecodeString(input)
		if got, ok := AppendGeoJSON([]byte(">"), data); string(got) != ">"+want || ok != (want != "") {
			t.Errorf("%s: got %s, %v; want %s", input, got, ok, want)
		}
	}
}

func FuzzAppendGeoJSON(f *testing.F) {
	for input := range cases {
		data, _ := hex.DecodeString(input)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, ok := AppendGeoJSON(nil, data); ok && !json.Valid(got) {
			t.Errorf("%x gave %s", data, got)
		}
	})
}
