package replica

import "context"

// logJobsSetAside logs the jobs that are set aside as the term begins, and then each further one once that is stored.
// It follows the snapshots, so that a slow log cannot hold up the loop.
func (l *leader) logJobsSetAside(ctx context.Context, from *snapshot) {
	report := func(job, detail string) { l.log.Error("a job is set aside", "job", job, "detail", detail) }
	for j := range from.state.Jobs("") {
		if j.Idle() {
			report(j.Key.Name, j.DescribeSetAside())
		}
	}
	for {
		_, seen := from.state.EventRange()
		select {
		case <-ctx.Done():
			return
		case <-from.replaced:
		}
		from = l.committed.Load()
		for e := range from.state.Events(seen) {
			if e.Type == "job.set_aside" {
				report(e.Job, e.Message)
			}
		}
	}
}
