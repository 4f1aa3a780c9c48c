// Package job defines the job spec that files, the API and the store share, and parses,
// defaults and validates it.
package job

import (
	"math"
	"time"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Kind says how a job's tasks are kept.
type Kind string

// The kinds of job.
const (
	Service  Kind = "service"
	System   Kind = "system" // one task on each host
	Batch    Kind = "batch"
	Workflow Kind = "workflow"
)

// Finishes reports whether a job's tasks belong to runs, and end by themselves. Otherwise they are kept running.
func (k Kind) Finishes() bool { return k == Batch || k == Workflow }

// Spec is a job as its owner describes it.
type Spec struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind,omitempty"`
	// Instances stays nil when left out, so that an update can keep the current count.
	Instances *int `json:"instances,omitempty"`
	Template

	Budget     *Budget   `json:"budget,omitempty"`
	Deploy     *Deploy   `json:"deploy,omitempty"`
	DrainDelay *Duration `json:"drain_delay,omitempty"`

	Schedule string   `json:"schedule,omitempty"`
	TimeZone string   `json:"time_zone,omitempty"`
	Overlap  Overlap  `json:"overlap,omitempty"`
	CatchUp  *CatchUp `json:"catch_up,omitempty"`

	Steps []Step `json:"steps,omitempty"`

	seal *seal // see Sealed
}

// Step is one batch job inside a workflow.
type Step struct {
	Name      string   `json:"name"`
	Needs     []string `json:"needs,omitempty"`
	Instances *int     `json:"instances,omitempty"`
	Template
}

// Template describes the tasks of a job or a step.
type Template struct {
	Command    string            `json:"command,omitempty"`
	Args       []string          `json:"args,omitempty"`
	Env        map[string]string `json:"env,omitempty"`
	Secrets    map[string]string `json:"secrets,omitempty"` // variable name to secret name
	Labels     map[string]string `json:"labels,omitempty"`
	User       string            `json:"user,omitempty"`
	Fetch      []Fetch           `json:"fetch,omitempty"`
	JVMOptions string            `json:"jvm_options,omitempty"`

	Image   string   `json:"image,omitempty"`
	Network Network  `json:"network,omitempty"`
	Volumes []Volume `json:"volumes,omitempty"`
	Docker  *Docker  `json:"docker,omitempty"`

	Sidecars []Sidecar `json:"sidecars,omitempty"`

	Resources Resources `json:"resources,omitzero"`
	Ports     Ports     `json:"ports,omitempty"`
	Role      string    `json:"role,omitempty"`
	Revocable *bool     `json:"revocable,omitempty"`
	Priority  *int      `json:"priority,omitempty"` // higher goes first
	Placement Placement `json:"placement,omitzero"`
	Executor  *Executor `json:"executor,omitempty"`

	Health      *Health      `json:"health,omitempty"`
	Unreachable *Unreachable `json:"unreachable,omitempty"`
	KillGrace   *Duration    `json:"kill_grace,omitempty"`

	Retries *int      `json:"retries,omitempty"`
	Timeout *Duration `json:"timeout,omitempty"`
	Inputs  []Input   `json:"inputs,omitempty"`
}

// Stage is a set of like tasks with every default resolved: a whole service or batch job, or one step.
// Its Ports end with those of its sidecars, and with sidecars it always has an Executor.
type Stage struct {
	Name      string // empty outside workflows
	Instances int
	Needs     []int // indexes of the stages that must finish first
	NeededBy  []int
	Template

	Need         resource.Amounts // of one task with its sidecars, without its executor
	MaxMem       resource.Milli   // the cap for retries after running out of memory; at least Need.Mem
	Priority     int
	Revocable    bool
	Retries      int
	Timeout      Duration // Forever if none
	Patience     Duration
	ReplaceAfter Duration
	KillGrace    Duration

	constraints Fingerprint // zero unless the stage came from Spec.Stages
}

// Duration is written like 30s or 2m, or as "forever" or "never".
type Duration time.Duration

// Forever is a wait that never ends.
const Forever Duration = math.MaxInt64

// Count is a number of CPUs or GPUs.
type Count resource.Milli

// Size is an amount of memory or disk. Bare numbers are MiB.
type Size resource.Milli

// Resources is what one task or executor needs.
type Resources struct {
	CPUs   Count `json:"cpus,omitempty"`
	Mem    Size  `json:"mem,omitempty"`
	Disk   Size  `json:"disk,omitempty"`
	GPUs   Count `json:"gpus,omitempty"`
	MaxMem Size  `json:"max_mem,omitempty"`
}

// Amounts returns what must fit an offer.
func (r Resources) Amounts() resource.Amounts {
	return resource.Amounts{CPUs: resource.Milli(r.CPUs), Mem: resource.Milli(r.Mem), Disk: resource.Milli(r.Disk), GPUs: resource.Milli(r.GPUs)}
}

// Ports is written as a count or as a list, whose items may be numbers or names.
type Ports []Port

// Port is one port of a task.
type Port struct {
	Name      string `json:"name,omitempty"`
	Host      uint16 `json:"host,omitempty"` // zero takes any
	Container uint16 `json:"container,omitempty"`
	Protocol  string `json:"protocol,omitempty"`
}

// Spread says how a job's tasks are dealt over hosts.
type Spread string

// The ways to spread over hosts.
const (
	Greedy     Spread = "greedy"
	Separate   Spread = "separate"
	Optimistic Spread = "optimistic"
)

