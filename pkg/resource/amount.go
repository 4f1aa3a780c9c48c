// Package resource does the arithmetic of Mesos resources in integers: what an offer holds,
// whether a task fits, and which parts it takes.
package resource

// Milli is an amount in thousandths, the precision of Mesos: of a CPU, of a GPU or of a MiB.
type Milli int64

// Unit is one CPU, one GPU or one MiB.
const Unit Milli = 1000

// Amounts holds one amount of each scalar resource.
type Amounts struct {
	CPUs Milli `json:"cpus,omitempty"`
	Mem  Milli `json:"mem,omitempty"`
	Disk Milli `json:"disk,omitempty"`
	GPUs Milli `json:"gpus,omitempty"`
}

// Plus returns the sum.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{a.CPUs + b.CPUs, a.Mem + b.Mem, a.Disk + b.Disk, a.GPUs + b.GPUs}
}

// Minus returns the difference, and zero for each resource of which b has more.
func (a Amounts) Minus(b Amounts) Amounts {
	return Amounts{max(a.CPUs-b.CPUs, 0), max(a.Mem-b.Mem, 0), max(a.Disk-b.Disk, 0), max(a.GPUs-b.GPUs, 0)}
}

// Covers reports whether a has at least as much of everything as b.
func (a Amounts) Covers(b Amounts) bool {
	return a.CPUs >= b.CPUs && a.Mem >= b.Mem && a.Disk >= b.Disk && a.GPUs >= b.GPUs
}
