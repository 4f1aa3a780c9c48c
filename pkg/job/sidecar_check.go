package job

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	maxSidecars = 16
	// maxGroupVolumes is low because every process of a task gets each of the job's.
	maxGroupVolumes = 64
)

func (t *Template) normalizeSidecars() *Error {
	if err := checkCount("sidecars", len(t.Sidecars), maxSidecars); err != nil {
		return err
	}
	for i := range t.Sidecars {
		c := &t.Sidecars[i]
		err := cmp.Or(checkPartName(c.Name), c.normalize())
		if first := slices.IndexFunc(t.Sidecars, func(o Sidecar) bool { return o.Name == c.Name }); first < i {
			err = cmp.Or(err, invalid("name", "sidecars[%d] is also called %q", first, c.Name))
		}
		if err != nil {
			return err.at("sidecars", i)
		}
	}
	return nil
}

func (c *Sidecar) normalize() *Error {
	if c.Resources.MaxMem != 0 {
		return invalid("resources.max_mem", "has no meaning for a sidecar: only the main process is given more memory")
	}
	if c.Health != nil && c.Health.Command == "" && c.Ports == nil {
		return invalid("health", "needs a port to check, and the sidecar has none; add ports: 1")
	}
	own := c.alone()
	err := cmp.Or(checkCount("volumes", len(c.Volumes), maxGroupVolumes), own.normalize())
	c.Docker = own.Docker
	return err
}

// alone returns a template of what the sidecar itself sets. It shares the sidecar's lists.
func (c *Sidecar) alone() *Template {
	own := c.template(&Template{})
	own.Executor, own.Volumes = nil, c.Volumes
	return &own
}

// checkUncheckedSidecars refuses health checks where tasks run to their end.
func (t *Template) checkUncheckedSidecars() *Error {
	if i := slices.IndexFunc(t.Sidecars, func(c Sidecar) bool { return c.Health != nil }); i >= 0 {
		return invalid("health", "has no meaning for the sidecar of a task that runs to its end; it needs kind: service or kind: system").at("sidecars", i)
	}
	return nil
}

// checkSidecars checks the sidecars of a complete template, whose main process has this footprint.
func (t *Template) checkSidecars(main footprint) *Error {
	switch {
	case t.Sidecars == nil:
		return nil
	case t.Executor != nil:
		return invalid("executor", "cannot be used with sidecars, since each task then has an executor of its own")
	case t.Network == BridgeNetwork:
		return invalid("network", "bridge cannot be used with sidecars; use the host's network, or name a CNI network")
	case len(t.Volumes) > maxGroupVolumes:
		return invalid("volumes", "%d is more than the limit of %d for a job with sidecars", len(t.Volumes), maxGroupVolumes)
	}
	ports, text := t.allPorts(), main.text()
	if len(ports) > MaxPorts {
		return invalid("sidecars", "with theirs a task has %d ports, more than the limit of %d", len(ports), MaxPorts)
	}
	for i := range t.Sidecars {
		c := &t.Sidecars[i]
		f := c.alone().footprint()
		if err := c.check(t, ports, f); err != nil {
			return err.at("sidecars", i)
		}
		text += f.text() + main.labels + main.volumes
	}
	return cmp.Or(checkTaskText(text), t.checkMemberPorts())
}

// check takes the ports of the whole task, since each process gets variables for all of them.
func (c *Sidecar) check(main *Template, ports Ports, f footprint) *Error {
	if c.Command == "" && c.Args == nil && c.Image == "" {
		return invalid("command", "there is nothing to run: set command, args or image")
	} else if c.Resources.Mem == 0 {
		return invalid("resources.mem", "is required and must be above zero")
	}
	for i, v := range c.Volumes {
		switch {
		case !v.Persistent():
		case v.Size != 0 || v.Disk != "":
			return invalid("", "a sidecar only mounts a persistent volume; give its size and disk under the job's volumes").at("volumes", i)
		case !slices.ContainsFunc(main.Volumes, func(o Volume) bool { return o.Name == v.Name }):
			return invalid("name", "the job has no persistent volume called %q", v.Name).at("volumes", i)
		}
	}
	whole := c.template(main)
	whole.Network, whole.Ports = "", ports
	return cmp.Or(whole.checkRunnable(f), whole.checkContainer(), whole.checkLaunchSize(f, 0), whole.checkMounts(len(whole.Volumes)-len(c.Volumes)))
}

// allPorts returns those of a template that is not yet a stage's, followed by its sidecars'.
func (t *Template) allPorts() Ports {
	ports := slices.Clip(t.Ports)
	for i := range t.Sidecars {
		ports = append(ports, t.Sidecars[i].Ports...)
	}
	return ports
}

// checkMemberPorts refuses what two processes of a task both claim. Mesos gives a host port to one of them, whatever the protocol.
func (t *Template) checkMemberPorts() *Error {
	owners := map[string]string{}
	claim := func(owner string, ports Ports) *Error {
		for i, port := range ports {
			var claims []string
			if port.Name != "" {
				claims = append(claims, port.Variable())
			}
			if port.Host != 0 {
				claims = append(claims, fmt.Sprint("port ", port.Host))
			}
			if port.Container != 0 && t.OwnNetwork() {
				claims = append(claims, fmt.Sprint("container port ", port.Container))
			}
			for _, what := range claims {
				if first := cmp.Or(owners[what], owner); first != owner {
					return invalid("", "%s already takes %s", first, what).at("ports", i)
				}
				owners[what] = owner
			}
		}
		return nil
	}
	err := claim("the main process", t.Ports)
	for i := 0; err == nil && i < len(t.Sidecars); i++ {
		err = claim("the sidecar "+t.Sidecars[i].Name, t.Sidecars[i].Ports).at("sidecars", i)
	}
	return err
}
