package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/config"
)

func (a *app) testCommand() *cobra.Command {
	var schema string
	command := &cobra.Command{
		Use:   "test FILE...",
		Short: "Run rule tests, with no database and no sinks",
		Long: `Plays the steps of each file through the real engine, and compares all that they make with what they expect.
The config is the one that the file names, else that of -c, else ecad.yaml beside the file. It needs no secrets.

  tables:
    orders: id bigint primary key, status text
  steps:
    - insert: {orders: {id: 1, status: new}}
    - update: {orders: {id: 1, status: paid}}
      expect: {rule: order-paid, data: {id: 1}}
    - wait: 30m

Exit status: 2 for a mistake in a file or its config, 1 for a test that fails, else 0.`,
		Example: `  ecad test test.yaml
  ecad test -c shop.yaml tests/*.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return usagef("ecad test takes one or more test files")
			}
			return nil
		},
		RunE: func(command *cobra.Command, files []string) error {
			options := ruletest.Options{Schema: schema, Environment: os.LookupEnv}
			if command.Flags().Changed("config") {
				options.Config = a.file
			}
			status := reported(0)
			for _, file := range files {
				worst, err := a.testFile(file, options)
				if err = errors.Join(err, command.Context().Err()); err != nil {
					return err
				}
				status = max(status, worst)
			}
			if status != 0 {
				return status
			}
			return nil
		},
	}
	command.Flags().StringVar(&schema, "schema", "", "a dump `FILE` whose CREATE TABLE statements serve the tests that name no schema")
	return command
}

func (a *app) testFile(file string, options ruletest.Options) (status reported, err error) {
	results, err := ruletest.Run(file, options)
	if mistakes, ok := errors.AsType[config.Errors](err); ok {
		bad := ruletest.Result{File: file}
		for _, mistake := range mistakes {
			fmt.Fprintln(os.Stderr, inlineyaml.Printable(mistake.Error()))
			bad.Failures = append(bad.Failures, ruletest.Failure{At: mistake.At.String(), Message: mistake.Message})
		}
		status = exitUsage
		if a.json {
			results = append(results, bad)
		}
	} else if err != nil {
		return 0, err
	}
	for _, result := range results {
		if !result.Passed {
			status = max(status, exitFailure)
		}
		if !a.json {
			printTestResult(result)
		} else if err := printJSON(result); err != nil {
			return 0, err
		}
	}
	return status, nil
}

func printTestResult(result ruletest.Result) {
	name := result.File
	if result.Test != "" {
		name += ": " + oneLine(result.Test)
	}
	if result.Passed {
		fmt.Printf("ok    %s (%s, %s)\n", name, plural(result.Steps, "step"), plural(result.Matched, "result"))
		return
	}
	fmt.Printf("FAIL  %s\n", name)
	for _, failure := range result.Failures {
		fmt.Printf("%s: %s\n", failure.At, failure.Message)
		for _, line := range failure.Diff {
			fmt.Printf("    %s\n", line)
		}
	}
}
