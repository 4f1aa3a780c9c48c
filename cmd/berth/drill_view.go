package main

import (
	"fmt"
	"time"

	"github.com/berth-scheduler/berth/internal/app/cli/screen"
	"github.com/berth-scheduler/berth/internal/app/drill"
)

// drillView shows drills to people.
type drillView struct {
	*screen.Screen
	headed bool
}

func outcomeText(outcome drill.Outcome) screen.Styled {
	tones := map[drill.Outcome]screen.Tone{drill.Held: screen.Good, drill.Violated: screen.Bad, drill.NotTested: screen.Faint}
	return tones[outcome].On(string(outcome))
}

func (v *drillView) result(r drill.Result) {
	v.Linef("\n%s  %s", screen.Strong.On(r.Name), r.Description)
	for _, moment := range r.Timeline {
		v.Linef("%10s  %s", moment.Offset.String(), moment.What)
	}
	if r.Takeover > 0 {
		v.Linef("Takeover: %s. Leader before: %s, after: %s.", screen.Strong.On(r.Takeover.String()), r.LeaderBefore, r.LeaderAfter)
	}
	if live := r.Live; live != nil {
		v.Linef("Ordered by %s at %s. Running tasks before: %d, after: %d.",
			live.Actor, r.Timeline[0].At.Format(time.RFC3339), live.TasksBefore.Running, live.TasksAfter.Running)
	}
	table := v.Table()
	for _, verdict := range r.Verdicts {
		table.Row(verdict.Promise+" "+verdict.Title, outcomeText(verdict.Outcome), verdict.Detail)
	}
	table.Print()
	if r.Error != "" {
		v.Lines("The drill broke off: " + r.Error)
	}
}

// row prints one line of a table that grows while the drill runs, after its headings if it is the first.
func (v *drillView) row(format string, headings []any, cells ...any) {
	if !v.headed {
		v.headed = true
		v.Linef("%s", screen.Strong.On(fmt.Sprintf(format, headings...)))
	}
	v.Linef("%s", fmt.Sprintf(format, cells...))
}

func (v *drillView) measurement(m drill.Measurement) {
	v.row("%-16v %7v %6v %8v %8v %8v", []any{"FAULT", "STORED", "TIMES", "LEAST", "MEDIAN", "MOST"},
		m.Name, m.Stored, len(m.Times), m.Least, m.Median, m.Most)
}

func (v *drillView) sample(r drill.Result, s drill.Sample) {
	if r.Failed() {
		v.result(r)
		return
	}
	mib := func(size float64) string { return fmt.Sprintf("%.1f MiB", size) }
	v.row("%6v %9v %6v %10v %10v %11v %10v %10v", []any{"FAULTS", "TAKEOVER", "TERMS", "RESIDENT", "HEAP", "GOROUTINES", "ETCD KEYS", "ETCD SIZE"},
		s.Faults, r.Takeover, s.Terms, mib(s.ResidentMiB), mib(s.HeapMiB), s.Goroutines, s.EtcdKeys, mib(s.EtcdMiB))
}

func (v *drillView) target(t drill.Target, chosen drill.Drill) {
	v.Linef("%s", screen.Strong.On(t.String()))
	v.Linef("%s leads, and %d tasks run. A standby is caught up, and %d of etcd's %d members are healthy.",
		t.Status.Leader, t.Status.Tasks.Running, t.Status.Etcd.Healthy, t.Status.Etcd.Members)
	if chosen.Name == "leader-crash" {
		v.Linef("The process of %s will exit at once. It stays down unless its supervisor starts it again.", t.Status.Leader)
	} else {
		v.Linef("%s will hand over to a standby.", t.Status.Leader)
	}
}

func (v *drillView) summary(report *drill.Report) {
	if len(report.Drills) == 0 {
		return
	}
	v.Linef("")
	if len(report.Drills) > 1 && len(report.Samples) == 0 {
		v.overview(report.Drills)
	}
	outcomes := map[drill.Outcome]int{}
	for _, r := range report.Drills {
		for _, verdict := range r.Verdicts {
			outcomes[verdict.Outcome]++
		}
	}
	word := screen.Good.On("Passed")
	if !report.Passed {
		word = screen.Bad.On("Failed")
	}
	v.Linef("%s in %.1f s. Verdicts: %d held, %d violated, %d not tested.", word, report.Ended.Sub(report.Began).Seconds(),
		outcomes[drill.Held], outcomes[drill.Violated], outcomes[drill.NotTested])
}

func (v *drillView) overview(results []drill.Result) {
	headings := []string{"DRILL", "TAKEOVER"}
	for _, verdict := range results[0].Verdicts {
		headings = append(headings, verdict.Promise)
	}
	table := v.Table(headings...)
	for _, r := range results {
		cells := []any{r.Name, r.Takeover}
		for _, verdict := range r.Verdicts {
			if verdict.Outcome == drill.NotTested {
				cells = append(cells, screen.Faint.On("-"))
			} else {
				cells = append(cells, outcomeText(verdict.Outcome))
			}
		}
		table.Row(cells...)
	}
	table.Print()
}
