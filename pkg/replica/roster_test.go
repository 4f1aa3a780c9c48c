package replica

import (
	"slices"
	"testing"

	"github.com/berth-scheduler/berth/api/backend"
	"github.com/berth-scheduler/berth/store/etcd"
)

func (c *cluster) awaitDown(via *node, want ...string) {
	c.t.Helper()
	c.await("the status lists the replicas that are down, and their registrations have ended", func() bool {
		var down []string
		for _, r := range via.Status(c.t.Context()).Replicas {
			if r.Down {
				down = append(down, r.ID)
			}
		}
		return slices.Equal(down, want) && len(via.roster.Load().down) == len(want)
	})
}

func TestAReplicaThatIsDownIsListedUntilItIsReplacedOrForgotten(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(3)
	c.settle(c.nodes...)
	alive, killed, stopped := c.nodes[0], c.nodes[1], c.nodes[2]
	c.await("all are on the roster", func() bool {
		resp, err := alive.etcd.Read(t.Context(), etcd.GetPrefix(alive.etcd.Key("roster/")))
		return err == nil && len(etcd.Found(resp, 0)) == 3
	})
	killed.die()
	stopped.terminate()
	c.awaitDown(alive, killed.config.ID, stopped.config.ID)
	if alive.ForgetReplica(t.Context(), alive.config.ID) == nil || alive.ForgetReplica(t.Context(), "unknown") == nil {
		t.Error("a replica that runs, or that there is not, was forgotten")
	}
	c.startNode("newcomer")
	c.awaitDown(alive, stopped.config.ID)
	c.check(alive.ForgetReplica(t.Context(), stopped.config.ID))
	c.awaitDown(alive)
}

func TestAReplicaThatIsStoppedWhileThreeOthersRunLeavesNoGap(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(4)
	leader, standbys := c.settle(c.nodes...)
	standbys[0].terminate()
	c.await("three are listed", func() bool { return len(leader.Status(t.Context()).Replicas) == 3 })
}

func TestAHandoverThatIsSentAgainEndsOneTermAndNamesWhoAsked(t *testing.T) {
	t.Parallel()
	c := newCluster(t).patient().start(2)
	first, standbys := c.settle(c.nodes...)
	for _, via := range []*node{first, first, standbys[0]} {
		previous, _, err := via.Depose(t.Context(), backend.Deposition{ID: "once", Actor: "operator"})
		if c.check(err); previous != first.config.ID || !standbys[0].leads() {
			t.Fatalf("%s was deposed, and the standby leads: %t", previous, standbys[0].leads())
		}
	}
	stored, err := first.Read(t.Context())
	c.check(err)
	var actors []string
	for e := range stored.Events(0) {
		if e.Type == "leader.resign" {
			actors = append(actors, e.Actor)
		}
	}
	if !slices.Equal(actors, []string{"operator"}) {
		t.Errorf("the log names %q", actors)
	}
}
