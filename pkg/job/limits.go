package job

import "cmp"

// Limits of one job. Normalize applies them, so a stored spec that is past one still loads and runs.
const (
	MaxInstances      = 1_000_000 // of a job, with all its steps together
	MaxSteps          = 100_000
	MaxHealthFailures = 10_000
	MaxPorts          = 1000

	maxName         = 100
	maxPortName     = 63  // a label in DNS
	maxIdentifier   = 255 // of a rack, host, user, role or time zone; a name in DNS
	maxKey          = 1024
	maxAttribute    = 1024
	maxImage        = 1024
	maxSchedule     = 1024
	maxRetries      = 10_000
	maxSlots        = 10_000
	maxPriority     = 1_000_000
	maxEntries      = 10_000 // of env, labels, args and the like
	maxMachines     = 1000   // racks or hosts in one list
	maxAttributes   = 100
	maxParameters   = 250
	maxNeeds        = 1_000_000 // of all steps together
	maxText         = 128 << 10 // Linux starts no process with a longer argument or variable
	maxTaskText     = 1 << 20   // every launch carries it, and Linux gives a process about twice as much
	maxJobText      = MaxBytes  // as JSON writes it, which is how it is stored
	maxCountedPorts = 100_000

	// These bound the one thing that steps do not share: the entries of a workflow's map to which a step adds.
	freeCopies    = 50_000
	copiesPerStep = 100
	maxCopies     = 1_000_000
)

// checkLimits bounds the lists and texts that have a lower limit than the general one.
func (t *Template) checkLimits() *Error {
	return cmp.Or(
		checkLength("user", t.User, maxIdentifier),
		checkLength("role", t.Role, maxIdentifier),
		checkLength("image", t.Image, maxImage),
		checkCount("docker.parameters", len(valueOr(t.Docker, Docker{}).Parameters), maxParameters),
		checkCount("placement.attributes", len(t.Placement.Attributes), maxAttributes),
		checkEntries(t.Placement.Attributes, func(_, value string) *Error {
			return checkLength("", value, maxAttribute)
		}).under("placement.attributes"),
	)
}

func checkLength(field, text string, limit int) *Error {
	if len(text) > limit {
		return invalid(field, "is %d bytes long, more than the limit of %d", len(text), limit)
	}
	return nil
}

func checkCount(field string, count, limit int) *Error {
	if count > limit {
		return tooMany(field, count, limit)
	}
	return nil
}
