package job

// Limits of one job.
const (
	MaxInstances      = 1_000_000 // of a job, with all its steps together
	MaxSteps          = 100_000
	MaxHealthFailures = 10_000
	MaxPorts          = 1000

	maxName         = 100
	maxPortName     = 63 // a label in DNS
	maxRetries      = 10_000
	maxSlots        = 10_000
	maxPriority     = 1_000_000
	maxEntries      = 10_000    // of env, labels, args and the like
	maxText         = 128 << 10 // Linux starts no process with a longer argument or variable
	maxTaskText     = 1 << 20   // every launch carries it, and Linux gives a process about twice as much
	maxCountedPorts = 1_000_000
	// maxInherited bounds the work of resolving a workflow: its steps times the entries that each inherits.
	maxInherited = 5_000_000
)
