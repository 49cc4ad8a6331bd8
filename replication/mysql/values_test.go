package mysql

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

// columnCase makes random values of one type. The oracle is SQL that has the server print the cell of @.
type columnCase struct {
	sqlType, oracle string
	value           func() string
}

const (
	asUTF8 = "convert(@ using utf8mb4)"
	asList = `if(@ = '', '[]', concat('["', replace(convert(@ using utf8mb4), ',', '","'), '"]'))`
)

type generator struct{ *rand.Rand }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) text(alphabet string, longest int) string {
	var text strings.Builder
	for range g.IntN(longest + 1) {
		text.WriteRune([]rune(alphabet)[g.IntN(len([]rune(alphabet)))])
	}
	return text.String()
}

func (g generator) bytes(size int) string {
	text := "x'"
	for range size {
		text += g.oneOf("00", "00", "ff", "20", fmt.Sprintf("%02x", g.IntN(256)))
	}
	return text + "'"
}

func (g generator) clock(hours int) string {
	return fmt.Sprintf("%02d:%02d:%02d.%s0", g.IntN(hours), g.IntN(60), g.IntN(60), g.text("0012345678", 5))
}

func (g generator) date(from, years int) string {
	return fmt.Sprintf("%04d-%02d-%02d", from+g.IntN(years), 1+g.IntN(12), 1+g.IntN(28))
}

func (g generator) double() string {
	return strconv.FormatFloat(g.NormFloat64()*math.Pow10(g.IntN(50)-25), 'e', g.IntN(17), 64)
}

func (g generator) document(depth int) string {
	var members []string
	switch kind := g.IntN(7); {
	case kind == 0:
		return g.oneOf("null", "true", "false", "0.0", "1e15", "1e-15", "1.5e300", "123456789012345.6", "1234567890123456.7", "18446744073709551615")
	case kind == 1:
		return fmt.Sprint(int64(g.Uint64()) >> g.IntN(64))
	case kind == 2:
		return g.double()
	case kind == 3 || depth == 0:
		text, _ := json.Marshal(g.text("a \"\\/\b\n\t\x01\x1f\x7fé😀", 9))
		return string(text)
	case kind == 4:
		for range g.IntN(5) {
			members = append(members, g.document(depth-1))
		}
		return "[" + strings.Join(members, ", ") + "]"
	}
	for i := range g.IntN(5) {
		members = append(members, fmt.Sprintf(`"%s%d": %s`, g.text("aé ", 3), i, g.document(depth-1)))
	}
	return "{" + strings.Join(members, ",") + "}"
}

func hexText(text string) string { return fmt.Sprintf("_utf8mb4 x'%x'", text) }

func (g generator) numberCases() (cases []columnCase) {
	for i, name := range []string{"tinyint", "smallint", "mediumint", "int", "bigint"} {
		unused := []int{56, 48, 40, 32, 0}[i]
		cases = append(cases, columnCase{name, "@", func() string { return fmt.Sprint(int64(g.Uint64()) >> unused) }},
			columnCase{"year", "@ + 0", func() string { return g.oneOf("0", "1901", "2155", "2026") }},
			columnCase{name + " unsigned", "@", func() string { return fmt.Sprint(g.Uint64() >> unused) }})
	}
	for _, bits := range []int{1, 9, 64} {
		cases = append(cases, columnCase{fmt.Sprintf("bit(%d)", bits), "cast(@ as unsigned)", func() string { return fmt.Sprint(g.Uint64() >> (64 - bits)) }})
	}
	for _, size := range [][2]int{{1, 0}, {5, 5}, {10, 2}, {18, 9}, {30, 3}, {65, 0}, {65, 30}} {
		cases = append(cases, columnCase{fmt.Sprintf("decimal(%d,%d)", size[0], size[1]), "@", func() string {
			return "'" + g.oneOf("", "-") + "0" + g.text("0000123456789", size[0]-size[1]) + "." + g.text("0000123456789", size[1]) + "'"
		}})
	}
	return append(cases, columnCase{"int zerofill", "@ + 0", func() string { return fmt.Sprint(g.IntN(999)) }},
		columnCase{"decimal(9,2) zerofill", "@ + 0", func() string { return g.oneOf("0", "0.5", "12.25") }},
		columnCase{"float", "@ + 0e0", g.double}, columnCase{"double", "@", g.double},
		columnCase{"float(9,2)", "@ + 0e0", func() string { return fmt.Sprint(g.Float64() * 999) }})
}

