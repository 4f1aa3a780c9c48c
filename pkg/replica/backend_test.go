package replica

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/scheduler"
)

func TestEveryReplicaReadsWhatAnyHasAcknowledged(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(3)
	for i := range 30 {
		name := fmt.Sprint("job", i)
		if outcome, after := c.submit(c.nodes[i%3], c.putCommand(service(name, 0))); !outcome.Created || after.Job(name) == nil {
			t.Fatalf("the answer for %s does not hold it: %+v", name, outcome)
		}
		for _, n := range c.nodes {
			s, err := n.Read(t.Context())
			if c.check(err); s.Job(name) == nil {
				t.Fatalf("%s does not list %s", n.config.ID, name)
			}
		}
	}
}

func TestAStandbyPassesOnTheLeadersRefusalsAndAnswers(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(2)
	_, standbys := c.settle(c.nodes...)
	_, _, err := standbys[0].Submit(t.Context(), &scheduler.Command{Job: &scheduler.JobAction{Name: "absent", Verb: scheduler.Stop}})
	if refusal, ok := errors.AsType[*scheduler.Refusal](err); !ok || refusal.Kind != scheduler.NotFound {
		t.Fatalf("got %v", err)
	}
	c.submit(standbys[0], c.putCommand("{name: huge, command: x, resources: {cpus: 1000, mem: 32}}"))
	c.await("the leader says why the job waits", func() bool {
		answer, err := standbys[0].Ask(t.Context(), scheduler.Query{Waiting: []string{"huge"}})
		return err == nil && len(answer.Waiting["huge"]) > 0
	})
}

func TestTheStatusShowsAStandbyThatFallsBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(3)
	_, standbys := c.settle(c.nodes...)
	asked, lagging := standbys[0], standbys[1]
	lagging.toEtcd.Freeze()
	c.submit(asked, c.putCommand(service("web", 0)))
	c.await("the status is complete", func() bool {
		status := asked.Status(t.Context())
		for _, replica := range status.Replicas {
			if behind := replica.ID == lagging.config.ID; replica.CaughtUp == behind || (replica.Lag > 0) != behind || replica.Version != "test" {
				return false
			}
		}
		return len(status.Replicas) == 3 && status.Leader != "" && status.Mesos.Connected && status.Etcd.Quorum && status.Etcd.QuotaBytes > 0
	})
}

func TestPeerRoutesRefuseWhoeverHasOnlyReadEtcd(t *testing.T) {
	t.Parallel()
	c := newCluster(t).start(1)
	leader, _ := c.settle(c.nodes...)
	for _, path := range []string{leaderPath, standingPath} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, leader.server.URL+path, strings.NewReader(`{"command":{"id":"x","brake":{"on":true}}}`))
		c.check(err)
		known, _ := leader.election.Leader()
		req.Header.Set("Authorization", "Replica "+known.Token)
		resp, err := leader.server.Client().Do(req)
		c.check(err)
		if resp.Body.Close(); resp.StatusCode != http.StatusUnauthorized {
			t.Errorf("%s answered %s", path, resp.Status)
		}
	}
}
