package job

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

var (
	parameterPattern   = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	numericUserPattern = regexp.MustCompile(`^[0-9]+(:[0-9]+)?$`)
)

func (t *Template) normalizeContainer() *Error {
	if hasSpace(t.Image) || strings.HasPrefix(t.Image, "-") {
		return invalid("image", "%.100q is not the name of an image", t.Image)
	}
	if t.Docker != nil && reflect.ValueOf(*t.Docker).IsZero() {
		t.Docker = nil
	}
	return cmp.Or(t.normalizeVolumes(), t.Network.normalize(), t.Docker.normalize().under("docker"))
}

func climbs(name string) bool { return strings.Contains("/"+name+"/", "/../") }

func (d *Docker) normalize() *Error {
	if d == nil {
		return nil
	}
	if err := cmp.Or(
		oneOf("containerizer", &d.Containerizer, DockerContainerizer, MesosContainerizer),
		oneOf("entrypoint", &d.Entrypoint, ImageEntrypoint, NoEntrypoint),
	); err != nil {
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

// hasExecutor reports whether tasks run in an executor that Berth describes, and not in the one that Mesos starts for a single task.
func (t *Template) hasExecutor() bool { return t.Executor != nil || t.Sidecars != nil }

func (t *Template) usesDefaultExecutor() bool {
	return t.Sidecars != nil || t.Executor != nil && t.Executor.Command == ""
}

// HasParameter reports whether the template sets any of these options of docker run.
func (t *Template) HasParameter(keys ...string) bool {
	return t.Docker != nil && slices.ContainsFunc(t.Docker.Parameters, func(p Parameter) bool { return slices.Contains(keys, p.Key) })
}

// NumericUser reports whether a user is written as UID or UID:GID. Only Docker takes those: Mesos looks users up by name.
func NumericUser(user string) bool { return numericUserPattern.MatchString(user) }

// checkContainer refuses what the template's containerizer would ignore, or would do in another way than is written.
func (t *Template) checkContainer() *Error {
	switch {
	case t.Image == "" && t.Docker != nil:
		return invalid("docker", "has no meaning without an image")
	case t.Image == "" && NumericUser(t.User):
		return invalid("user", "%q is a number, and without an image Mesos takes only the name of a user of the agent", t.User)
	case t.Docker != nil && t.Docker.Entrypoint != "" && !t.argsStartImage():
		return invalid("docker.entrypoint", "has no meaning without args, or with executor.command")
	case t.Docker != nil && t.Docker.Entrypoint != "" && t.HasParameter("entrypoint"):
		return invalid("docker.entrypoint", "cannot be used with the Docker parameter entrypoint")
	case t.Containerizer() == DockerContainerizer:
		return cmp.Or(t.checkNetwork(), t.checkForDocker())
	case t.Image != "":
		return cmp.Or(t.checkNetwork(), t.checkImageForMesos())
	}
	return t.checkNetwork()
}

// argsStartImage reports whether args reach the image. A custom executor gets them as data.
func (t *Template) argsStartImage() bool {
	return t.Args != nil && (t.Executor == nil || t.usesDefaultExecutor())
}

// ArgsNameProgram reports whether the first of args is the program, and not an argument of an image's entry point.
func (t *Template) ArgsNameProgram() bool {
	return len(t.Args) > 0 && (t.Image == "" || t.Docker != nil && t.Docker.Entrypoint == NoEntrypoint)
}

func (t *Template) checkForDocker() *Error {
	docker := valueOr(t.Docker, Docker{})
	wantsGPUs := t.Resources.GPUs > 0 || t.Executor != nil && t.Executor.Resources.GPUs > 0
	switch {
	case t.usesDefaultExecutor():
		return invalid("docker.containerizer", "Mesos's default executor, which executor and sidecars call for, runs images only with the mesos containerizer")
	case docker.Login != "":
		return invalid("docker.login", "works only with the mesos containerizer; the docker one uses the agent's --docker_config")
	case wantsGPUs && !docker.Privileged && !t.HasParameter("gpus", "device", "runtime"):
		return invalid("resources.gpus", "the docker containerizer reserves GPUs but gives the container no device; set docker.containerizer: mesos")
	}
	return nil
}

func (t *Template) checkImageForMesos() *Error {
	docker := valueOr(t.Docker, Docker{})
	why := "mesos"
	if docker.Containerizer == "" && docker.Login != "" {
		why = "mesos, which docker.login needs"
	} else if docker.Containerizer == "" {
		why = "mesos, which the default executor needs"
	}
	const needsDocker = "works only with the docker containerizer, and this job's is %s"
	switch {
	case docker.Privileged:
		return invalid("docker.privileged", needsDocker, why)
	case docker.Parameters != nil:
		return invalid("docker.parameters", needsDocker, why)
	case NumericUser(t.User):
		return invalid("user", "a number "+needsDocker+"; name a user of the agent", why)
	case t.argsStartImage() && docker.Entrypoint == "":
		// Given no entry point, Mesos runs the first word of the image's CMD with the args, where Docker runs the args.
		return invalid("args", "can be read in two ways, since this job's containerizer is %s: "+
			"set docker.entrypoint to image if they go to the image's entry point, or to none if the first is the program", why)
	}
	return nil
}