func (g generator) timeCases() []columnCase {
	cases := []columnCase{{"date", "@", func() string { return "'" + g.oneOf(g.date(1, 9999), "0000-00-00", "2026-00-10") + "'" }}}
	for scale := range 7 {
		fraction := "trim(trailing '.' from trim(trailing '0' from date_format(@, '.%f')))"
		iso := "concat(date_format(@, '%Y-%m-%dT%T'), " + fraction
		cases = append(cases,
			columnCase{fmt.Sprintf("datetime(%d)", scale), "if(month(@) > 0 and day(@) <= 28, " + iso + "), concat(@))", func() string {
				return "'" + g.oneOf(g.date(1, 9998), g.date(2000, 30), "2026-02-31") + " " + g.clock(23) + "'"
			}},
			columnCase{fmt.Sprintf("timestamp(%d) null", scale), "if(month(@) > 0, " + iso + ", 'Z'), concat(@))", func() string {
				return "'" + g.oneOf(g.date(1971, 66)+" "+g.clock(24), g.date(1971, 66), "0000-00-00") + "'"
			}},
			columnCase{fmt.Sprintf("time(%d)", scale), "if(concat(@) not like '-%' and hour(@) < 24, concat(time_format(@, '%T'), " + strings.Replace(fraction, "date_", "time_", 1) + "), concat(@))",
				func() string { return "'" + g.oneOf("", "-") + g.oneOf(g.clock(24), g.clock(838), "00:00:00.5") + "'" }})
	}
	return cases
}

func (g generator) textCases() (cases []columnCase) {
	for _, set := range [][2]string{
		{"utf8mb4", "é😀\x00'\\"}, {"utf8mb3", "é€"}, {"ascii", "z"}, {"latin1", "é€\u0081"}, {"latin2", "łő"}, {"latin5", "ğş"}, {"latin7", "ąų"},
		{"greek", "αΩ"}, {"hebrew", "אש"}, {"koi8r", "жЯ"}, {"koi8u", "їж"}, {"cp850", "é╬"}, {"cp852", "łő"}, {"cp866", "жЯ"}, {"cp1250", "ł€"},
		{"cp1251", "жЯ"}, {"cp1256", "عé"}, {"cp1257", "ąų"}, {"tis620", "กฮ"}, {"macroman", "é∂"}, {"sjis", "表ｱ"}, {"cp932", "表①"}, {"ujis", "表あ"},
		{"eucjpms", "表あ"}, {"gb2312", "汉字"}, {"gbk", "汉漢"}, {"big5", "漢功"}, {"euckr", "한글"}, {"ucs2", "é漢†"}, {"utf16", "é😀†"}, {"utf16le", "é😀†"}, {"utf32", "é😀†"},
	} {
		for _, sqlType := range []string{"char(9)", "text"} {
			cases = append(cases, columnCase{sqlType + " charset " + set[0], asUTF8, func() string { return hexText(g.text("aB "+set[1], 9)) }})
		}
	}
	for _, sqlType := range []string{"char(255)", "varchar(63)", "varchar(300)", "tinytext", "mediumtext", "longtext"} {
		cases = append(cases, columnCase{sqlType, "@", func() string { return hexText(g.text("a é😀", 63)) }})
	}
	for _, sqlType := range []string{"binary(9)", "varbinary(9)", "tinyblob", "blob", "mediumblob", "longblob"} {
		cases = append(cases, columnCase{sqlType, "@", func() string { return g.bytes(g.IntN(10)) }})
	}
	var many []string
	for i := range 300 {
		many = append(many, fmt.Sprintf("'m%d'", 300-i))
	}
	return append(cases,
		columnCase{"enum('z', 'é', 'it''s', 'a\\\\b') charset latin1", asUTF8, func() string { return fmt.Sprint(g.IntN(5)) }},
		columnCase{"enum('z', 'é') charset utf16", asUTF8, func() string { return fmt.Sprint(g.IntN(3)) }},
		columnCase{"enum(" + strings.Join(many, ",") + ")", "@", func() string { return fmt.Sprint(1 + g.IntN(300)) }},
		columnCase{"set('z', 'é', 'a b') charset latin1", asList, func() string { return fmt.Sprint(g.IntN(8)) }},
		columnCase{"set(" + strings.Join(many[:64], ",") + ")", asList, func() string { return fmt.Sprint(g.Uint64()) }})
}

