package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"ecad/internal/config"
)

func (a *app) schemaCommand() *cobra.Command {
	var included bool
	command := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the config, for editors",
		Long: `With it, an editor that uses the YAML language server completes keys, shows their help and marks mistakes.
Save it, and begin the config with this line:

  # yaml-language-server: $schema=ecad.schema.json`,
		Example: `  ecad schema > ecad.schema.json
  ecad schema --included > rules.schema.json`,
		Args: takesNothing,
		RunE: func(*cobra.Command, []string) error {
			schema, err := config.JSONSchema(included)
			if err == nil {
				_, err = fmt.Printf("%s\n", schema)
			}
			return err
		},
	}
	command.Flags().BoolVar(&included, "included", false, "describe a file that the config includes")
	return command
}
