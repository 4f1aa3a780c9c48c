package job

// Stages resolves a normalized spec.
func (s *Spec) Stages() []*Stage {
	return []*Stage{{Template: s.Template, Need: s.Resources.Amounts()}}
}