// Placement limits and ranks the agents that a task may use.
type Placement struct {
	RackSensitive bool              `json:"rack_sensitive,omitempty"`
	Racks         []string          `json:"racks,omitempty"`
	Agents        Spread            `json:"agents,omitempty"`
	Attributes    map[string]string `json:"attributes,omitempty"`
	Rules         []Rule            `json:"rules,omitempty"`
	PreferHosts   []string          `json:"prefer_hosts,omitempty"`
	Patience      *Duration         `json:"patience,omitempty"`
}

// Health is a check that the agent runs. Exactly one of HTTP, TCP and Command is set.
type Health struct {
	HTTP     string    `json:"http,omitempty"`
	TCP      bool      `json:"tcp,omitempty"`
	Command  string    `json:"command,omitempty"`
	Port     PortRef   `json:"port,omitempty"`
	Interval Duration  `json:"interval,omitempty"`
	Timeout  Duration  `json:"timeout,omitempty"`
	Grace    *Duration `json:"grace,omitempty"`
	Failures int       `json:"failures,omitempty"`
}

// PortRef is the name or the index of one of a task's ports. Empty means the first.
type PortRef string

// Share is a number of instances, or a percentage of them.
type Share struct {
	Value   int
	Percent bool
}

// Budget limits how far Berth's own moves take a service from its count.
type Budget struct {
	MaxUnavailable *Share `json:"max_unavailable,omitempty"`
	MaxSurge       *Share `json:"max_surge,omitempty"`
}

// OnFailure is what a failed deploy leads to.
type OnFailure string

// The answers to a failed deploy.
const (
	Rollback OnFailure = "rollback"
	Pause    OnFailure = "pause"
)

// Deploy paces the change from one version to the next.
type Deploy struct {
	MinHealthy *Duration `json:"min_healthy,omitempty"`
	// Deadline is the longest time in which no further instance proves healthy.
	Deadline  Duration  `json:"deadline,omitempty"`
	OnFailure OnFailure `json:"on_failure,omitempty"`
	// Canary is how many instances get a new version first. The rest follow when it is promoted.
	Canary *Share `json:"canary,omitempty"`
	// PromoteAfter promotes a version whose canaries have been proven for this long. Without it, a person does.
	PromoteAfter *Duration `json:"promote_after,omitempty"`
}

// Unreachable says when a task on an unreachable agent is given up.
type Unreachable struct {
	ReplaceAfter *Duration `json:"replace_after,omitempty"`
}

// Overlap is what a scheduled time does while an earlier run is active.
type Overlap string

// The overlap policies.
const (
	Skip    Overlap = "skip"
	Queue   Overlap = "queue"
	Allow   Overlap = "allow"
	Replace Overlap = "replace"
)

// CatchUp says which scheduled times still run when they passed while Berth was down.
// The zero value runs none.
type CatchUp struct {
	Latest bool     // only the most recent one
	Within Duration // each one that is at most this old
}

// Input gives one instance its value and its own preferred hosts.
type Input struct {
	Value       string   `json:"value"`
	PreferHosts []string `json:"prefer_hosts,omitempty"`
}

// Executor lets instances share one executor.
type Executor struct {
	Slots     int               `json:"slots,omitempty"`
	Resources Resources         `json:"resources,omitzero"`
	Ports     Ports             `json:"ports,omitempty"`
	Command   string            `json:"command,omitempty"` // empty for Mesos's default executor
	Fetch     []Fetch           `json:"fetch,omitempty"`
	Directory string            `json:"directory,omitempty"`
	Settings  map[string]string `json:"settings,omitempty"` // passed on in each task's data
}

// Fetch is a file that the agent puts in the sandbox. It may be written as its URI alone.
type Fetch struct {
	URI        string `json:"uri"`
	Executable bool   `json:"executable,omitempty"`
	Extract    *bool  `json:"extract,omitempty"`
	Cache      bool   `json:"cache,omitempty"`
	Output     string `json:"output,omitempty"`
}

// Network is a container's network: one of the constants, or the name of a Docker or CNI network on the agents.
type Network string

// The networks that need no name on the agent.
const (
	HostNetwork   Network = "host"
	BridgeNetwork Network = "bridge"
)

// Volume mounts a directory of the host, or else a persistent volume, of which each instance has its own.
type Volume struct {
	Host string `json:"host,omitempty"`

	Name string            `json:"name,omitempty"`
	Size Size              `json:"size,omitempty"`
	Disk resource.DiskKind `json:"disk,omitempty"`

	Container string `json:"container"`
	ReadOnly  bool   `json:"read_only,omitempty"`
}

// Containerizer names what runs an image.
type Containerizer string

// The containerizers.
const (
	DockerContainerizer Containerizer = "docker"
	MesosContainerizer  Containerizer = "mesos"
)

// Entrypoint says what becomes of an image's entry point when the job has args.
type Entrypoint string

// The two readings of args.
const (
	ImageEntrypoint Entrypoint = "image" // the image has one, and args go to it
	NoEntrypoint    Entrypoint = "none"  // args are the program and its arguments
)

// Docker holds the settings of an image.
type Docker struct {
	Containerizer Containerizer `json:"containerizer,omitempty"`
	Entrypoint    Entrypoint    `json:"entrypoint,omitempty"`
	ForcePull     bool          `json:"force_pull,omitempty"`
	Privileged    bool          `json:"privileged,omitempty"`
	Parameters    []Parameter   `json:"parameters,omitempty"`
	Login         string        `json:"login,omitempty"` // the secret that holds a Docker config.json
}

// Parameter is one option of docker run.
type Parameter struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}
