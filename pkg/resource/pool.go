package resource

// Kind is a resource's name in Mesos.
type Kind string

// The resources that Berth schedules.
const (
	CPUs  Kind = "cpus"
	Mem   Kind = "mem"
	Disk  Kind = "disk"
	GPUs  Kind = "gpus"
	Ports Kind = "ports"
)

// Range is the ports from First to Last, both included.
type Range struct {
	First uint16 `json:"first"`
	Last  uint16 `json:"last"`
}

// PortSet is a list of ranges that ascend and do not overlap.
type PortSet []Range

// Part is one entry of an offer, or the share of one that a task takes.
type Part struct {
	Kind      Kind
	Amount    Milli   // unless Kind is Ports
	Ports     PortSet // if Kind is Ports
	Reserved  bool
	Revocable bool
	// Origin is whatever else Mesos must be told to recognise the part, such as its reservation.
	// It is opaque here, and copied into every share.
	Origin string
}

// Pool is a list of parts, in which one kind may appear several times.
type Pool []Part
