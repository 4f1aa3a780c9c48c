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

// Max returns the larger amount of each resource.
func (a Amounts) Max(b Amounts) Amounts {
	return Amounts{max(a.CPUs, b.CPUs), max(a.Mem, b.Mem), max(a.Disk, b.Disk), max(a.GPUs, b.GPUs)}
}

// Min returns the smaller amount of each resource.
func (a Amounts) Min(b Amounts) Amounts { return a.Minus(a.Minus(b)) }

// Scalars lists the kinds that Amounts holds.
var Scalars = [...]Kind{CPUs, Mem, Disk, GPUs}

// Of returns the amount of one kind, and zero for a kind that is no scalar.
func (a Amounts) Of(kind Kind) Milli {
	if field := a.field(kind); field != nil {
		return *field
	}
	return 0
}

// With returns a copy in which one scalar kind has this amount.
func (a Amounts) With(kind Kind, amount Milli) Amounts {
	*a.field(kind) = amount
	return a
}

func (a *Amounts) field(kind Kind) *Milli {
	switch kind {
	case CPUs:
		return &a.CPUs
	case Mem:
		return &a.Mem
	case Disk:
		return &a.Disk
	case GPUs:
		return &a.GPUs
	}
	return nil
}
