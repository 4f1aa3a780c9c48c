package drill

import (
	"errors"
	"testing"
)

func TestThePoisonVerdictCatchesDoctoredEvidence(t *testing.T) {
	task := taskID("sick", 0, 0, 1)
	for _, c := range []struct {
		name, violated string
		doctor         func(*evidence, *victim)
	}{
		{"all is sound", "", func(*evidence, *victim) {}},
		{"the poison deposed the leader", "P9", func(e *evidence, _ *victim) { e.poisoning.deposed = 20 }},
		{"other jobs stood still", "P9", func(e *evidence, _ *victim) { e.poisoning.othersRan = false }},
		{"the status gave no cause", "P9", func(_ *evidence, v *victim) { v.shown, v.shownNext = "set aside", "set aside" }},
		{"the next leader forgot", "P9", func(_ *evidence, v *victim) { v.shownNext = "" }},
		{"the next leader planned it again", "P9", func(_ *evidence, v *victim) { v.timesSetAside++ }},
		{"a task was replaced", "P9", func(_ *evidence, v *victim) { v.after = []string{taskID("sick", 0, 0, 2)} }},
		{"a kill was sent", "P9", func(e *evidence, _ *victim) { e.send(kill, task) }},
		{"a task was launched", "P9", func(e *evidence, _ *victim) { e.send(launch, taskID("sick", 0, 1, 1)) }},
		{"the remedy killed a task", "", func(e *evidence, _ *victim) { e.poisoning.remedied = 29; e.send(kill, task) }},
		{"the remedy failed", "P9", func(_ *evidence, v *victim) { v.remedyFailure = errors.New("it still runs") }},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := &victim{
				job: "sick", cause: "a panic", remedy: deleted, before: []string{task}, after: []string{task},
				shown: "set aside for a panic", shownNext: "set aside for a panic", timesSetAside: 1,
			}
			e := soundEvidence()
			e.poisoning = &poisoning{victims: []*victim{v}, began: 12, deposed: 19, remedied: 35, othersRan: true}
			c.doctor(e, v)
			if verdicts := judge(e); violated(verdicts) != c.violated {
				t.Errorf("violated are %q, want %q: %+v", violated(verdicts), c.violated, verdicts)
			}
		})
	}
}
