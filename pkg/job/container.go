package job

import (
	"cmp"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

var parameterPattern = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)

func (t *Template) normalizeContainer() *Error {
	if hasSpace(t.Image) || strings.HasPrefix(t.Image, "-") {
		return invalid("image", "%.100q is not the name of an image", t.Image)
	}
	for i, v := range t.Volumes {
		if err := v.check(); err != nil {
			return err.at("volumes", i)
		}
	}
	if t.Docker != nil && reflect.ValueOf(*t.Docker).IsZero() {
		t.Docker = nil
	}
	return cmp.Or(oneOf("network", &t.Network, HostNetwork, BridgeNetwork), t.Docker.normalize().under("docker"))
}

// check refuses colons because Docker is given a volume as host:container:mode.
func (v Volume) check() *Error {
	switch {
	case !path.IsAbs(v.Host) || climbs(v.Host) || strings.Contains(v.Host, ":"):
		return invalid("host", "must be an absolute path without .. or a colon")
	case v.Container == "" || climbs(v.Container) || strings.Contains(v.Container, ":"):
		return invalid("container", "must be a path without .. or a colon")
	}
	return nil
}

func climbs(name string) bool { return strings.Contains("/"+name+"/", "/../") }

func (d *Docker) normalize() *Error {
	if d == nil {
		return nil
	}
	if err := oneOf("containerizer", &d.Containerizer, DockerContainerizer, MesosContainerizer); err != nil {
		return err
	}
	for i, p := range d.Parameters {
		if !parameterPattern.MatchString(p.Key) {
			return invalid("key", "%.100q is not a long option of docker run, written without its dashes", p.Key).at("parameters", i)
		}
		if p.Key == "name" {
			return invalid("key", "Mesos names the container itself").at("parameters", i)
		}
	}
	if d.Login != "" {
		return checkSecret(d.Login).under("login")
	}
	return nil
}

// Containerizer returns what runs the template's image: Docker unless the template says otherwise,
// or has no image, or needs what only the Mesos containerizer has: a login, or the default executor.
func (t *Template) Containerizer() Containerizer {
	if t.Docker != nil && t.Docker.Containerizer != "" {
		return t.Docker.Containerizer
	}
	if t.Image == "" || t.usesDefaultExecutor() || (t.Docker != nil && t.Docker.Login != "") {
		return MesosContainerizer
	}
	return DockerContainerizer
}

// network returns the network that the template names. If it names none, an image with container
// ports is bridged, since they would otherwise be ignored.
func (t *Template) network() Network {
	mapped := slices.ContainsFunc(t.Ports, func(p Port) bool { return p.Container != 0 })
	if t.Network == "" && t.Image != "" && t.Executor == nil && mapped {
		return BridgeNetwork
	}
	return t.Network
}

func (t *Template) usesDefaultExecutor() bool { return t.Executor != nil && t.Executor.Command == "" }

func (t *Template) checkContainer() *Error {
	const needsDocker = "works only with the docker containerizer"
	switch docker := t.Containerizer() == DockerContainerizer; {
	case t.Image == "" && t.Docker != nil:
		return invalid("docker", "has no meaning without an image")
	case t.Image == "" && t.Network == BridgeNetwork:
		return invalid("network", "bridge needs an image")
	case t.Executor != nil && t.Network == BridgeNetwork:
		return invalid("network", "tasks that share an executor use the host's network")
	case docker && t.usesDefaultExecutor():
		return invalid("docker.containerizer", "Mesos's default executor runs images only with the mesos containerizer")
	case docker && t.Docker != nil && t.Docker.Login != "":
		return invalid("docker.login", "works only with the mesos containerizer; the docker one uses the agent's --docker_config")
	case !docker && t.Docker != nil && t.Docker.Privileged:
		return invalid("docker.privileged", needsDocker)
	case !docker && t.Docker != nil && t.Docker.Parameters != nil:
		return invalid("docker.parameters", needsDocker)
	}
	return nil
}
