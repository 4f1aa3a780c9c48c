package job

import "strings"

// Variables returns the values that Redacted hides, by name: env, and those that Docker parameters set, with the sidecars'.
func (t *Template) Variables() []map[string]string {
	all := []map[string]string{t.Env}
	for _, p := range valueOr(t.Docker, Docker{}).Parameters {
		if name, value, _ := strings.Cut(p.Value, "="); p.Key == "env" {
			all = append(all, map[string]string{name: value})
		}
	}
	for i := range t.Sidecars {
		all = append(all, t.Sidecars[i].alone().Variables()...)
	}
	return all
}
