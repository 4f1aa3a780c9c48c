package local

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const agentPath = "/slave(1)"

// standing is what the master takes an agent for.
type standing uint8

const (
	registered  standing = iota
	recovered            // known from before the master restarted, and not back yet
	unreachable          // timed out; it may return
	gone                 // by an operator's word
	removed              // shut down or replaced, and forgotten
)

type agent struct {
	id       string
	spec     Agent
	portSlot int // which of the cluster's port ranges it has, unless its spec names ports
	dir      string
	info     *pb.AgentInfo
	url      *pb.URL
	network  *pb.ContainerStatus // of each of its tasks
	total    ledger.Bag
	creators map[volumeKey]string // the principal that made each of its volumes
	hasGPUs  bool

	standing         standing
	muted            bool // nothing passes between it and the master
	disconnected     bool // and the master has noticed
	dead             bool // its machine has died, and it has not registered since
	registeredAt     *pb.TimeInfo
	unreachableSince *pb.TimeInfo
	deactivated      bool
	drain            *pb.DrainInfo // replaced, never changed
	window           *pb.Unavailability

	free          ledger.Bag
	offers        []*offer
	filters       []*filter
	inverseOffers []*inverseOffer
	answers       map[*framework]pb.InverseOfferStatus_Status // the latest, to inverse offers
	changed       bool
	turn          int

	tasks     map[*task]struct{}
	executors map[executorKey]*executor
	lingering []lingerer // oldest first
}

func (a *agent) linked() bool { return a.standing == registered && !a.muted }
func (a *agent) active() bool { return a.standing == registered && !a.disconnected && !a.deactivated }
func (a *agent) ended() bool  { return a.standing == gone || a.standing == removed }

func (a *agent) endpoint() string { return fmt.Sprint(a.url.Address.GetIp(), ":", a.info.GetPort()) }
func (a *agent) pid() string      { return agentPath[1:] + "@" + a.endpoint() }

func timeNow() *pb.TimeInfo { return &pb.TimeInfo{Nanoseconds: new(time.Now().UnixNano())} }

// addAgent registers an agent, under a new ID if id is empty.
func (c *Cluster) addAgent(spec Agent, id string) (*agent, error) {
	a := &agent{
		id: cmp.Or(id, c.newID("S")), spec: spec, portSlot: len(c.agentsByHost), turn: len(c.agents),
		registeredAt: timeNow(), window: c.windows[strings.ToLower(spec.Host)],
		creators: map[volumeKey]string{},
		tasks:    map[*task]struct{}{}, executors: map[executorKey]*executor{}, answers: map[*framework]pb.InverseOfferStatus_Status{},
	}
	if old := c.agentsByHost[spec.Host]; old != nil {
		if old.linked() {
			return nil, fmt.Errorf("host %q already has an agent", spec.Host)
		}
		a.portSlot = old.portSlot
	}
	if err := c.equip(a); err != nil {
		return nil, fmt.Errorf("agent %q: %w", spec.Host, err)
	}
	c.agents = append(c.agents, a)
	c.agentsByID[a.id], c.agentsByHost[spec.Host] = a, a
	c.allocate([]*agent{a})
	return a, nil
}

// equip gives the agent its resources, attributes and address.
func (c *Cluster) equip(a *agent) error {
	if err := cmp.Or(prefixed("host name", validateID(a.spec.Host)), validateID(a.id), c.ctx.Err()); err != nil {
		return err
	}
	if c.machinesDown[strings.ToLower(a.spec.Host)] {
		return fmt.Errorf("its machine is down for maintenance")
	}
	text := a.spec.Attributes
	if a.spec.Rack != "" {
		text = "rack:" + a.spec.Rack + ";" + text
	}
	attributes, err := ledger.ParseAttributes(text)
	if err != nil {
		return fmt.Errorf("attributes: %w", err)
	}
	if a.total, err = c.resourcesOf(a); err != nil {
		return fmt.Errorf("resources: %w", err)
	}
	given := slices.DeleteFunc(c.writer.Resources(a.total, ledger.Format{New: true}), func(r *pb.Resource) bool { return r.Revocable != nil })
	if err := c.recoverResources(a); err != nil {
		return err
	}
	a.free, a.hasGPUs, a.dir = slices.Clone(a.total), a.total.Milli("gpus") > 0, filepath.Join(c.dir, "agents", a.id)
	port := c.simulatedPort
	if !c.config.Simulate {
		address, err := c.serve(c.agentIP()+":0", c.agentRoutes(a))
		if err != nil {
			return err
		}
		port = address.Port()
	}
	a.info = &pb.AgentInfo{Id: &pb.AgentID{Value: &a.id}, Hostname: &a.spec.Host, Port: new(int32(port)), Attributes: attributes, Resources: given}
	a.url = &pb.URL{Scheme: new("http"), Path: new(agentPath), Address: &pb.Address{Hostname: &a.spec.Host, Ip: new(c.agentIP()), Port: a.info.Port}}
	a.network = &pb.ContainerStatus{NetworkInfos: []*pb.NetworkInfo{{
		IpAddresses: []*pb.NetworkInfo_IPAddress{{Protocol: pb.NetworkInfo_IPv4.Enum(), IpAddress: a.url.Address.Ip}},
	}}}
	return nil
}

func (c *Cluster) resourcesOf(a *agent) (ledger.Bag, error) {
	resources, err := ledger.ParseResources(cmp.Or(a.spec.Resources, defaultResources))
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(resources, func(r *pb.Resource) bool { return r.GetName() == "ports" }) {
		ports, err := c.config.ports(a.portSlot)
		if err != nil {
			return nil, err
		}
		resources = append(resources, ports)
	}
	revocable, err := ledger.ParseResources(a.spec.Revocable)
	if err != nil {
		return nil, err
	}
	for _, r := range revocable {
		r.Revocable = &pb.Resource_RevocableInfo{}
	}
	return ledger.Sum(slices.Concat(resources, revocable, a.spec.disks()))
}
