package replica

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/berth-scheduler/berth/api/backend"
)

func TestASignOutHoldsOnEveryReplicaAfterRestartsAndWithoutEtcd(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(2)
	session := func(i int) backend.Session {
		return backend.Session{ID: fmt.Sprint("s", i), Until: time.Now().Add(time.Hour).Truncate(time.Hour).Unix()}
	}
	sessions := []backend.Session{session(0), session(1), session(2), session(3)}
	var together errgroup.Group
	for i, s := range sessions {
		together.Go(func() error { return c.nodes[i%2].SignOut(t.Context(), "alice", s) })
	}
	c.check(together.Wait())
	expect := func(n *node) {
		t.Helper()
		ended, err := n.SignOuts(t.Context(), "alice")
		others, otherErr := n.SignOuts(t.Context(), "bob")
		c.check(errors.Join(err, otherErr))
		for _, s := range sessions {
			if !ended.Has(s) || others.Has(s) || ended.Has(session(9)) {
				t.Errorf("%s knows of %+v and %+v", n.config.ID, ended, others)
			}
		}
	}
	for _, n := range c.nodes {
		expect(n)
		n.terminate()
	}
	restarted := c.startNode("r1")
	c.await("it has read every sign-out", func() bool { _, whole := restarted.signOuts.known(""); return whole })
	restarted.toEtcd.Cut()
	expect(restarted)
}
