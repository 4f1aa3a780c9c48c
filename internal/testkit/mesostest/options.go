package mesostest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const (
	portsPerAgent = 100
	// missedPings is how many pings in a row an agent must miss to become unreachable.
	missedPings    = 5
	fixedEstimator = "org_apache_mesos_FixedResourceEstimator"
)

// Options describes a cluster. The zero value gives one master, one agent and no authentication.
type Options struct {
	// Masters is the number of masters. The default is 1. More elect their leader in ZooKeeper, and skip the test
	// if Debian's package zookeeper is not installed.
	Masters int
	// ZooKeeperDigest, written USER:PASSWORD, is how the masters log in to ZooKeeper. It gives even one master a ZooKeeper.
	ZooKeeperDigest string
	// ZooKeeperSession is how long ZooKeeper bears with a silent master, and so how long a failover takes. The default
	// is Mesos's own, 10 s. A master that is starved of CPU for that long exits.
	ZooKeeperSession time.Duration
	// Agents is the number of agents. The default is 1.
	Agents int
	// Racks is the number of racks, r1, r2 and so on, that the agents are dealt over. The default is one for each agent.
	Racks int
	// Resources is what each agent has besides ports, in Mesos's syntax. The default is "cpus:4;mem:4096;disk:10000".
	Resources string
	// PathDisk and MountDisk are the MiB of each agent's further disks. With them, Resources must be unreserved scalars.
	// MountDisk needs Containers, since it is a file system of its own.
	PathDisk, MountDisk int
	// Revocable is what each agent offers as revocable on top of Resources, such as "cpus:2;mem:512".
	Revocable string
	// FirstPort starts the agents' port ranges, which hold 100 ports each and follow one another. The default is 31000.
	// Clusters that run at the same time need different values if their tasks listen.
	FirstPort int
	// Principal and Secret, when set, are required as HTTP Basic credentials by all the master's APIs and by the agents'
	// read-only endpoints, such as /files and /state. With TLS, the agents' other APIs are closed too; without it, the
	// default executor has no credentials for them.
	Principal, Secret string
	// TLS has every daemon speak only TLS. It needs Isolate, and skips the test if Mesos was built without SSL.
	TLS bool
	// Containers gives the agents the linux launcher, limits on memory, both containerizers and CNI networks, and
	// starts a Docker engine and a registry for them. It needs Isolate, and skips the test if a program is missing.
	Containers bool
	// UnreachableAfter is how long the master bears with a silent agent. The default is 10 s; Mesos refuses less than 5 s.
	UnreachableAfter time.Duration
	// MasterFlags and AgentFlags are further flags. Mesos refuses a flag that this package already sets.
	MasterFlags, AgentFlags []string
}

func (o Options) withDefaults() Options {
	o.Masters = cmp.Or(o.Masters, 1)
	o.ZooKeeperSession = cmp.Or(o.ZooKeeperSession, 10*time.Second)
	o.Agents = cmp.Or(o.Agents, 1)
	o.Racks = cmp.Or(o.Racks, o.Agents)
	o.Resources = cmp.Or(o.Resources, "cpus:4;mem:4096;disk:10000")
	o.FirstPort = cmp.Or(o.FirstPort, 31000)
	o.UnreachableAfter = cmp.Or(o.UnreachableAfter, 10*time.Second)
	return o
}

// object is a JSON object.
type object = map[string]any

