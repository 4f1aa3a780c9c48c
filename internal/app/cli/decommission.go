package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/placement"
)

type decommission struct {
	kind         machineKind
	options      v1.MachineOptions
	deadline     time.Duration
	wait         waitOptions
	ignoreOthers bool
}

func (a *App) decommissionCommand(kind machineKind) *cobra.Command {
	d := &decommission{kind: kind}
	example := fmt.Sprintf("berth %s decommission %s", kind.noun, kind.sample)
	command := a.client(&cobra.Command{
		Use:   "decommission " + kind.operand + "...",
		Short: fmt.Sprintf("Move all tasks off %ss, without an outage", kind.noun),
		Long: fmt.Sprintf("Move all tasks off %ss. A service's replacement runs before its old task is killed, and batch tasks may finish.\n", kind.noun) +
			"System jobs stop last. Instances with persistent volumes hold the drain up, unless --volumes says otherwise.\n" +
			"With --wait, the exit status is 0 only when no task of any framework is left.",
		Example: example + " --dry-run\n" + example + " --reason 'new disks' --deadline 30m --wait\n" + example + " --volumes stop --wait",
	}, d.run)
	flags := command.Flags()
	d.wait.addFlags(command, "no task is left")
	reasonFlag(command, &d.options.Note)
	flags.BoolVar(&d.options.DryRun, "dry-run", false, "show where the tasks would go and what would not fit, and change nothing")
	flags.Var((*duration)(&d.deadline), "deadline", "allow the drain this `DURATION`")
	choiceFlag(command, &d.options.OnDeadline, "on-deadline", "what to do with the tasks left at the deadline (by default, fail)", "fail kill")
	choiceFlag(command, &d.options.Volumes, "volumes", "hold the drain for instances with persistent volumes (the default), stop them in place, or start them empty elsewhere", "wait stop abandon")
	flags.BoolVar(&d.ignoreOthers, "ignore-other-frameworks", false, "with --wait, do not wait for other frameworks' tasks")
	flags.BoolVar(&d.options.ForgetWhenGone, "forget-when-gone", false, "forget it once it is empty and Mesos no longer has it")
	command.MarkFlagsMutuallyExclusive("wait", "dry-run")
	command.Args = cobra.MatchAll(Operands, d.checkFlags)
	return command
}

func (d *decommission) checkFlags(*cobra.Command, []string) error {
	switch {
	case d.options.OnDeadline == v1.KillAtDeadline && d.deadline == 0:
		return errors.New("--on-deadline kill needs --deadline")
	case d.ignoreOthers && !d.wait.wanted:
		return errors.New("--ignore-other-frameworks needs --wait")
	}
	return nil
}

func (d *decommission) run(ctx context.Context, s *session, names []string) error {
	if d.deadline > 0 {
		d.options.Deadline = d.deadline.String()
	} else {
		d.options.OnDeadline = ""
	}
	result, err := s.actOnMachines(ctx, d.kind, v1.Decommission, names, d.options)
	if err != nil {
		return err
	}
	if d.options.DryRun {
		return s.Emit(result, func() { s.showDrainPreview(result.Preview) })
	}
	if d.wait.wanted {
		watchers := make([]watcher, len(machinesOf(result)))
		for i := range watchers {
			watchers[i] = func(ctx context.Context) (screen.Step, bool, error) {
				return d.judge(d.kind.look(ctx, s.api, &result, i))
			}
		}
		err = s.wait(ctx, d.wait, watchers...)
	}
	return errors.Join(err, s.emitJSON(result))
}

// judge says how far one machine's drain has come.
func (d *decommission) judge(m machine, err error) (screen.Step, bool, error) {
	switch {
	case client.HasStatus(err, http.StatusNotFound):
		return screen.Step{Summary: m.name + " is gone, and has been forgotten"}, true, nil
	case err != nil:
		return screen.Step{}, false, err
	case m.drain == nil:
		return screen.Step{}, false, fmt.Errorf("the decommission of %s was cancelled; it is %s", screen.Clean(m.name), m.state)
	}
	drain := m.drain
	step := screen.Step{Summary: m.name + ": " + wording.Drain(drain), Done: drain.Gone(), Total: drain.Gone() + drain.Remaining, Details: drainObstacles(drain)}
	overdue := m.intent != nil && !m.intent.Deadline.IsZero() && time.Now().After(m.intent.Deadline)
	aside := slices.IndexFunc(drain.Blocked, func(b v1.Blocker) bool { return placement.Reason(b.Reason) == placement.SetAside })
	switch {
	case drain.Empty:
		step.Summary = fmt.Sprintf("%s is %s and empty: %s", m.name, m.state, wording.Departures(drain))
	case drain.Remaining+drain.Strays.Count == 0 && drain.Foreign.Counted && d.ignoreOthers:
		step.Summary = wording.Join("; ", fmt.Sprintf("%s is %s, and has no task of Berth's", m.name, m.state), wording.Foreign(drain.Foreign))
	case drain.Failed || overdue && drain.Remaining == 0 && drain.Foreign.Count+drain.Strays.Count > 0:
		return step, false, fmt.Errorf("the deadline has passed, and tasks are left%s\nGive it a new --deadline, with --on-deadline kill for Berth's own tasks; or `%s`",
			describe([]screen.Step{step}), Typed(d.kind.noun+" activate "+wording.ShellWord(screen.Clean(m.name))))
	case aside >= 0:
		return step, false, fmt.Errorf("the decommission of %s stands, and cannot end while %s", screen.Clean(m.name), screen.Clean(drain.Blocked[aside].Detail))
	default:
		if drain.Remaining == 0 && drain.Foreign.Count > 0 {
			step.Details = append(step.Details, "Berth cannot move those; --ignore-other-frameworks does not wait for them")
		}
		return step, false, nil
	}
	return step, true, nil
}

// drainObstacles says what a drain waits for, a line each.
func drainObstacles(drain *v1.Drain) []string {
	const most = 5
	lines := pluck(drain.Blocked[:min(len(drain.Blocked), most)], func(b v1.Blocker) string { return b.Job + ": " + wording.Why(b.Waiting) })
	if len(drain.Blocked) > most {
		lines = append(lines, fmt.Sprintf("and %d more", len(drain.Blocked)-most))
	}
	if strays := wording.Strays(drain.Strays); strays != "" {
		lines = append(lines, strays)
	}
	if foreign := wording.Foreign(drain.Foreign); foreign != "" {
		lines = append(lines, foreign)
	} else if drain.Remaining+drain.Strays.Count == 0 && !drain.Empty {
		lines = append(lines, "Mesos has yet to say whether other frameworks have tasks there")
	}
	return lines
}
