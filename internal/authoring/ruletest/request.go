package ruletest

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/config"
	"ecad/internal/extras"
)

// expectedRequest holds what a test expects of an action's method, path and params.
type expectedRequest struct {
	Method config.Data `key:"method"`
	Path   config.Data `key:"path"`
	Params config.Data `key:"params"`
}

func (e expectedRequest) requestDifference(got extras.Target) string {
	return cmp.Or(textDifference("method", e.Method, cmp.Or(got.Method, http.MethodPost)), pathDifference(e.Path, got.Path),
		textsDifference("params", e.Params, paramsOf(got)))
}

// pathDifference takes the path as it is sent, or a list of its segments before they are encoded.
func pathDifference(want config.Data, got string) string {
	if want.Kind != config.ListData {
		return textDifference("path", want, got)
	}
	segments := strings.Split(got, "/")[1:]
	for i := range segments {
		segments[i], _ = url.PathUnescape(segments[i]) // ecad has encoded it
	}
	return listDifference("path", want, textList(segments))
}

// listDifference compares each item as text.
func listDifference(path string, want, got config.Data) string {
	if want.Kind != config.ListData || len(want.Items) != len(got.Items) {
		return difference(path, want, got)
	}
	for i, item := range want.Items {
		if found := textDifference(fmt.Sprintf("%s[%d]", path, i), item, got.Items[i].Text); found != "" {
			return found
		}
	}
	return ""
}

func textList(texts []string) config.Data {
	list := config.Data{Kind: config.ListData}
	for _, text := range texts {
		list.Items = append(list.Items, config.Data{Kind: config.TextData, Text: text})
	}
	return list
}

// paramsOf has text for each name, or a list for one that is repeated.
func paramsOf(target extras.Target) (params config.Map[config.Data]) {
	for _, name := range slices.Sorted(maps.Keys(target.Params)) {
		value := textList(target.Params[name])
		if len(value.Items) == 1 {
			value = value.Items[0]
		}
		params = append(params, config.Entry[config.Data]{Name: name, Value: value})
	}
	return params
}

// describeTarget returns the keys of an expectation that the target fits, each after a comma.
func describeTarget(target extras.Target) (keys string) {
	if target.Method != "" {
		keys += ", method: " + target.Method
	}
	if target.Path != "" {
		keys += ", path: " + inlineyaml.Text(target.Path)
	}
	if len(target.Params) > 0 {
		keys += ", params: " + inlineyaml.YAML(config.Data{Kind: config.MapData, Fields: paramsOf(target)})
	}
	return keys
}
