package job

import (
	"path"
	"slices"

	"github.com/berth-scheduler/berth/pkg/resource"
)

// Sidecar is a process that runs beside each task's main one, in the same task group.
type Sidecar struct {
	Name      string            `json:"name"`
	Command   string            `json:"command,omitempty"`
	Args      []string          `json:"args,omitempty"`
	Image     string            `json:"image,omitempty"`
	Docker    *Docker           `json:"docker,omitempty"`
	Env       map[string]string `json:"env,omitempty"`
	Secrets   map[string]string `json:"secrets,omitempty"`
	Resources Resources         `json:"resources,omitzero"`
	Ports     Ports             `json:"ports,omitempty"`
	Health    *Health           `json:"health,omitempty"`
	// Volumes are mounted besides the job's. One with a name mounts that persistent volume of the job's in another way.
	Volumes []Volume `json:"volumes,omitempty"`
}

// Member is one process of a task: its main one, which has no name, or a sidecar.
type Member struct {
	Name string
	// Template has the member's own ports, which are the stage's from FirstPort on.
	Template
	FirstPort int
}

// Members returns the main process, followed by the sidecars.
func (s *Stage) Members() []Member {
	main := s.Template
	main.Ports = s.Ports[:len(s.Ports)-sizeOf(s.Sidecars, func(c Sidecar) int { return len(c.Ports) })]
	members, ports := []Member{{Template: main}}, len(main.Ports)
	for i := range s.Sidecars {
		members = append(members, Member{s.Sidecars[i].Name, s.Sidecars[i].template(&main), ports})
		ports += len(s.Sidecars[i].Ports)
	}
	return members
}

// Member returns the process with a name, or else one that has nothing but that name.
func (s *Stage) Member(name string) Member {
	for _, m := range s.Members() {
		if m.Name == name {
			return m
		}
	}
	return Member{Name: name}
}

// Checked reports whether any of a task's processes has a health check.
func (t *Template) Checked() bool {
	return t.Health != nil || slices.ContainsFunc(t.Sidecars, func(c Sidecar) bool { return c.Health != nil })
}

// template completes a sidecar with what it shares with the main process.
func (c *Sidecar) template(main *Template) Template {
	var shared []Volume
	for _, v := range main.Volumes {
		if main.Image != "" && c.Image == "" && path.IsAbs(v.Container) { // that path is one of the main process's image
			if !v.Persistent() {
				continue
			}
			v.Container = v.Name
		}
		if !slices.ContainsFunc(c.Volumes, func(own Volume) bool { return own.Container == v.Container || v.Persistent() && own.Name == v.Name }) {
			shared = append(shared, v)
		}
	}
	return Template{
		Command: c.Command, Args: c.Args, Image: c.Image, Docker: c.Docker, Env: c.Env, Secrets: c.Secrets,
		Resources: c.Resources, Ports: c.Ports, Health: c.Health, Volumes: append(shared, c.Volumes...),
		User: main.User, Labels: main.Labels, Network: main.Network, Role: main.Role, KillGrace: main.KillGrace, Executor: groupExecutor(),
	}
}

// groupExecutor is the default executor that runs one task with its sidecars.
func groupExecutor() *Executor { return &Executor{Slots: 1, Resources: leastExecutor} }

// addSidecars makes a stage ask for what its sidecars need too.
func (s *Stage) addSidecars() {
	for _, c := range s.Sidecars {
		s.Need, s.MaxMem = s.Need.Plus(c.Resources.Amounts()), s.MaxMem+resource.Milli(c.Resources.Mem)
		s.Ports, s.Executor = slices.Concat(s.Ports, c.Ports), groupExecutor()
	}
}
