package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"ecad/internal/testing/testdaemon"
)

// play is a config, its tables, and the transactions to show.
type play struct {
	configName, config, schema string
	steps                      []step
}

type step struct {
	title, sql string
	actions    int
}

// A demo.sql is steps between blank lines, each a comment that ends with its number of actions, and then its SQL,
// killStep, or lines of produceLine.
var stepForm = regexp.MustCompile(`(?s)^-- (.*?) \((\d+) actions?\)\n(.+)$`)

// produceLine sends a record to a feed's topic.
var produceLine = regexp.MustCompile(`(?m)^-- produce to (\S+): (.+)$`)

func loadPlay(example string) (*play, error) {
	root, err := testdaemon.Root()
	if err != nil {
		return nil, err
	}
	p, folder := &play{configName: "config.example.yaml"}, "tools/demo"
	if example != "" {
		folder = filepath.Join("examples", example)
		p.configName = filepath.Join(folder, "ecad.yaml")
	}
	read := func(path string) string {
		content, failure := os.ReadFile(filepath.Join(root, path))
		err = errors.Join(err, failure)
		return strings.TrimSpace(string(content))
	}
	script := read(filepath.Join(folder, "demo.sql"))
	if err != nil {
		return nil, fmt.Errorf("the example %q has no demo; examples/README.md names those that have one", example)
	}
	p.config, p.schema = read(p.configName), read(filepath.Join(folder, "schema.sql"))
	for block := range strings.SplitSeq(script, "\n\n") {
		parts := stepForm.FindStringSubmatch(block)
		if parts == nil {
			return nil, fmt.Errorf("a step of %s/demo.sql must begin like -- Title (2 actions): %q", folder, block)
		}
		actions, _ := strconv.Atoi(parts[2])
		p.steps = append(p.steps, step{title: parts[1], sql: parts[3], actions: actions})
	}
	return p, err
}
