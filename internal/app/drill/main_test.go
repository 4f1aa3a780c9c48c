package drill

import (
	"context"
	"fmt"
	"os"
	ossignal "os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-scheduler/berth/internal/app/server"
)

// TestMain lets the test binary stand in for `berth server`.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != "server" {
		// A replica that the race detector faults must end its drill, and none should linger on exit.
		os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err := serve(os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func serve(args []string) error {
	ctx, stop := ossignal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	settings := &server.Settings{}
	if err := settings.Flags().Parse(args); err != nil {
		return err
	}
	return server.Run(ctx, settings, "test")
}

// startRig returns a cluster without a tap or a workload.
func startRig(t *testing.T, config Config) *rig {
	t.Helper()
	r, err := newRig(t.Context(), config, standardAgents(), nil)
	must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			logEnds(t, r.logs())
		}
		must(t, r.close())
	})
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logEnds(t *testing.T, logs map[string]string) {
	for replica, log := range logs {
		t.Logf("%s:\n%s", replica, log)
	}
}

// expectHeld fails the test unless the drill passed, and tested at least the given promises.
func expectHeld(t *testing.T, r Result, promises string) {
	t.Helper()
	t.Logf("%s: takeover %v, from %s to %s; %s", r.Name, r.Takeover, r.LeaderBefore, r.LeaderAfter, r.Verdicts[9].Detail)
	for _, v := range r.Verdicts {
		if v.Outcome == Violated || v.Outcome != Held && slices.Contains(strings.Fields(promises), v.Promise) {
			t.Errorf("%s: %s is %s: %s %q", r.Name, v.Promise, v.Outcome, v.Detail, v.Violations)
		}
	}
	if r.Failed() {
		t.Errorf("%s failed: %s\n%v", r.Name, r.Error, r.Timeline)
		logEnds(t, r.Logs)
	}
}
