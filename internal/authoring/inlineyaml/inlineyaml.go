// Package inlineyaml writes values as one line of YAML: easy to read, safe on a terminal, and read back exactly.
package inlineyaml

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/internal/config"
)

// Wildcard, written without quotes, fits every value.
const Wildcard = "<any>"

var (
	plainText = regexp.MustCompile(`^[A-Za-z_]([A-Za-z0-9_./@ -]*[A-Za-z0-9_])?$`)
	keyword   = regexp.MustCompile(`(?i)^(true|false|null|yes|no|on|off|y|n)$`)
)

// Text quotes unless that is surely needless. Go's escapes are YAML's too.
func Text(text string) string {
	if plainText.MatchString(text) && !keyword.MatchString(text) {
		return text
	}
	return strconv.Quote(text)
}

// Printable escapes what could move the cursor or hide other text, and quotes nothing.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// IsWildcard reports whether data is the Wildcard.
func IsWildcard(data config.Data) bool { return data.Plain && data.Text == Wildcard }

// YAML writes data in flow style.
func YAML(data config.Data) string {
	var parts []string
	switch data.Kind {
	case config.ListData:
		for _, item := range data.Items {
			parts = append(parts, YAML(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case config.MapData:
		for _, field := range data.Fields {
			parts = append(parts, Text(field.Name)+": "+YAML(field.Value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case config.TextData:
		if IsWildcard(data) {
			return Wildcard
		}
		return Text(data.Text)
	}
	return string(AppendJSON(nil, data))
}

// AppendJSON adds data as compact JSON.
func AppendJSON(dst []byte, data config.Data) []byte {
	switch data.Kind {
	case config.ListData:
		dst = append(dst, '[')
		for _, item := range data.Items {
			dst = append(AppendJSON(dst, item), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), ']')
	case config.MapData:
		dst = append(dst, '{')
		for _, field := range data.Fields {
			dst = append(AppendJSON(append(change.AppendJSONString(dst, field.Name), ':'), field.Value), ',')
		}
		return append(bytes.TrimSuffix(dst, []byte(",")), '}')
	case config.TextData:
		return change.AppendJSONString(dst, data.Text)
	case config.BoolData, config.NumberData:
		return append(dst, strings.ToLower(data.Text)...)
	}
	return append(dst, "null"...)
}

// FromJSON reads a document with its keys in their order; of a repeated key the last counts. What is not JSON
// becomes text.
func FromJSON(document []byte) config.Data {
	if !json.Valid(document) {
		return config.Data{Kind: config.TextData, Text: string(document)}
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	return next(decoder)
}

// next reads a value from valid JSON.
func next(decoder *json.Decoder) config.Data {
	token, _ := decoder.Token()
	switch token := token.(type) {
	case bool:
		return config.Data{Kind: config.BoolData, Text: strconv.FormatBool(token)}
	case json.Number:
		return config.Data{Kind: config.NumberData, Text: string(token)}
	case string:
		return config.Data{Kind: config.TextData, Text: token}
	case json.Delim:
		defer decoder.Token() //nolint:errcheck // the closing bracket
		if token == '{' {
			return members(decoder)
		}
		list := config.Data{Kind: config.ListData}
		for decoder.More() {
			list.Items = append(list.Items, next(decoder))
		}
		return list
	}
	return config.Data{Kind: config.NullData}
}

func members(decoder *json.Decoder) config.Data {
	object, places := config.Data{Kind: config.MapData}, map[string]int{}
	for decoder.More() {
		entry := config.Entry[config.Data]{Name: next(decoder).Text, Value: next(decoder)}
		if at, repeated := places[entry.Name]; repeated {
			object.Fields[at] = entry
		} else {
			places[entry.Name], object.Fields = len(object.Fields), append(object.Fields, entry)
		}
	}
	return object
}

// JSON writes a JSON document in flow style.
func JSON(document []byte) string { return YAML(FromJSON(document)) }
