// Berth is a highly available scheduler for Apache Mesos. This one program is its server, its client and its dev cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/berth-scheduler/berth/internal/app/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(newApp().Run(ctx, os.Args[1:]))
}

func newApp() *cli.App {
	app := cli.New()
	app.Add(cli.RunGroup, devCommand(app), serverCommand(app), localCommand(app), benchCommand(app), versionCommand(app))
	app.Add(cli.ClusterGroup, restoreCommand(app), dashboardCommand(app), drillCommand(app))
	return app
}
