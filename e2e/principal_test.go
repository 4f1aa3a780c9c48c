package e2e

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// The test takes the steps of "Changing the principal" in docs/mesos.md.
func TestAChangedPrincipalIsNamedByTheCheckAndTakenInTheManualsWay(t *testing.T) {
	t.Parallel()
	var w *world
	var stopAgents, restartMaster, startAgents func()
	if mesostest.Available() {
		// This master checks no credentials, so Berth starts without a principal.
		c := mesostest.Start(t, mesostest.Options{Agents: agents, ZooKeeperDigest: "mesos:" + zooKeeperPassword})
		each := func(do func(*mesostest.Daemon)) func() {
			return func() {
				for _, agent := range c.Agents {
					do(agent.Daemon)
				}
			}
		}
		w = join(t, &mesos{access: devcluster.Mesos{URLs: c.URLs()}}, 1)
		stopAgents, startAgents = each((*mesostest.Daemon).Kill), each((*mesostest.Daemon).Start)
		restartMaster = func() { c.Master.Restart(); c.Leader() }
	} else {
		config := localConfig()
		config.Principal, config.MorePrincipals, config.Secret = "earlier", []string{"later"}, rand.Text()
		c, _ := drivertest.Local(t, config)
		each := func(do func(string) error) func() {
			return func() {
				for _, agent := range c.Agents() {
					w.check(do(agent.ID))
				}
			}
		}
		w = join(t, &mesos{access: devcluster.Mesos{URLs: c.URLs(), Principal: config.Principal, Secret: config.Secret}}, 1)
		stopAgents, startAgents, restartMaster = each(c.Disconnect), each(c.Reconnect), func() { c.RestartMaster(0) }
	}
	w.submit(w.idle("service", 3))
	service := w.settled("service", 3)
	replica := w.Replicas[0]
	check := func() (string, int) { return w.try("", append(replica.Args(), "--check")...) }
	_, status := check()
	w.expect("the check passes with the same principal", equal(status, 0))

	w.berth("pause")
	replica.Kill()
	replica.AddArgs("--mesos-principal=later")
	findings, status := check()
	w.expect("the check fails, and gives the way", cmp.Or(equal(status, 1), mentions(findings, `the principal "later"`), mentions(findings, "Changing the principal")))
	w.check(replica.Start())
	w.await("the status says so", func() error { return mentions(strings.Join(w.status().Problems, "\n"), "under another principal") })
	replica.Kill()

	stopAgents()
	restartMaster()
	w.startReplicas()
	startAgents()
	w.berth("resume")
	w.expectUntouched(service)

	// The agents have taken the new principal too, so it outlasts the next failover.
	replica.Kill()
	restartMaster()
	w.await("an agent has told the master of the framework", func() error { return equal(len(w.frameworks()), 1) })
	_, status = check()
	w.expect("the check passes", equal(status, 0))
	w.startReplicas()
	w.expectUntouched(service)
}

// manualsACLs returns the rules that docs/mesos.md gives for the masters and for the agents.
func manualsACLs(t *testing.T) (masters, agents string) {
	manual, err := os.ReadFile(filepath.Join("..", "docs", "mesos.md"))
	blocks := regexp.MustCompile(`(?s)\{\n  "permissive".*?\n\}`).FindAllString(string(manual), -1)
	if len(blocks) != 2 {
		t.Fatalf("the manual has %d sets of ACLs: %v", len(blocks), err)
	}
	return blocks[0], blocks[1]
}

func TestTheManualsACLsLetTasksRunAndTheirOutputBeReadAfterwards(t *testing.T) {
	t.Parallel()
	ofMasters, ofAgents := manualsACLs(t)
	access := devcluster.Mesos{Principal: "berth", Secret: rand.Text()}
	if mesostest.Available() {
		c := mesostest.Start(t, mesostest.Options{
			Agents: agents, Resources: agentResources + ";cpus(web):1", Principal: access.Principal, Secret: access.Secret,
			MasterFlags: []string{"--acls=" + ofMasters}, AgentFlags: []string{"--acls=" + ofAgents, "--authenticate_http_readwrite"},
		})
		access.URLs = c.URLs()
	} else {
		config := localConfig()
		config.Secret, config.AgentACLs = access.Secret, ofAgents
		c, _ := drivertest.Local(t, config)
		access.URLs = c.URLs()
	}
	w := join(t, &mesos{access: access}, 1, "--roles=*,web", "--allow-users=daemon")

	w.submit(w.batch("allowed", 1, "echo it ran"))
	w.awaitJob("allowed", v1.JobFinished)
	w.await("the task's end is acknowledged", func() error {
		return equal(len(w.operate(pb.MasterCall_GET_TASKS, &pb.MasterCall{}).GetGetTasks().GetCompletedTasks()), 1)
	})
	w.expect("its output can be read", mentions(w.berth("logs", "allowed"), "it ran"))

	w.submit(w.batch("forbidden", 1, "", fields{"user": "daemon"}))
	w.awaitJob("forbidden", v1.JobFailed)
	w.expect("the ACLs are in force", equal(w.starts("forbidden"), nil))
}
