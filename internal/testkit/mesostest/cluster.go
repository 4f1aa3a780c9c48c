// Package mesostest runs a real Mesos cluster on loopback for tests.
//
// It starts the Mesos that is installed under the prefix named by BERTH_TEST_MESOS, such as /usr/local. It needs Linux.
// Under Isolate, its agents can also run containers and speak TLS.
// Tasks run as the user they name when the test runs as root, and otherwise as the test's own user.
package mesostest

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

const prefixVariable = "BERTH_TEST_MESOS"

// Available reports whether BERTH_TEST_MESOS names a Mesos to test against.
func Available() bool { return os.Getenv(prefixVariable) != "" }

// Cluster is its masters and their agents. Its methods, and those of its daemons, fail the test when they cannot do their
// job, so call them from the test's goroutine.
type Cluster struct {
	// Masters holds master-1, master-2 and so on. Master is the first; see Leader for the one that leads.
	Masters []*Daemon
	Master  *Daemon
	// ZooKeeper is nil for a single master, whose restart agents then notice only after Options.UnreachableAfter.
	ZooKeeper *Daemon
	// Agents holds agent-1, agent-2 and so on, in that order.
	Agents []*Agent
	// CAFile holds the certificate of every daemon, with Options.TLS.
	CAFile string

	t       testing.TB
	options Options
	prefix  string
	dir     string
	mounted bool // dir is a file system of its own
	ip      string
	env     map[string]string // of the daemons
	client  *http.Client
	daemons []*Daemon

	agentHelp []byte // nil until it has been read
}

// Agent is a Mesos agent and the made-up host that it stands for.
type Agent struct {
	*Daemon
	// Host is the hostname in offers. It resolves only under Isolate: the agent is at the IP address in the offer's URL.
	Host string
	// Rack is the value of the attribute "rack".
	Rack string
	// FirstPort and LastPort bound the ports that the agent offers.
	FirstPort, LastPort int

	dir string
}

// Start starts a cluster and returns once every agent has registered. The cluster is closed when the test ends.
// Start skips the test if Mesos is not available.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	skipWithoutMesos(t)
	c := newCluster(t, options)
	var err error
	c.prefix, err = filepath.Abs(os.Getenv(prefixVariable))
	c.check(err)
	if (options.Containers || options.TLS) && !isolated() {
		t.Fatal("mesostest: containers and TLS need Isolate")
	}
	if options.Containers {
		c.startContainerServers() // first, since it mounts over the directory
	}
	if options.TLS {
		c.setUpTLS()
	}
	c.startMasters()
	for i, port := range c.freePorts(c.options.Agents) {
		c.Agents = append(c.Agents, c.newAgent(i, port))
		c.Agents[i].launch()
	}
	c.WaitForAgents(len(c.Agents))
	return c
}

// newCluster returns a cluster without daemons.
func newCluster(t testing.TB, options Options) *Cluster {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("real Mesos and ZooKeeper are run on Linux only")
	}
	c := &Cluster{t: t, options: options.withDefaults(), ip: "127.0.0.1", client: new(*client)}
	if isolated() {
		c.ip = machineIP
	}
	var err error
	// Unlike t.TempDir, this directory can be opened to tasks that run as another user.
	c.dir, err = os.MkdirTemp("", "mesostest")
	c.check(err)
	t.Cleanup(c.Close)
	c.check(os.Chmod(c.dir, 0o755))
	return c
}

// WaitForAgents waits until the leading master has exactly n active agents.
func (c *Cluster) WaitForAgents(n int) {
	c.t.Helper()
	c.await(func() error {
		var reply struct {
			GetAgents struct{ Agents []struct{ Active bool } } `json:"get_agents"`
		}
		if _, err := c.askLeader("GET_AGENTS", &reply); err != nil {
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
	}
	for _, d := range c.daemons {
		d.Kill()
	}
	c.thawCgroups()
	for _, d := range c.daemons {
		d.PowerOff()
	}
	c.daemons = nil
	c.removeCgroups()
	if c.mounted {
		c.mounted = false
		run(c.t, "umount", "--lazy", c.dir)
	}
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
	a.dir = filepath.Join(c.dir, a.Host)
	a.Daemon = c.newDaemon(a.Host, "mesos-agent", port, c.agentFlags(a))
	return a
}

// write makes a private file in the cluster's directory, and returns its path.
func (c *Cluster) write(name, content string) string {
	path := filepath.Join(c.dir, name)
	c.check(os.MkdirAll(filepath.Dir(path), 0o755))
	c.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *Cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("mesostest: %v", err)
	}
}
