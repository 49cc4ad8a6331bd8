package config

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"

	"ecad/internal/suggest"
)

var booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}

// scalar decodes a single value. Its messages quote the file's own text, never a variable's value, which may be secret.
func (d *decoder) scalar(node *yaml.Node, target reflect.Value, f field) {
	if node.Kind != yaml.ScalarNode {
		d.fail(node, "%s must be a single value, but YAML read a list or mapping; if it is text, put it in quotes", f.key)
		return
	}
	text, ok := d.expand(node, target.Type(), f)
	if !ok {
		return
	}
	switch value := target.Addr().Interface().(type) {
	case *bool:
		if *value, ok = booleans[strings.ToLower(text)]; !ok {
			d.fail(node, "%s must be true or false, not %q", f.key, node.Value)
		}
	case *int:
		number, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		*value = number
		if err != nil {
			d.fail(node, "%s must be a whole number, not %q", f.key, node.Value)
		} else if f.minimum != nil && number < *f.minimum {
			d.fail(node, "%s must be at least %d", f.key, *f.minimum)
		}
	case *Duration:
		duration, err := ParseDuration(text)
		*value = Duration(duration)
		if err != nil || duration < 0 || duration == 0 && f.minimum == nil {
			d.fail(node, "%s must be a positive duration such as 500ms, 30s, 5m, 1h30m, 2d or 1w, not %q", f.key, node.Value)
		} else if duration%time.Microsecond != 0 {
			d.fail(node, "%s must be a whole number of microseconds, which the log's clock counts in, not %q", f.key, node.Value)
		}
	case *Rate:
		if *value, ok = parseRate(text); !ok {
			d.fail(node, "%s must be a number of requests in a time, such as 5/s, 300/m, 1000/h or 100/10s, not %q", f.key, node.Value)
		}
	case *Size:
		size, err := humanize.ParseBytes(text)
		*value = Size(size)
		if err != nil || size == 0 || size > math.MaxInt64 {
			d.fail(node, "%s must be a size such as 512MiB or 10GB, not %q", f.key, node.Value)
		}
	case *Path:
		if text == "" {
			d.fail(node, "%s must name a file", f.key)
		}
		*value = resolvePath(d.file, text)
	case *DatabaseURL:
		normal, err := NormalizeURL(text)
		*value = normal
		if err != nil {
			d.fail(node, "%s %v", f.key, err)
		}
		d.noteURL(node)
	default:
		if f.choices != nil {
			text = strings.ToLower(text)
			if !slices.Contains(f.choices, text) {
				d.fail(node, "unknown %s %q%s", f.key, node.Value, suggest.Hint(text, f.choices))
			}
		}
		target.SetString(text)
	}
}

func resolvePath(configFile, path string) Path {
	if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
		if home, err := os.UserHomeDir(); err == nil {
			return Path(filepath.Join(home, rest))
		}
	}
	if Path(path) == StandardOutput || filepath.IsAbs(path) {
		return Path(path)
	}
	joined := filepath.Join(filepath.Dir(configFile), path)
	if Path(joined) == StandardOutput {
		return "./" + StandardOutput
	}
	return Path(joined)
}

var daysOrWeeks = regexp.MustCompile(`([0-9]*\.?[0-9]+)([dw])`)

// ParseDuration reads Go's durations, plus d and w.
func ParseDuration(text string) (time.Duration, error) {
	inHours := daysOrWeeks.ReplaceAllStringFunc(strings.ReplaceAll(text, " ", ""), func(part string) string {
		count, _ := strconv.ParseFloat(part[:len(part)-1], 64)
		if strings.HasSuffix(part, "w") {
			count *= 7
		}
		return strconv.FormatFloat(count*24, 'f', -1, 64) + "h"
	})
	duration, err := time.ParseDuration(inHours)
	if err != nil {
		return 0, errors.New("not a duration such as 30s, 5m, 1h30m, 2d or 1w")
	}
	return duration, nil
}
