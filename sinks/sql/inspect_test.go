package sql

import (
	"strings"
	"testing"

	"ecad/internal/config"
)

func TestShardsMustDivideAnUpsertByItsTablesKey(t *testing.T) {
	latest := &table{keys: [][]string{{"site", "device"}}}
	for rule, refused := range map[string]string{
		"by: new.device, do: {UPSERT, data: new}":                                      "",
		"by: new.id, do: {UPSERT, data: new}":                                          `"id"`,
		"by: new.place, do: {UPSERT, data: {site: new.place, device: new.d}}":          "",
		"by: new.n, do: {UPSERT, data: {site: new.place, device: new.d, n: by}}":       `"n"`,
		"do: {UPSERT, data: new}":                                                      "", // it is whole
		"window: {size: 1m, group_by: {site: new.place, device: new.d}}, do: {UPSERT}": "",
		"window: {size: 1m, group_by: {site: new.place, n: new.n}}, do: {UPSERT}":      `"n"`,
	} {
		text := "{version: 1, source: {url: 'postgres://localhost/x'}, sinks: {db: {sql: {}}}, rules: [{name: r, on: {table: readings}, " +
			strings.ReplaceAll(rule, "UPSERT", "sink: db, table: latest, mode: upsert") + "}]}"
		settings, _ := config.Parse("ecad.yaml", []byte(text), nil)
		for _, hasShards := range []bool{false, true} {
			var mistakes config.Errors
			r := &settings.Rules[0]
			inspection{mistakes: &mistakes, hasShards: hasShards}.checkShardKey(latest, r, &r.Do[0], []string{"site", "device"})
			if want := hasShards && refused != ""; want != (len(mistakes) > 0) || want && !strings.Contains(mistakes[0].Message, "by the column "+refused) {
				t.Errorf("%s, with shards %t: %v", rule, hasShards, mistakes)
			}
		}
	}
}
