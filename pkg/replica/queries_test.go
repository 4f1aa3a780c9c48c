package replica

import (
	"context"
	"testing"

	"github.com/berth-scheduler/berth/pkg/scheduler"
)

func TestWaitingPreviewsHoldUpNeitherWritesNorExplanationsAndGoWithTheirCallers(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(1)
	leader, _ := c.settle(c.nodes...)
	var taken int64
	for leader.queries.previews.TryAcquire(1) {
		taken++
	}
	preview := scheduler.Query{Put: c.putCommand(service("web", 1)).Put.Spec}
	ctx, leave := context.WithCancel(t.Context())
	left := make(chan error)
	go func() { _, err := leader.Ask(ctx, preview); left <- err }()

	c.submit(leader, c.putCommand(service("other", 0)))
	_, err := leader.Ask(t.Context(), scheduler.Query{Overview: true})
	c.check(err)
	if leave(); <-left == nil {
		t.Error("a preview was answered without room in its lane")
	}
	leader.queries.previews.Release(taken)
	if !leader.queries.previews.TryAcquire(taken) {
		t.Error("a preview ran for a caller who had gone")
	}
}
