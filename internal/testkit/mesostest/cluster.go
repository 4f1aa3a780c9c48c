// Package mesostest runs a real Mesos cluster on loopback for tests.
//
// It starts the Mesos that is installed under the prefix named by BERTH_TEST_MESOS, such as /usr/local. It needs Linux.
// Tasks run as the user they name when the test runs as root, and otherwise as the test's own user.
package mesostest

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

const prefixVariable = "BERTH_TEST_MESOS"

// Available reports whether BERTH_TEST_MESOS names a Mesos to test against.
func Available() bool { return os.Getenv(prefixVariable) != "" }

// Cluster is one master and its agents. Its methods, and those of its daemons, fail the test when they cannot do their
// job, so call them from the test's goroutine.
type Cluster struct {
	// Master is the only master. There is no ZooKeeper, so agents notice its restart after Options.UnreachableAfter.
	Master *Daemon
	// Agents holds agent-1, agent-2 and so on, in that order.
	Agents []*Agent

	t       testing.TB
	options Options
	prefix  string
	dir     string
	daemons []*Daemon
}

// Agent is a Mesos agent and the made-up host that it stands for.
type Agent struct {
	*Daemon
	// Host is the hostname in offers. It does not resolve: the agent is at the IP address in the offer's URL.
	Host string
	// Rack is the value of the attribute "rack".
	Rack string
	// FirstPort and LastPort bound the ports that the agent offers.
	FirstPort, LastPort int
}

// Start starts a cluster and returns once every agent has registered. The cluster is closed when the test ends.
// Start skips the test if Mesos is not available.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	if !Available() {
		t.Skipf("needs real Mesos: set %s to its install prefix", prefixVariable)
	}
	if runtime.GOOS != "linux" {
		t.Skip("real Mesos is run on Linux only")
	}
	c := &Cluster{t: t, options: options.withDefaults()}
	var err error
	c.prefix, err = filepath.Abs(os.Getenv(prefixVariable))
	c.check(err)
	// Unlike t.TempDir, this directory can be opened to tasks that run as another user.
	c.dir, err = os.MkdirTemp("", "mesostest")
	c.check(err)
	t.Cleanup(c.Close)
	c.check(os.Chmod(c.dir, 0o755))

	ports := c.freePorts(1 + c.options.Agents)
	c.Master = c.newDaemon("master", "mesos-master", ports[0], c.masterFlags())
	c.Master.Start()
	for i, port := range ports[1:] {
		c.Agents = append(c.Agents, c.newAgent(i, port))
		c.Agents[i].launch()
	}
	c.WaitForAgents(len(c.Agents))
	return c
}

// URL returns the master's address, such as http://127.0.0.1:5050.
func (c *Cluster) URL() string { return c.Master.URL() }

// WaitForAgents waits until the master has exactly n active agents.
func (c *Cluster) WaitForAgents(n int) {
	c.t.Helper()
	c.await(func() error {
		var reply struct {
			GetAgents struct{ Agents []struct{ Active bool } } `json:"get_agents"`
		}
		if err := c.Master.query("GET_AGENTS", &reply); err != nil {
			return err
		}
		active := 0
		for _, agent := range reply.GetAgents.Agents {
			if agent.Active {
				active++
			}
		}
		if active != n {
			return fmt.Errorf("the master has %d active agents, want %d", active, n)
		}
		return nil
	})
}

// Close ends every daemon, executor and task, and removes their files. If the test has failed, it first logs the end
// of each daemon's log. Closing again does nothing.
func (c *Cluster) Close() {
	for _, d := range c.daemons {
		if c.t.Failed() {
			d.logTail()
		}
		d.PowerOff()
	}
	c.daemons = nil
	if err := os.RemoveAll(c.dir); err != nil {
		c.t.Errorf("mesostest: %v", err)
	}
}

func (c *Cluster) newAgent(index, port int) *Agent {
	firstPort := c.options.FirstPort + index*portsPerAgent
	a := &Agent{
		Host:      fmt.Sprintf("agent-%d", index+1),
		Rack:      fmt.Sprintf("r%d", index%c.options.Racks+1),
		FirstPort: firstPort,
		LastPort:  firstPort + portsPerAgent - 1,
	}
	a.Daemon = c.newDaemon(a.Host, "mesos-agent", port, c.agentFlags(a))
	return a
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("mesostest: %v", err)
	}
}