func (c *Cluster) masterFlags(name string) []string {
	flags := []string{
		"--hostname=" + c.ip,
		"--allocation_interval=100ms",
		fmt.Sprintf("--agent_ping_timeout=%dms", (c.options.UnreachableAfter / missedPings).Milliseconds()),
		fmt.Sprintf("--max_agent_ping_timeouts=%d", missedPings),
	}
	if c.options.TLS && c.options.Masters > 1 {
		flags = append(flags, "--registry_fetch_timeout=20secs") // as for a write; see gaveUpOnRegistry
	} else {
		// The master aborts when a write to its registry takes longer, as it can on a busy machine.
		flags = append(flags, "--registry_store_timeout=2mins")
	}
	if c.ZooKeeper != nil {
		flags = append(flags, "--zk="+c.ZooKeeperURL(), fmt.Sprint("--quorum=", c.options.Masters/2+1),
			fmt.Sprintf("--zk_session_timeout=%dms", c.options.ZooKeeperSession.Milliseconds()))
	}
	if c.options.Principal != "" {
		flags = append(flags, "--credentials="+c.writeCredentials(name),
			"--authenticate_http_frameworks", "--http_framework_authenticators=basic",
			"--authenticate_http_readonly", "--authenticate_http_readwrite")
	}
	return append(flags, c.options.MasterFlags...)
}

func (c *Cluster) agentFlags(a *Agent) []string {
	master := c.Master.Address()
	if c.ZooKeeper != nil {
		master = c.ZooKeeperURL()
	}
	flags := []string{
		"--master=" + master,
		"--hostname=" + a.Host,
		"--attributes=rack:" + a.Rack,
		"--resources=" + c.resourcesFlag(a),
		"--launcher_dir=" + filepath.Join(c.prefix, "libexec", "mesos"),
		"--registration_backoff_factor=100ms",
		// A restarted agent kills the executors that take longer to find it again.
		"--executor_reregistration_timeout=5secs",
		fmt.Sprintf("--switch_user=%t", os.Geteuid() == 0),
		// The rest keep the agent out of the machine's systemd and shared directories.
		"--no-systemd_enable_support",
		"--runtime_dir=" + filepath.Join(a.dir, "run"),
		"--fetcher_cache_dir=" + filepath.Join(a.dir, "fetch"),
	}
	if c.options.Containers {
		flags = append(flags, c.containerFlags(a)...)
	} else {
		flags = append(flags, "--launcher=posix", "--isolation=posix/cpu,posix/mem")
	}
	if c.agentKnows("container_exec") { // without it, ClusterD refuses the default executor's command checks
		flags = append(flags, "--agent_subsystems=container_exec")
	}
	if c.options.TLS {
		flags = append(flags, c.tlsFlags(a)...)
	}
	if c.options.Revocable != "" {
		flags = append(flags, c.revocableFlags()...)
	}
	if c.options.Principal != "" {
		flags = append(flags, "--http_credentials="+c.writeCredentials(a.Host), "--authenticate_http_readonly")
	}
	return append(flags, c.options.AgentFlags...)
}

// agentKnows reports whether the installed agent's help has a word.
func (c *Cluster) agentKnows(word string) bool {
	if c.agentHelp == nil {
		c.agentHelp, _ = exec.Command(filepath.Join(c.prefix, "sbin", "mesos-agent"), "--help").CombinedOutput() // some versions exit with 1
	}
	return bytes.Contains(c.agentHelp, []byte(word))
}

func (c *Cluster) revocableFlags() []string {
	modules := object{"libraries": []object{{
		"file": filepath.Join(c.prefix, "lib", "libfixed_resource_estimator.so"),
		"modules": []object{{
			"name":       fixedEstimator,
			"parameters": []object{{"key": "resources", "value": c.options.Revocable}},
		}},
	}}}
	return []string{
		"--modules=" + string(c.marshal(modules)),
		"--resource_estimator=" + fixedEstimator,
		"--oversubscribed_resources_interval=200ms",
	}
}

// writeCredentials returns the path of a new file, so that it never rewrites one that a daemon is reading.
func (c *Cluster) writeCredentials(daemon string) string {
	credentials := object{"credentials": []object{{"principal": c.options.Principal, "secret": c.options.Secret}}}
	return c.write(daemon+".credentials", string(c.marshal(credentials)))
}

func (c *Cluster) marshal(value any) []byte {
	data, err := json.Marshal(value)
	c.check(err)
	return data
}
