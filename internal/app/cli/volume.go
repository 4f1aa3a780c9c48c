package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

func (a *App) volumeCommand() *cobra.Command {
	command := group("volume", "List persistent volumes, and destroy them", "berth volume list db", a.volumeListCommand(), a.volumeDestroyCommand())
	command.Long = "List persistent volumes, and destroy them. Scaling down, stopping or deleting a job keeps its volumes."
	return command
}

func (a *App) volumeListCommand() *cobra.Command {
	var query v1.VolumeQuery
	var page paging
	command := a.client(&cobra.Command{
		Use: "list [JOB]", Aliases: []string{"ls"},
		Short:   "List persistent volumes, also those of deleted jobs",
		Example: "berth volume list db\nberth volume list --state idle\nberth volume list --host agent-3 --json",
	}, func(ctx context.Context, s *session, args []string) error {
		if err := takeJob(&query.Job, args); err != nil {
			return err
		}
		return listing[v1.Volume]{
			fetch: func(ctx context.Context, page v1.Page) (v1.List[v1.Volume], error) {
				query.Page = page
				return s.api.Volumes(ctx, query)
			},
			headings: volumeHeadings, row: volumeRow, none: "No volumes.",
		}.show(ctx, s, page)
	})
	page.addFlags(command)
	a.nameFlag(command, &query.Job, "JOB", "only the volumes of this")
	a.nameFlag(command, &query.Host, "HOST", "only the volumes on this")
	a.nameFlag(command, &query.Rack, "RACK", "only the volumes in this")
	searchFlag(command, &query.Search)
	choiceFlag(command, &query.State, "state", "only this state", wording.VolumeStateNames())
	return command
}

var volumeHeadings = []string{"VOLUME", "STATE", "HOST", "SIZE", "NOTE"}

func volumeRow(v v1.Volume) []any {
	return []any{v.ID, Toned(v.State), v.Host, wording.VolumeSize(v), v.Detail}
}

func showVolumes(out *screen.Screen, volumes []v1.Volume) {
	table := out.Table(volumeHeadings...)
	for _, volume := range volumes {
		table.Row(volumeRow(volume)...)
	}
	table.Print()
}

// showSomeVolumes prints the first few volumes and, if there are more, the filter of `volume list` that gives all.
func (s *session) showSomeVolumes(ctx context.Context, query v1.VolumeQuery, filter string) error {
	query.Limit = shownRows
	list, err := s.api.Volumes(ctx, query)
	if client.HasStatus(err, http.StatusNotFound) {
		return nil // the replica is of an earlier release
	} else if err != nil || len(list.Items) == 0 {
		return err
	}
	s.Out.Linef("")
	if showVolumes(s.Out, list.Items); list.Next != "" {
		s.Out.Linef("and more: %s", Typed("volume list "+filter))
	}
	return nil
}

func (a *App) volumeDestroyCommand() *cobra.Command {
	var request v1.DestroyRequest
	var wait waitOptions
	var yes bool
	command := a.client(&cobra.Command{
		Use:   "destroy VOLUME...",
		Short: "Delete the data of volumes that no task uses",
		Long: "Delete the data of volumes that no task uses, and give back what is reserved with them. This cannot be undone.\n" +
			"A VOLUME is a whole ID, as `berth volume list` shows it. At a terminal, the command asks first.",
		Example: "berth volume destroy db.2.5f2c91d0.data --wait",
	}, func(ctx context.Context, s *session, ids []string) error {
		if request.Volumes = distinct(ids); !yes && term.IsTerminal(int(os.Stdin.Fd())) {
			if err := s.confirmDestroy(ctx, request.Volumes); err != nil {
				return err
			}
		}
		return s.destroyVolumes(ctx, request, wait)
	})
	reasonFlag(command, &request.Note)
	wait.addFlags(command, "Mesos has deleted them")
	command.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return command
}

func (s *session) confirmDestroy(ctx context.Context, ids []string) error {
	volumes := make([]v1.Volume, len(ids))
	for i, id := range ids {
		var err error
		if volumes[i], err = s.api.Volume(ctx, id); err != nil {
			return err
		}
	}
	showVolumes(s.Err, volumes)
	s.Err.Linef("\nThis deletes the data of %s for good.", wording.Count(len(volumes), "volume"))
	return s.Confirm(ctx)
}

func (s *session) destroyVolumes(ctx context.Context, request v1.DestroyRequest, wait waitOptions) error {
	result, err := s.api.DestroyVolumes(ctx, request)
	if err != nil {
		return err
	}
	s.showOutcome(result.Changed, result.Note, func() {
		for _, volume := range result.Volumes {
			s.say.Linef("%s", describeDestruction(volume))
		}
	})
	if wait.wanted {
		watchers := make([]watcher, len(result.Volumes))
		for i := range watchers {
			watchers[i] = s.watchDestruction(&result.Volumes[i])
		}
		err = s.wait(ctx, wait, watchers...)
	}
	return errors.Join(err, s.emitJSON(result))
}

func describeDestruction(v v1.Volume) string {
	if v.State == v1.VolumeDestroying {
		return v.ID + " is to be destroyed"
	}
	return fmt.Sprintf("%s is %s", v.ID, wording.Words(v.State))
}

// watchDestruction keeps volume up to date. One that is written off fails the wait, since its data may still exist.
func (s *session) watchDestruction(volume *v1.Volume) watcher {
	return func(ctx context.Context) (screen.Step, bool, error) {
		latest, err := s.api.Volume(ctx, volume.ID)
		if err != nil {
			return screen.Step{}, false, err
		}
		*volume = latest
		step := screen.Step{Summary: wording.Join(": ", describeDestruction(latest), latest.Detail)}
		if latest.State != v1.VolumeDestroying && latest.State != v1.VolumeDestroyed {
			return step, false, errors.New(strings.TrimSpace(describe([]screen.Step{step})))
		}
		return step, latest.State == v1.VolumeDestroyed, nil
	}
}
