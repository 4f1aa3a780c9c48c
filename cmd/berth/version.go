package main

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli"
	"github.com/berth-scheduler/berth/store"
)

// release is set by a release's build, with -ldflags "-X main.release=VERSION".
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

func versionCommand(app *cli.App) *cobra.Command {
	app.Root.Version = version()
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "berth version",
		Args:    cli.Operands,
		RunE: func(*cobra.Command, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			facts := map[string]any{"version": version(), "store_format": store.Format, "go": runtime.Version(), "platform": platform}
			return app.Emit(facts, func() {
				app.Out.Linef("berth %s (store format %d, %s, %s)", version(), store.Format, runtime.Version(), platform)
			})
		},
	}
}
