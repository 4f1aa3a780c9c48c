package cli

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

func (a *App) pauseCommand() *cobra.Command {
	return a.brakeCommand(&cobra.Command{
		Use:     "pause",
		Short:   "Hold all launches and kills; running tasks carry on",
		Example: "berth pause --reason 'switch upgrade'",
	}, (*client.Client).Pause, "Paused: nothing is launched or killed until `"+Typed("resume")+"`.")
}

func (a *App) resumeCommand() *cobra.Command {
	return a.brakeCommand(&cobra.Command{
		Use:     "resume",
		Short:   "Carry on after a pause, a restore or the loss of many agents",
		Long:    "Carry on after a pause, a restore or the loss of many agents. `berth status` lists what that would launch and kill.",
		Example: "berth resume",
	}, (*client.Client).Resume, "Resumed.")
}

func (a *App) brakeCommand(command *cobra.Command, send func(*client.Client, context.Context, v1.Note) (v1.Result, error), changed string) *cobra.Command {
	var note v1.Note
	reasonFlag(command, &note)
	return a.client(command, func(ctx context.Context, s *session, _ []string) error {
		result, err := send(s.api, ctx, note)
		if err != nil {
			return err
		}
		s.showOutcome(result.Changed, result.Note, func() { s.say.Linef("%s", changed) })
		return s.emitJSON(result)
	})
}

func (a *App) replicaCommand() *cobra.Command {
	const example = "berth replica forget 10.0.0.3:7070"
	return group("replica", "Act on the list of replicas", example, a.client(&cobra.Command{
		Use:     "forget ID",
		Short:   "Stop listing a replica that is down, and is not to return",
		Example: example,
	}, func(ctx context.Context, s *session, args []string) error {
		result, err := s.api.ForgetReplica(ctx, args[0])
		if err != nil {
			return err
		}
		return s.Emit(result, func() { s.Out.Linef("%s is forgotten", screen.Strong.On(args[0])) })
	}))
}

func (a *App) leaderCommand() *cobra.Command {
	const example = "berth leader resign"
	return group("leader", "Act on the leading replica", example, a.client(&cobra.Command{
		Use:     "resign",
		Short:   "Have the leader hand over to a standby; no task is touched",
		Example: example,
	}, func(ctx context.Context, s *session, _ []string) error {
		var handover v1.Handover
		began := time.Now()
		err := s.During("waiting for another replica to lead", func() (err error) {
			handover, err = s.api.Resign(ctx)
			return err
		})
		if err != nil {
			return err
		}
		return s.Emit(handover, func() {
			if handover.Leader == "" {
				s.Out.Linef("%s has resigned, and no other replica leads now", handover.Previous)
				return
			}
			s.Out.Linef("%s has handed over to %s, in %v", handover.Previous, screen.Strong.On(handover.Leader), time.Since(began).Round(time.Millisecond))
		})
	}))
}

func (a *App) eventsCommand() *cobra.Command {
	query := v1.EventQuery{Tail: 50}
	var follow, all bool
	command := a.client(&cobra.Command{
		Use:     "events",
		Short:   "Show what has happened, with who did it and why",
		Long:    "Show what has happened, with who did it and why. With --follow, --json prints one event a line.",
		Example: "berth events -f\nberth events --job web --all\nberth events --type rack\nberth events --rack r2",
	}, func(ctx context.Context, s *session, _ []string) error {
		if all {
			query.Tail = 0
		}
		if follow {
			return endOfFollowing(ctx, true, s.api.FollowEvents(ctx, query, s.showEvent))
		}
		events, err := client.All(ctx, s.api.Events, query)
		if err != nil {
			return err
		}
		return s.Emit(v1.List[v1.Event]{Items: events}, func() {
			if len(events) == 0 {
				s.Err.Linef("No events.")
				return
			}
			table := s.Out.Table("TIME", "TYPE", "WHAT")
			for _, event := range events {
				table.Row(event.At.Local().Format(time.DateTime), event.Type, describeEvent(event))
			}
			table.Print()
		})
	})
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new events")
	NumberFlag(command, &query.Tail, "tail", 1, math.MaxInt32, "start with the last so many")
	command.Flags().BoolVar(&all, "all", false, "start with all that are kept")
	command.Flags().StringVar(&query.Type, "type", "", "only this `TYPE`, such as rack.decommission, or its first part")
	a.nameFlag(command, &query.Job, "JOB", "only the events of this")
	a.nameFlag(command, &query.Host, "HOST", "only the events of this")
	a.nameFlag(command, &query.Rack, "RACK", "only the events in this")
	command.MarkFlagsMutuallyExclusive("tail", "all")
	return command
}

func (s *session) showEvent(event v1.Event) error {
	if s.JSON {
		return s.Out.JSON(event, "")
	}
	s.Out.Linef("%s  %-20s  %s", event.At.Local().Format(time.DateTime), event.Type, describeEvent(event))
	return nil
}

func describeEvent(event v1.Event) string {
	if event.Job != "" {
		event.Message = event.Job + ": " + event.Message
	}
	if event.TakeoverMillis > 0 {
		event.Message += fmt.Sprintf(", after %d ms without a leader", event.TakeoverMillis)
	}
	if why := wording.Join(": ", wording.Labelled("by ", event.Actor), event.Reason); why != "" {
		return event.Message + " (" + why + ")"
	}
	return event.Message
}
