package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by `make dist`.
var release string

func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

type versionResult struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Print the version", Example: "  ecad version --json", Args: takesNothing,
		RunE: func(*cobra.Command, []string) error {
			result := versionResult{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return tell(a, result, "ecad %s (%s, %s)", result.Version, result.Go, result.Platform)
		},
	}
}
