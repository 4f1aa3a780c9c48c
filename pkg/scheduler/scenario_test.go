package scheduler_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

var rewrite = flag.Bool("rewrite", false, "write what the scenarios do into their files")

// TestScenarios plays each file in testdata. A line that starts with "> " is something to do (see scenario.play),
// the indented lines after it are what followed, and any other line is commentary.
func TestScenarios(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			s := &scenario{t: t}
			for line := range strings.Lines(string(want)) {
				if !strings.HasPrefix(line, "  ") {
					s.out.WriteString(line)
				}
				if action, ok := strings.CutPrefix(strings.TrimSpace(line), "> "); ok {
					s.play(action)
				}
			}
			if got := s.out.String(); *rewrite {
				err = os.WriteFile(file, []byte(got), 0o644)
			} else if got != string(want) {
				err = fmt.Errorf("it went otherwise; if this is right, run with -rewrite:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

type scenario struct {
	*world
	t     *testing.T
	out   strings.Builder
	began time.Time
	seen  uint64 // the last event that was printed
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(&s.out, "  %7s  %s\n", s.now.Sub(s.began).Round(100*time.Millisecond), fmt.Sprintf(format, args...))
}

func label(task *state.Task) string {
	name := task.ID.Job.Name
	if task.Batch() {
		name += fmt.Sprintf(" run %d step %d", task.ID.Run, task.ID.Step)
	}
	return fmt.Sprintf("%s #%d v%d on %s", name, task.ID.Instance, task.Version, task.Host)
}

func (s *scenario) begin(racks []string) {
	s.world = newWorld(s.t, racks...)
	s.began = s.now
	_, s.seen = s.state.EventRange()
	events := func() {
		for e := range s.state.Events(s.seen) {
			if s.seen = e.Seq; e.Actor != "operator" || e.Job == "" {
				s.say("%s: %s", e.Type, e.Message)
			}
		}
	}
	s.always = events
	s.drop = func(call protocol.Call) bool {
		switch events(); call := call.(type) {
		case protocol.Launch:
			for _, assigned := range call.Tasks {
				s.say("launch %s", label(assigned.Task))
			}
		case protocol.Kill:
			id, _ := state.ParseTaskID(call.Task)
			s.say("kill %s (%s)", label(s.state.Task(id)), s.state.Task(id).Cause)
		}
		return false
	}
}

func (s *scenario) play(action string) {
	verb, rest, _ := strings.Cut(action, " ")
	words := strings.Fields(rest)
	duration, _ := time.ParseDuration(rest)
	switch verb {
	case "racks": // one host for each word
		s.begin(words)
	case "run":
		s.command(scheduler.Command{Put: &scheduler.PutJob{Spec: s.spec(rest)}})
	case "job": // a verb, a job and, for a retry, perhaps a run
		run, _ := strconv.Atoi(words[len(words)-1])
		s.command(scheduler.Command{Job: &scheduler.JobAction{Verb: scheduler.JobVerb(words[0]), Name: words[1], Run: int32(run)}})
	case "rack":
		s.command(machines(scheduler.MachineVerb(words[0]), rack(words[1])))
	case "behave": // a command, and the one that it behaves like from now on
		s.behave[words[0]] = words[1]
	case "exit": // a job, and 0 or 1
		s.exitAll(words[0], map[string]protocol.Phase{"0": protocol.Finished, "1": protocol.Failed}[words[1]])
		s.pass(0)
	case "wait":
		s.pass(duration)
	case "outage":
		s.outage(duration)
	case "failover":
		s.failover()
	case "why":
		s.reasons(s.ask(scheduler.Query{Waiting: words}).Waiting[rest])
	case "preview-run":
		preview := s.ask(scheduler.Query{Put: s.spec(rest)}).Put
		s.say("would start %d and stop %d", preview.Start, preview.Stop)
		s.reasons(preview.Unfit)
	case "preview-drain":
		for _, move := range s.ask(scheduler.Query{Drain: []state.Target{rack(rest)}}).Drain {
			if move.Why != nil {
				s.say("%s would stay on %s: %s", move.Job, move.FromHost, move.Why.Detail)
			} else if move.Finishes {
				s.say("%s would finish on %s", move.Job, move.FromHost)
			} else {
				s.say("%s would move from %s to %s", move.Job, move.FromHost, move.ToHost)
			}
		}
	default:
		s.t.Fatalf("a scenario cannot %q", verb)
	}
}

func (s *scenario) command(cmd scheduler.Command) {
	if reply := s.try(cmd); reply.Refusal != nil {
		s.say("refused: %s", reply.Refusal)
	} else if reply.Outcome.Note != "" {
		s.say("note: %s", reply.Outcome.Note)
	}
}

func (s *scenario) reasons(reasons []placement.Waiting) {
	for _, why := range reasons {
		s.say("%s: %s", why.Reason, why.Detail)
	}
}
