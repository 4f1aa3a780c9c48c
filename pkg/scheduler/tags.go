package scheduler

import (
	"fmt"
	"hash/crc32"

	"github.com/berth-scheduler/berth/pkg/state"
)

// A tag names what an operator saw. A command that carries one is refused if somebody has changed that since.

// Tag names one revision of a job.
func Tag(j *state.Job) string { return fmt.Sprintf("%08x-%d", j.Key.UID, j.Revision) }

// MachineTag names what operators want of a rack, or of a host and its rack. A drain's progress does not change it.
func MachineTag(s *state.Reader, target state.Target) string {
	intents := []*state.Intent{s.Intent(target)}
	if agent := s.FindAgent(target.Name); target.Scope == state.HostScope && agent != nil {
		over := s.IntentsOver(agent.Host, agent.Rack)
		intents = over[:]
	}
	var wanted []byte
	for _, i := range intents {
		if i != nil {
			wanted = fmt.Appendln(wanted, i.Target.Scope, i.Want, i.Since, i.Deadline, i.KillAtDeadline, i.Forget, i.Volumes)
		}
	}
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(wanted))
}

// BrakeTag names one pull of the brake, or its being off.
func BrakeTag(b *state.Brake) string {
	if b == nil {
		return "off"
	}
	return fmt.Sprint(b.Cause, "-", int64(b.Since))
}
