package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/resource"
)

// terms counts the terms that the replicas have led.
func (w *world) terms() (n float64) {
	w.t.Helper()
	for _, replica := range w.Replicas {
		metrics, err := w.Metrics(w.ctx(), replica)
		w.check(err)
		for name, value := range metrics {
			if strings.HasPrefix(name, "berth_leader_terms_total") {
				n += value
			}
		}
	}
	return n
}

func smallService(name string) *job.Spec {
	return &job.Spec{Name: name, Template: job.Template{Command: "serve", Resources: job.Resources{CPUs: 10, Mem: job.Size(resource.Unit)}}}
}

func TestAWorkflowWhoseStepsInheritHugeRackNamesIsRefused(t *testing.T) {
	t.Parallel()
	const token = "a-token-for-the-jobs-of-one-team"
	tokens := filepath.Join(t.TempDir(), "tokens")
	if err := os.WriteFile(tokens, []byte("tokens: [{name: team, role: deploy, prefix: team-, token: "+token+"}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	w := join(t, nil, 2, "--tokens-file="+tokens)
	team, err := client.New(client.Config{Addrs: w.URLs(), Token: token, Patience: patience})
	w.check(err)
	defer team.Close()
	spec, terms := smallService("team-flow"), w.terms()
	spec.Kind, spec.Schedule = job.Workflow, "* * * * *"
	for i := range 2000 {
		spec.Steps = append(spec.Steps, job.Step{Name: fmt.Sprint("step-", i)})
	}
	for i := range 4 {
		spec.Placement.Racks = append(spec.Placement.Racks, fmt.Sprint(i, strings.Repeat("x", 100_000)))
	}

	_, err = team.PutJob(w.ctx(), spec, client.PutOptions{})
	if !client.HasStatus(err, http.StatusBadRequest) {
		t.Fatalf("the answer is %.500v", err)
	}
	w.expect("the refusal names the field", mentions(err.Error(), "placement.racks"))
	w.expect("nothing was stored", equal(w.status().Jobs.Total, 0))

	spec.Schedule, spec.Placement.Racks = "@yearly", []string{"r1"}
	_, err = team.PutJob(w.ctx(), spec, client.PutOptions{})
	w.expect("it is taken with a rack that exists", err)
	w.expect("nobody took over", equal(w.terms(), terms))
}

func TestAFreezeBesideManyJobsWithTheirOwnAttributesDeposesNobody(t *testing.T) {
	t.Parallel()
	const hosts, jobs = 500, 300
	w := joinWith(t, nil, 2, func(config *devcluster.Config) {
		config.Local = local.Config{Simulate: true}
		for i := range hosts {
			config.Local.Hosts = append(config.Local.Hosts, local.Agent{Host: fmt.Sprint("agent-", i), Rack: fmt.Sprint("r", i%20), Resources: agentResources})
		}
	})
	var submissions errgroup.Group
	submissions.SetLimit(8)
	ctx, terms := w.ctx(), w.terms()
	for i := range jobs {
		spec := smallService(fmt.Sprint("picky-", i))
		spec.Placement.Attributes = map[string]string{"model": fmt.Sprint(i)}
		submissions.Go(func() error {
			_, err := w.api.PutJob(ctx, spec, client.PutOptions{})
			return err
		})
	}
	w.check(submissions.Wait())
	w.await("every job waits", func() error { return equal(w.status().Tasks.Pending, jobs) })

	w.berth("agent", "freeze", "agent-1")
	w.expect("the agent is frozen", equal(w.agent("agent-1").State, v1.Frozen))
	w.awaitWaiting("picky-0", "ATTRIBUTE_NOT_MATCHING")
	w.expect("nobody took over", equal(w.terms(), terms))
}

func TestAMillionInstancesThatFitNowhereLeaveRoomInASmallEtcd(t *testing.T) {
	t.Parallel()
	const quota = 16 << 20
	endpoints := etcdtest.Start(t, 1, etcdtest.WithQuota(quota)).Endpoints()
	w := joinWith(t, nil, 1, func(config *devcluster.Config) { config.EtcdURLs = endpoints })
	w.submit(w.idle("web", 1))
	w.submit(w.idle("huge", 1, fields{"resources": fields{"cpus": 1000, "mem": 32}}))
	first := w.settled("web", 1)[0]

	w.berth("job", "scale", "huge", "1000000")
	w.awaitWaiting("huge", "BACKLOG")
	w.check(syscall.Kill(first.pid, syscall.SIGKILL))
	w.await("the task is started again", func() error { return equal(len(w.starts("web")), 2) })
	w.settled("web", 1)
	status := w.status()
	t.Logf("%d tasks are pending, and etcd holds %d bytes", status.Tasks.Pending, status.Etcd.SizeBytes)
	w.expect("Berth knows the quota", equal(status.Etcd.QuotaBytes, quota))

	w.berth("job", "delete", "huge")
	w.berth("job", "delete", "web")
	w.await("both jobs are gone", func() error {
		status := w.status()
		return cmp.Or(equal(status.Jobs.Total, 0), equal(status.Tasks.Pending, 0), equal(len(w.living("web")), 0))
	})
	w.submit(w.batch("after", 1, ""), "--wait")
}