func (g generator) otherCases(f *fixture) []columnCase {
	cases := []columnCase{
		{"json", "@", func() string { return hexText(g.document(3)) }},
		{"geometry", "st_asgeojson(@)", func() string {
			return "st_geomfromtext('" + g.oneOf("point(1.5 -2)", "linestring(0 0, 1 1)", "polygon((0 0, 4 0, 4 4, 0 0))", "multipoint(1 2, 3 4)",
				"multilinestring((0 0, 1 1))", "multipolygon(((0 0, 4 0, 4 4, 0 0)))", "geometrycollection(point(1 2), linestring(0 0, 1 1))") + "')"
		}},
		{"point", "st_asgeojson(@)", func() string { return "st_geomfromtext('point(52.5 13.25)', 4326)" }},
	}
	if f.mariaDB {
		return append(cases, columnCase{"uuid", "@", func() string { return g.bytes(16) }}, columnCase{"uuid", "@", func() string { return "uuid()" }},
			columnCase{"inet4", "@", func() string { return g.bytes(4) }},
			columnCase{"inet6", "@", func() string {
				return g.oneOf(g.bytes(16), g.bytes(16), "'::'", "'::1'", "'::1.2.3.4'", "'::ffff:1.2.3.0'", "'1::'")
			}},
			columnCase{"varchar(255) compressed charset latin1", "convert(@ using utf8mb4)", func() string { return hexText(g.text("aé", 255)) }},
			columnCase{"blob compressed", "@", func() string { return g.bytes(g.IntN(300)) }},
			columnCase{"varchar(9) collate utf8mb4_uca1400_ai_ci", "@", func() string { return hexText(g.text("aé", 9)) }})
	}
	if f.mySQLFrom("9") {
		cases = append(cases, columnCase{"vector(2)", "if(@ is null, null, '[1.5,-0.1]')", func() string { return "to_vector('[1.5, -0.1]')" }})
	}
	return append(cases, columnCase{"char(9) charset gb18030", "convert(@ using utf8mb4)", func() string { return hexText(g.text("a汉😀", 9)) }},
		columnCase{"json", "@", func() string {
			return g.oneOf("json_array(1.50, -0.001, 12345678901234567890123.456, date '2026-03-01', time '-100:02:03.5', timestamp '2026-03-01 09:30:00.12')",
				"json_array(x'00ff', b'101')", "json_object('long', repeat('x', 70000), 'n', 70000, 'm', json_array(-70000, repeat('y', 70000), true))")
		}})
}

func sameAsPrinted(column change.Column, sqlType string, cell, printed []byte) bool {
	if cell == nil || printed == nil {
		return cell == nil && printed == nil
	}
	switch column.Kind {
	case change.FloatColumn:
		bits := map[bool]int{true: 64, false: 32}[sqlType == "double"]
		got, _ := strconv.ParseFloat(string(cell), bits)
		want, _ := strconv.ParseFloat(string(printed), bits)
		return got == want && json.Valid(cell)
	case change.JSONColumn, change.GeometryColumn:
		var got, want bytes.Buffer
		if column.Kind == change.GeometryColumn {
			printed = bytes.ReplaceAll(printed, []byte(".0"), nil)
		}
		return json.Compact(&got, cell) == nil && json.Compact(&want, printed) == nil && got.String() == want.String()
	}
	return bytes.Equal(cell, printed)
}

func TestEveryTypeEqualsWhatSelectReturns(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		const rows = 100
		g := generator{rand.New(rand.NewPCG(3, 4))}
		cases := slices.Concat(g.otherCases(f), g.numberCases(), g.timeCases(), g.textCases())
		var columns, oracles []string
		for i, c := range cases {
			columns, oracles = append(columns, fmt.Sprintf("c%d %s", i, c.sqlType)), append(oracles, strings.ReplaceAll(c.oracle, "@", fmt.Sprint("c", i)))
		}
		f.Exec("create table every (" + strings.Join(columns, ", ") + ", id int primary key)")
		start, db := f.Setup("every"), f.session()
		f.run(db, "set sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+05:30'")
		for id := range rows {
			var values []string
			for _, c := range cases {
				values = append(values, g.oneOf("null", c.value(), c.value(), c.value(), c.value()))
			}
			f.run(db, fmt.Sprintf("insert into every values (%s, %d)", strings.Join(values, ", "), id))
		}
		events := f.Stream(start, "every").CatchUp()
		_, snapshot := f.Snapshot(replication.SnapshotRequest{Table: f.Tables("every")[0], Key: []string{"id"}})
		shape := events[0].Change.Table
		if !shape.SameColumns(snapshot[0].Table) {
			t.Fatalf("streamed %v, described %v", shape.Columns, snapshot[0].Table.Columns)
		}
		f.run(db, "set time_zone = '+00:00'")
		selected, err := db.Query("select " + strings.Join(oracles, ", ") + " from every order by id")
		f.Must(err)
		defer selected.Close()
		printed, targets, failed := make([][]byte, len(cases)), make([]any, len(cases)), map[int]bool{}
		for i := range printed {
			targets[i] = &printed[i]
		}
		for id := range rows {
			selected.Next()
			f.Must(selected.Scan(targets...))
			for i, c := range cases {
				cell, copied := events[2*id].Change.New.Cell(i), snapshot[id].Cell(i)
				if !failed[i] && (!change.SameCell(cell, copied) || !sameAsPrinted(shape.Columns[i], c.sqlType, cell, printed[i])) {
					failed[i] = true
					t.Errorf("%.50s: streamed %.300q, snapshot %.300q, selected %.300q", c.sqlType, cell, copied, printed[i])
				}
			}
		}
		reader := f.sliceReader()
		for i, c := range cases {
			// Without an index, and with NULLs and ties.
			f.wantEachOnce(c.sqlType, reader.slices(replication.SnapshotRequest{Table: shape.TableName, Key: []string{shape.Columns[i].Name}, Limit: 30}), snapshot)
		}
	})
}
