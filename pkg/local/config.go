package local

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/netip"
	"time"

	"github.com/hashicorp/go-hclog"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	defaultResources = "cpus:16;mem:65536;disk:1048576"
	variedDisk       = 100 << 10
	maxAgents        = 100_000
	ephemeralPorts   = 32768 // where Linux starts to hand out ports to outgoing connections
	allPorts         = 65536
)

// Config describes a cluster. The zero value gives six agents in three racks that run real processes.
type Config struct {
	// Listen is the master's loopback address. The default is a free port on 127.0.0.1. The agents take the same IPv4 address.
	Listen string
	// AllowPlaintext lets Listen be another of the machine's IPv4 addresses, although the secret then crosses a network.
	AllowPlaintext bool
	// Principal and Secret open every route. The defaults are "berth" and a random secret.
	Principal, Secret string
	// MorePrincipals are let in with the same secret.
	MorePrincipals []string
	// AgentACLs is JSON, as for an agent's --acls. Only run_tasks, view_containers, view_tasks and, for READ_FILE, access_sandboxes are read.
	AgentACLs string
	// MasterACLs is the same for the master. Only reserve_resources, unreserve_resources, create_volumes, destroy_volumes and view_roles are read.
	MasterACLs string
	// Masters is the number of masters, by default one. The first leads and has the address Listen.
	Masters int
	// Dir holds sandboxes, volumes and agent IDs. Without it, a temporary directory is used until Close.
	Dir string
	// Simulate makes agents keep their books without running anything.
	Simulate bool

	// Agents is the number of hosts agent-1, agent-2, ..., which are dealt over Racks racks r1, r2, ...
	Agents, Racks int
	// Varied gives each of those a PATH and a MOUNT disk of 100 GiB, and the attribute zone, a and b in turn.
	Varied bool
	// Hosts, if given, are the agents, in place of those.
	Hosts []Agent
	// FirstPort (default 20000) starts the agents' port ranges. Each has PortsPerAgent ports: by default 1000, or fewer
	// if that keeps real agents below the ephemeral range. Simulated agents share ranges once the ports run out.
	FirstPort, PortsPerAgent int

	// Heartbeat is the time between HEARTBEAT events (default 15 s).
	Heartbeat time.Duration
	// AllocationDelay is how long freed resources gather before they are offered (default 5 ms).
	AllocationDelay time.Duration
	// UpdateRetry is when an unacknowledged update is first sent again (default 10 s). The wait then doubles.
	UpdateRetry time.Duration
	// ExecutorTimeout is how long a custom executor may take to subscribe (default 1 min).
	ExecutorTimeout time.Duration

	Logger hclog.Logger
}

// Agent describes one agent. The texts are written like the flags of a Mesos agent.
type Agent struct {
	Host string
	// Rack, if not empty, is the attribute "rack".
	Rack string
	// Attributes are further attributes: "ssd:true;zone:a".
	Attributes string
	// Resources is "cpus:4;cpus(web):2;mem:4096" or a JSON array. The default is 16 cpus, 64 GiB and 1 TiB of disk.
	// An agent that names no ports gets a range of its own.
	Resources string
	// Revocable resources come on top: "cpus:2".
	Revocable string
	// PathDisk and MountDisk are the MiB of two further disks, whose roots are "path" and "mount" in the host's directory.
	PathDisk, MountDisk int
	// NoDocker leaves the Docker containerizer out. Only simulated agents have it at all.
	NoDocker bool
}

func (a Agent) disks() (disks []*pb.Resource) {
	add := func(size int, source *pb.Resource_DiskInfo_Source) {
		if size != 0 {
			disks = append(disks, &pb.Resource{
				Name: new("disk"), Type: pb.Value_SCALAR.Enum(), Scalar: &pb.Value_Scalar{Value: new(float64(size))}, Disk: &pb.Resource_DiskInfo{Source: source},
			})
		}
	}
	add(a.PathDisk, &pb.Resource_DiskInfo_Source{Type: pb.Resource_DiskInfo_Source_PATH.Enum(), Path: &pb.Resource_DiskInfo_Source_Path{Root: new("path")}})
	add(a.MountDisk, &pb.Resource_DiskInfo_Source{Type: pb.Resource_DiskInfo_Source_MOUNT.Enum(), Mount: &pb.Resource_DiskInfo_Source_Mount{Root: new("mount")}})
	return disks
}

// complete fills in the defaults and refuses what cannot work.
func (c Config) complete() (Config, error) {
	if min(c.Masters, c.Agents, c.Racks, c.FirstPort, c.PortsPerAgent) < 0 || min(c.Heartbeat, c.AllocationDelay, c.UpdateRetry, c.ExecutorTimeout) < 0 {
		return c, fmt.Errorf("counts, ports and times must not be negative")
	}
	if c.Agents > maxAgents {
		return c, fmt.Errorf("%d agents are more than the limit of %d", c.Agents, maxAgents)
	}
	c.Listen = cmp.Or(c.Listen, "127.0.0.1:0")
	switch address, err := netip.ParseAddrPort(c.Listen); {
	case err == nil && address.Addr().IsLoopback():
	case !c.AllowPlaintext:
		return c, fmt.Errorf("%q is not a loopback address and port, such as 127.0.0.1:5050", c.Listen)
	case !address.Addr().Is4() || address.Addr().IsUnspecified():
		return c, fmt.Errorf("%q is not one IPv4 address and port, which the agents could give as theirs", c.Listen)
	}
	c.Principal, c.Secret = cmp.Or(c.Principal, "berth"), cmp.Or(c.Secret, rand.Text())
	c.Heartbeat = cmp.Or(c.Heartbeat, 15*time.Second)
	c.AllocationDelay = cmp.Or(c.AllocationDelay, 5*time.Millisecond)
	c.UpdateRetry = cmp.Or(c.UpdateRetry, 10*time.Second)
	c.ExecutorTimeout = cmp.Or(c.ExecutorTimeout, time.Minute)
	if c.Logger == nil {
		c.Logger = hclog.NewNullLogger()
	}
	if c.Hosts == nil {
		for i := range cmp.Or(c.Agents, 6) {
			host := Agent{Host: fmt.Sprint("agent-", i+1), Rack: fmt.Sprint("r", i%cmp.Or(c.Racks, 3)+1)}
			if c.Varied {
				host.Attributes, host.PathDisk, host.MountDisk = "zone:"+string(rune('a'+i%2)), variedDisk, variedDisk
			}
			c.Hosts = append(c.Hosts, host)
		}
	}
	c.FirstPort = cmp.Or(c.FirstPort, 20000)
	share := 1000
	if !c.Simulate && c.FirstPort < ephemeralPorts {
		share = max(1, min(share, (ephemeralPorts-c.FirstPort)/max(1, len(c.Hosts))))
	}
	c.PortsPerAgent = cmp.Or(c.PortsPerAgent, share)
	return c, nil
}

// ports returns the nth agent's range, as a resource.
func (c Config) ports(n int) (*pb.Resource, error) {
	room := (allPorts - c.FirstPort) / c.PortsPerAgent
	if room <= 0 || n >= room && !c.Simulate {
		return nil, fmt.Errorf("no room for %d ranges of %d ports from port %d", n+1, c.PortsPerAgent, c.FirstPort)
	}
	first := uint64(c.FirstPort + n%room*c.PortsPerAgent)
	return &pb.Resource{Name: new("ports"), Type: pb.Value_RANGES.Enum(), Ranges: &pb.Value_Ranges{
		Range: []*pb.Value_Range{{Begin: &first, End: new(first + uint64(c.PortsPerAgent) - 1)}},
	}}, nil
}
