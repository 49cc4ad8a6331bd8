package schedule

import (
	"strings"
	"testing"
	"time"
)

func TestCronTicks(t *testing.T) {
	for _, c := range []struct{ name, line, zone, after, want string }{
		{"skipped time", "30 2 * * *", "Europe/Berlin", "2026-03-28T12:00", "2026-03-29T01:00 2026-03-30T00:30"},
		{"skipped times fire as one", "0,30 2,3 * * *", "Europe/Berlin", "2026-03-28T12:00", "2026-03-29T01:00 2026-03-29T01:30 2026-03-30T00:00"},
		{"doubled time", "30 2 * * *", "Europe/Berlin", "2026-10-24T12:00", "2026-10-25T00:30 2026-10-26T01:30"},
		{"begun in the doubled hour", "30 2 * * *", "Europe/Berlin", "2026-10-25T01:10", "2026-10-26T01:30"},
		{"after the doubled hour", "0 3 * * *", "Europe/Berlin", "2026-10-24T12:00", "2026-10-25T02:00"},
		{"hourly in spring", "30 * * * *", "Europe/Berlin", "2026-03-29T00:00", "2026-03-29T00:30 2026-03-29T01:30"},
		{"hourly in autumn", "30 * * * *", "Europe/Berlin", "2026-10-25T00:00", "2026-10-25T00:30 2026-10-25T01:30 2026-10-25T02:30"},
		{"skipped midnight", "@daily", "America/Sao_Paulo", "2018-11-03T12:00", "2018-11-04T03:00 2018-11-05T02:00"},
		{"half an hour's shift", "15 2 * * *", "Australia/Lord_Howe", "2026-10-03T00:00", "2026-10-03T15:30 2026-10-04T15:15"},
		{"end of a leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T12:00", "2040-12-31T11:00 2041-01-01T11:00"},
		{"leap days eight years apart", "0 0 29 2 *", "UTC", "2096-03-01T00:00", "2104-02-29T00:00"},
	} {
		const layout = "2006-01-02T15:04"
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		line, err := parseCron(c.line, zone)
		if err != nil {
			t.Fatal(err)
		}
		at, _ := time.Parse(layout, c.after)
		for want := range strings.FieldsSeq(c.want) {
			at = line.next(at)
			if at.Format(layout) != want {
				t.Errorf("%s: got %s, want %s", c.name, at, want)
			}
		}
	}
}
