package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// statusRows bounds each list, so that the status stays on one screen.
const statusRows = 5

func (a *App) statusCommand() *cobra.Command {
	var all bool
	command := a.client(&cobra.Command{
		Use:     "status",
		Short:   "Show the cluster on one screen",
		Long:    "Show the cluster on one screen. The exit status is 1 while there is no leader, no etcd quorum or no Mesos.",
		Example: "berth status",
	}, func(ctx context.Context, s *session, _ []string) error {
		status, err := s.api.Status(ctx)
		if err != nil {
			return err
		}
		view := statusView{Status: status, out: s.Out, all: all}
		return errors.Join(s.Emit(status, view.show), outage(status))
	})
	command.Flags().BoolVar(&all, "all", false, "do not shorten the lists")
	return command
}

func outage(status v1.Status) error {
	switch {
	case !status.Etcd.Quorum:
		return errors.New("etcd has no quorum, so nothing is scheduled; running tasks are untouched")
	case status.Leader == "":
		return errors.New("there is no leader, so nothing is scheduled; running tasks are untouched")
	case !status.Mesos.Connected:
		return errors.New("the leader is not connected to Mesos, so nothing is scheduled; running tasks are untouched")
	}
	return nil
}

type statusView struct {
	v1.Status
	out *screen.Screen
	all bool
}

func (v statusView) show() {
	fields := v.out.Table()
	fields.Field("Mesos", v.mesos())
	fields.Field("etcd", v.etcd())
	if b := v.Brake; b != nil {
		fields.Field("Brake", screen.Bad.On(b.Cause+wording.Labelled(" by ", b.Actor)+wording.Labelled(" since ", moment(b.Since))+wording.Labelled(": ", b.Reason)))
	}
	fields.Field("Racks", tallyMachines(v.Racks))
	fields.Field("Agents", tallyMachines(v.Agents))
	fields.Field("In use", fmt.Sprintf("%s cpus, %s mem", cpuUse(v.Used, v.Total), memUse(v.Used, v.Total)))
	fields.Field("Jobs", wording.Tally(wording.JobStates(v.Jobs)))
	fields.Field("Tasks", tallyTasks(v.Tasks))
	fields.Print()
	v.out.Linef("")
	v.showReplicas()

	v.showAttention()
	if v.Brake != nil {
		held := describeHeld(v.Brake.OnResume)
		v.section(fmt.Sprintf("`%s` would", Typed("resume")), screen.Plain, held, len(held))
	}
	v.section("Tasks that the store lacks", screen.Notice, pluck(v.Strays, func(s v1.Stray) string { return s.Task }), v.StraysTotal)
	v.section("Damaged records", screen.Bad, pluck(v.Damaged, func(d v1.Damaged) string { return d.Key + ": " + d.Cause }), v.DamagedTotal)
}

func (v statusView) showAttention() {
	if v.AttentionTotal+len(v.Problems) == 0 {
		v.out.Linef("\n%s", screen.Good.On("Nothing needs attention."))
		return
	}
	shown := v.Attention
	if !v.all {
		shown = shown[:min(len(shown), statusRows)]
	}
	v.out.Linef("\n%s", screen.Strong.On("Needs attention:"))
	table := v.out.Table()
	for _, item := range shown {
		tone := screen.Notice
		if item.Severity == v1.Critical {
			tone = screen.Bad
		}
		table.Row(" *", tone.On(wording.Join(": ", wording.Join(" ", item.Job, item.Host, wording.Labelled("rack ", item.Rack)), item.Detail)))
		table.Row(" ", wording.Labelled("Next: ", strings.ReplaceAll(item.Next, "`berth ", "`"+Typed(""))))
	}
	table.Print()
	v.showRest(v.AttentionTotal - len(shown))
}

func (v statusView) mesos() screen.Styled {
	if !v.Mesos.Connected {
		return screen.Bad.On("not connected")
	}
	text := fmt.Sprintf("connected to %s as %s", v.Mesos.Master, v.Mesos.FrameworkName)
	if v.Mesos.Reconciling > 0 {
		text += "; reconciling " + wording.Count(v.Mesos.Reconciling, "job")
	}
	return screen.Plain.On(text)
}

func (v statusView) etcd() screen.Styled {
	text := fmt.Sprintf("%d/%d members healthy", v.Etcd.Healthy, v.Etcd.Members)
	text += wording.Labelled(", ", wording.StoreUse(v.Etcd))
	switch {
	case !v.Etcd.Quorum:
		return screen.Bad.On("no quorum: " + text)
	case v.Etcd.Healthy < v.Etcd.Members:
		return screen.Notice.On(text)
	}
	return screen.Plain.On(text)
}

func (v statusView) showReplicas() {
	table := v.out.Table("REPLICA", "ROLE", "URL", "PID", "VERSION")
	for _, replica := range v.Replicas {
		role := screen.Plain.On("standby")
		if replica.Leader {
			role = screen.Good.On("leader")
		} else if replica.Down {
			role = screen.Bad.On("down")
		} else if !replica.CaughtUp {
			role = screen.Notice.On("not caught up")
		}
		table.Row(replica.ID, role, replica.URL, replica.PID, replica.Version)
	}
	table.Print()
}

// section prints some lines out of a total, under a title, unless there are none.
func (v statusView) section(title string, tone screen.Tone, lines []string, total int) {
	if len(lines) == 0 {
		return
	}
	if !v.all {
		lines = lines[:min(len(lines), statusRows)]
	}
	v.out.Linef("\n%s", screen.Strong.On(title+":"))
	table := v.out.Table()
	for _, line := range lines {
		table.Row(" *", tone.On(line))
	}
	table.Print()
	v.showRest(total - len(lines))
}

func (v statusView) showRest(rest int) {
	if rest > 0 && v.all {
		v.out.Linef("    and %d more", rest)
	} else if rest > 0 {
		v.out.Linef("    and %d more; add --all", rest)
	}
}

func describeHeld(held []v1.Held) (lines []string) {
	for _, h := range held {
		lines = append(lines, wording.Doubts(h)...)
	}
	for _, h := range held {
		for _, task := range h.Kill {
			lines = append(lines, "kill "+task)
		}
	}
	for _, h := range held {
		if h.Launch > 0 {
			lines = append(lines, fmt.Sprintf("launch %s of %s", wording.Count(h.Launch, "task"), h.Job))
		}
	}
	if lines == nil {
		return []string{"launch and kill nothing at once"}
	}
	return lines
}
