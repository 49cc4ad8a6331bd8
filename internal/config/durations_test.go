package config

import (
	"strings"
	"testing"
)

func TestDurationsFinerThanTheClockAreRefused(t *testing.T) {
	const head = "version: 1\nsource: {url: 'postgres://localhost/shop'}\nsinks: {out: {file: {path: out}}}\n"
	for body, want := range map[string]string{
		"channels: {name: c, from: {a: t}, every: 1ns}":                    "microseconds",
		"channels: {name: c, from: {a: t}, every: 1us}":                    "milliseconds",
		"rules: {name: r, on: {table: t}, debounce: 1ns, do: {sink: out}}": "microseconds",
	} {
		if _, mistakes := Parse("ecad.yaml", []byte(head+body), nil); mistakes == nil || !strings.Contains(mistakes.Err().Error(), want) {
			t.Errorf("%s: want a mistake with %q, got %v", body, want, mistakes)
		}
	}
}
