package window

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// A window rule has two sets of names: the event's before the window, and the group's after it. These messages are
// for a name on the wrong side.

var aggregateCall = regexp.MustCompile(`^(count|sum|avg|min|max|distinct|first|last)\s*\(`)

func eventNames(source *config.Rule) []string {
	if source.On.Event.Value != "" {
		return []string{"event"}
	}
	return []string{"new", "old", "row", "key", "op", "schema", "table", "changed"}
}

// unknownAmong returns the name that a mistake finds unknown, if it is one of those.
func unknownAmong(mistake expr.Error, names []string) string {
	at := slices.IndexFunc(names, func(name string) bool {
		return strings.HasPrefix(mistake.Message, fmt.Sprintf("unknown name %q", name))
	})
	if at < 0 {
		return ""
	}
	return names[at]
}

func explainEventSide(source *config.Rule, standing bool) func(string, []expr.Error) {
	results := append(slices.Concat(source.Window.GroupBy, source.Window.Aggregate).Names(), "window")
	return func(_ string, mistakes []expr.Error) {
		for i, mistake := range mistakes {
			if name := unknownAmong(mistake, source.With.Names()); name != "" && standing {
				mistakes[i].Message = fmt.Sprintf("%s is a lookup, and under size: all, when, group_by and the aggregates' arguments see only row; read it in having or do", name)
			} else if name := unknownAmong(mistake, results); name != "" && len(source.With) > 0 {
				mistakes[i].Message = fmt.Sprintf("%s belongs to a group, so when, time, group_by, the aggregates' arguments and their lookups cannot read it", name)
			}
		}
	}
}

func explainGroupSide(source *config.Rule) func(string, []expr.Error) {
	var seen []string
	for _, entry := range slices.Concat(source.Window.GroupBy, source.Window.Aggregate) {
		seen = append(seen, entry.Name)
	}
	seen = append(seen, "window")
	return func(text string, mistakes []expr.Error) {
		for i, mistake := range mistakes {
			if name := unknownAmong(mistake, eventNames(source)); name != "" {
				mistakes[i].Message = fmt.Sprintf("%s belongs to one event, and having, top, by, do and their lookups see a group: %s; name what you need under group_by or aggregate",
					name, strings.Join(seen, ", "))
			} else if runes := []rune(text); aggregateCall.MatchString(string(runes[min(mistake.Offset, len(runes)):])) {
				mistakes[i].Message += "; to aggregate the window's events, name the call under aggregate, as in aggregate: {n: count()}, and use that name here"
			}
		}
	}
}
