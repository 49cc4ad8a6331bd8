package expr

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"

	"ecad/change"
	"ecad/internal/calendar"
)

// unitsPerCalendarCall is the effort of finding a zone and its offsets.
const unitsPerCalendarCall = 20

// timeIn reads the arguments that these functions share: a time first, and a zone at that place, if there is one.
func (f *Frame) timeIn(args []change.Value, zoneAt int) (time.Time, *time.Location, error) {
	f.spent.effort += unitsPerCalendarCall
	at, err := toTemporal(change.TimeKind)(f, args)
	if err != nil || len(args) <= zoneAt {
		return at.Time(), time.UTC, err
	}
	zone, err := calendar.Zone(args[zoneAt].Text())
	return at.Time(), zone, err
}

// timeValue refuses a time outside the years that can be printed.
func timeValue(at time.Time) (change.Value, error) {
	return change.Add(change.TimeValue(at), change.DurationValue(0))
}

// textTests has a test, or nil, for each of a function's parameters.
type textTests []func(string) error

// checkTexts returns a check of those arguments that are constant text.
func checkTexts(tests textTests) func(*compiler, *node) {
	return func(c *compiler, n *node) {
		for i, arg := range n.args {
			if text, isText := arg.constantText(); isText && tests[i] != nil {
				if err := tests[i](text); err != nil {
					c.errorf(arg.at, "%v", err)
				}
			}
		}
	}
}

func checkZone(name string) error {
	_, err := calendar.Zone(name)
	return err
}

func checkTime(text string) error {
	if _, ok := ParseAs(change.TimeKind, text); !ok {
		return parseError(change.TimeKind, text)
	}
	return nil
}

func checkUnit(unit string) error {
	if !slices.Contains(calendar.Units, unit) {
		return fmt.Errorf("%q is not a unit; use one of %s", abbreviate(unit), strings.Join(calendar.Units, ", "))
	}
	return nil
}

var timeDirective = regexp.MustCompile(`(?s)%[-:]?.?`)

func checkTimeFormat(layout string) error {
	for _, directive := range timeDirective.FindAllString(layout, -1) {
		if strftime.Format(directive, time.Time{}) == directive { // the library copies what it does not know
			return fmt.Errorf("%q is not a strftime directive; use such as %%Y, %%m, %%d, %%H and %%M, or %%%% for a percent sign", directive)
		}
	}
	return nil
}

// checkConstantTimeFormat also refuses a format of another language, which would be printed as it is.
func checkConstantTimeFormat(layout string) error {
	if !strings.Contains(layout, "%") {
		return fmt.Errorf("%q has no strftime directive, so it would not show the time; write it like %q", abbreviate(layout), "%Y-%m-%d %H:%M")
	}
	return checkTimeFormat(layout)
}

func formatTime(f *Frame, args []change.Value) (change.Value, error) {
	const longestExpansion = 16 // of a byte of the layout
	at, zone, err := f.timeIn(args, 2)
	if err != nil {
		return change.Value{}, err
	}
	layout := args[1].Text()
	if err := f.reserve(len(layout), longestExpansion); err != nil {
		return change.Value{}, err
	}
	f.spent.effort += 8 * len(layout)
	if err := checkTimeFormat(layout); err != nil {
		return change.Value{}, err
	}
	return change.TextValue(strftime.Format(layout, at.In(zone))), nil
}

func startOf(f *Frame, args []change.Value) (change.Value, error) {
	at, zone, err := f.timeIn(args, 2)
	if err != nil {
		return change.Value{}, err
	}
	if err := checkUnit(args[1].Text()); err != nil {
		return change.Value{}, err
	}
	return timeValue(calendar.StartOf(at, args[1].Text(), zone))
}

func addDate(f *Frame, args []change.Value) (change.Value, error) {
	at, zone, err := f.timeIn(args, 4)
	if err != nil {
		return change.Value{}, err
	}
	var counts [3]int
	for i := range counts {
		if counts[i], err = wholeNumber(args[1+i]); err != nil {
			return change.Value{}, err
		}
	}
	return timeValue(calendar.AddDate(at, 12*counts[0]+counts[1], counts[2], zone))
}
