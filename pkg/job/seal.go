package job

// seal holds what is worked out once for a spec that will not change again.
type seal struct {
	of           *Spec // a copy of the spec may be changed, so the seal does not hold for it
	stages       []*Stage
	whole, tasks Fingerprint
	timetable    *timetable // nil without a valid schedule
}

// Sealed returns a normalized spec in a form that answers Stages at once, and Equal and SameTasks too if the
// other is sealed. Sealing takes time in proportion to the spec's size, unless it is sealed already.
// A stored schedule that would now be refused is respelled, with the same times, so that what is shown can be submitted.
// The result shares its lists and maps with s, and neither they nor it may be changed afterwards.
func (s *Spec) Sealed() *Spec {
	if s.sealed() {
		return s
	}
	c := *s
	c.seal, c.Schedule = nil, unambiguous(s.Schedule)
	stages := c.Stages()
	c.seal = &seal{of: &c, stages: stages, whole: c.fingerprint(), tasks: c.tasksFingerprint(stages), timetable: c.timetable()}
	return &c
}

func (s *Spec) sealed() bool { return s.seal != nil && s.seal.of == s }
