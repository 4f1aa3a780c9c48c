package state

import "fmt"

// Check verifies that the tallies and the index by agent equal what the task records give. It is for tests.
func (s *Reader) Check() error {
	want := New()
	for task := range s.TasksFrom(TaskID{}) {
		task.putInto(want)
	}
	for _, from := range []*Reader{s, &want.Reader} {
		for _, tally := range append(from.counts.Items(), from.hotCounts[:]...) {
			if have, want := s.StageCounts(tally.key), want.StageCounts(tally.key); have != want {
				return fmt.Errorf("the tally of %v is %+v, and its tasks give %+v", tally.key, have, want)
			}
		}
		for _, agent := range append(from.usage.Keys(), from.hotUsage.agent) {
			if have, want := s.Usage(agent), want.Usage(agent); have != want {
				return fmt.Errorf("agent %s is said to hold %+v, and its tasks give %+v", agent, have, want)
			}
		}
	}
	if s.total != want.total || s.onAgent.Len() != want.onAgent.Len() {
		return fmt.Errorf("the total is %+v with %d placed, and the tasks give %+v", s.total, s.onAgent.Len(), want.total)
	}
	return nil
}
