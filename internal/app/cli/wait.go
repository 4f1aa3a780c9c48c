package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/pkg/client"
)

const (
	firstPoll = 20 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
)

// waitOptions says whether and how long a command waits for what it started.
type waitOptions struct {
	wanted  bool
	timeout time.Duration
}

func (w *waitOptions) addFlags(command *cobra.Command, until string) {
	command.Flags().BoolVar(&w.wanted, "wait", false, "wait until "+until)
	command.Flags().Var((*duration)(&w.timeout), "timeout", "with --wait, give up waiting after this `DURATION`")
	command.PreRunE = func(*cobra.Command, []string) error {
		if w.timeout > 0 && !w.wanted {
			return Usagef("--timeout needs --wait")
		}
		return nil
	}
}

// A watcher takes one look at something that is waited for. An error ends that wait as a failure.
type watcher func(context.Context) (step screen.Step, done bool, err error)

// wait shows the watchers' progress until each is done or has failed. It outlasts outages.
func (s *session) wait(ctx context.Context, options waitOptions, watchers ...watcher) error {
	if options.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, options.timeout, fmt.Errorf("gave up waiting after %v; the cluster carries on", options.timeout))
		defer cancel()
	}
	w := &waiting{session: s, progress: s.say.Progress(), watchers: watchers}
	defer w.progress.Clear()
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		if w.look(ctx); len(w.watchers) == 0 && ctx.Err() == nil {
			return errors.Join(w.failures...)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(append(w.failures, fmt.Errorf("%w%s", context.Cause(ctx), describe(w.steps)))...)
		}
	}
}

type waiting struct {
	*session
	progress *screen.Progress
	watchers []watcher     // those that are not over
	steps    []screen.Step // what they last saw
	failures []error
}

func (w *waiting) look(ctx context.Context) {
	var left []watcher
	var steps []screen.Step
	for _, watch := range w.watchers {
		step, done, err := watch(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, client.ErrUnavailable):
			left, steps = append(left, watch), append(steps, screen.Step{Summary: "still trying: " + err.Error()})
		case err != nil:
			w.failures = append(w.failures, err)
		case done:
			w.progress.Clear()
			w.say.Linef("%s", screen.Good.On(step.Summary))
		default:
			left, steps = append(left, watch), append(steps, step)
		}
	}
	w.watchers, w.steps = left, steps
	w.progress.Show(steps...)
}

// describe gives steps as further lines of an error.
func describe(steps []screen.Step) string {
	var text strings.Builder
	for _, step := range steps {
		text.WriteString("\n" + screen.Clean(step.Summary))
		for _, detail := range step.Details {
			text.WriteString("\n  " + screen.Clean(detail))
		}
	}
	return text.String()
}

// During says what is going on, if do takes long enough for anybody to wonder.
func (a *App) During(what string, do func() error) error {
	done := make(chan error)
	go func() { done <- do() }()
	progress, tick := a.Err.Progress(), time.NewTicker(time.Second)
	defer progress.Clear()
	defer tick.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-tick.C:
			progress.Show(screen.Step{Summary: what})
		}
	}
}
