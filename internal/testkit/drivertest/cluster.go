package drivertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// Agent describes the one agent of a test cluster, agent-1 in rack r1, in the syntax of Mesos's flags.
type Agent struct {
	Resources, Revocable string
	FirstPort, PathDisk  int
	// Withheld names one of the master's ACLs that Berth's principal lacks.
	Withheld string
}

// Local starts a local cluster until the test ends, and returns settings that reach it.
func Local(t testing.TB, config local.Config) (*local.Cluster, mesos.Config) {
	t.Helper()
	cluster, err := local.Start(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	principal, secret := cluster.Credentials()
	return cluster, mesos.Config{Masters: cluster.URLs(), Principal: principal, Secret: secret}
}

// acls allows what docs/mesos.md says that Berth needs and, in the last four lines, what agents and the tests' operator need.
const acls = `{"permissive": false,
	"register_frameworks": [{"principals": {"values": ["berth"]}, "roles": {"values": ["*", "web"]}}],
	"run_tasks": [{"principals": {"values": ["berth"]}, "users": {"values": ["nobody"]}}],
	"view_roles": [{"principals": {"values": ["berth"]}, "roles": {"values": ["*", "web"]}}],
	"view_frameworks": [{"principals": {"values": ["berth"]}, "users": {"type": "ANY"}}],
	"view_tasks": [{"principals": {"values": ["berth"]}, "users": {"type": "ANY"}}],
	"get_maintenance_schedules": [{"principals": {"values": ["berth"]}, "machines": {"type": "ANY"}}],
	"create_volumes": [{"principals": {"values": ["berth"]}, "roles": {"values": ["web"]}}],
	"unreserve_resources": [{"principals": {"values": ["berth"]}, "reserver_principals": {"values": ["berth"]}}],
	"destroy_volumes": [{"principals": {"values": ["berth"]}, "creator_principals": {"values": ["berth"]}}],
	"register_agents": [{"principals": {"type": "ANY"}, "agents": {"type": "ANY"}}],
	"reserve_resources": [{"principals": {"type": "ANY"}, "roles": {"type": "ANY"}}],
	"teardown_frameworks": [{"principals": {"type": "ANY"}, "framework_principals": {"type": "ANY"}}],
	"update_maintenance_schedules": [{"principals": {"type": "ANY"}, "machines": {"type": "ANY"}}]}`

const principal = "berth"

func (a Agent) acls() string {
	granted := fmt.Sprintf(`%q: [{"principals": {"values": [`, a.Withheld)
	return strings.Replace(acls, granted+`"berth"`, granted+`"somebody else"`, 1)
}

// Real starts an installed Mesos that demands credentials and enforces ACLs, or skips the test, and returns settings that reach it.
func Real(t *testing.T, agent Agent) mesos.Config {
	t.Helper()
	const secret = "not-a-real-secret"
	cluster := mesostest.Start(t, mesostest.Options{
		Resources: agent.Resources, Revocable: agent.Revocable, FirstPort: agent.FirstPort, Principal: principal, Secret: secret,
		MasterFlags: []string{"--acls=" + agent.acls()}, PathDisk: agent.PathDisk,
	})
	return mesos.Config{Masters: []string{cluster.URL()}, Principal: principal, Secret: secret}
}

// OnBoth runs one test against the local cluster and against an installed Mesos, so that the two cannot drift apart.
func OnBoth(t *testing.T, agent Agent, test func(*testing.T, mesos.Config)) {
	t.Run("local", func(t *testing.T) {
		host := local.Agent{Host: "agent-1", Rack: "r1", Resources: agent.Resources, Revocable: agent.Revocable, PathDisk: agent.PathDisk}
		if agent.FirstPort != 0 {
			host.Resources += fmt.Sprintf(";ports:[%d-%[1]d]", agent.FirstPort)
		}
		_, config := Local(t, local.Config{Hosts: []local.Agent{host}, MasterACLs: agent.acls()})
		test(t, config)
	})
	t.Run("mesos", func(t *testing.T) { test(t, Real(t, agent)) })
}
