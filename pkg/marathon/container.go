package marathon

import (
	"path"

	"github.com/berth-scheduler/berth/pkg/job"
)

func (a *app) readContainer() {
	container := a.get("container").object()
	docker := container.get("docker").object()
	a.sources["image"], a.sources["docker"] = docker.get("image"), docker.value
	a.spec.Image = docker.get("image").text()
	a.spec.Docker = &job.Docker{ForcePull: docker.get("forcePullImage").flag()}
	if docker.set() && a.spec.Image == "" {
		docker.get("image").fail("is required")
	}
	switch engine := container.get("type"); engine.word() {
	case "", "DOCKER":
	case "MESOS":
		if a.spec.Image != "" {
			a.spec.Docker.Containerizer = job.MesosContainerizer
		}
	default:
		engine.fail("%.100q is not DOCKER or MESOS", engine.text())
	}
	if a.spec.Docker.Containerizer == job.MesosContainerizer {
		a.readMesosImage(docker)
	} else {
		a.readDockerOptions(docker)
	}
	for _, v := range container.get("volumes").list() {
		a.readVolume(v.object())
	}
	a.get("residency").loseIfSet("tasks are not tied to an agent's disk")
	a.readNetwork(container, docker)
	docker.finish()
	container.finish()
}

func (a *app) readMesosImage(docker *object) {
	if config := docker.get("pullConfig"); config.set() {
		a.spec.Docker.Login, a.sources["docker.login"] = secretName(config.object(), a.secrets()), config
	}
	if a.spec.Args != nil {
		a.spec.Docker.Entrypoint = job.ImageEntrypoint
		a.get("args").note("go to the image's entry point; if it has none, set docker.entrypoint to none and put the program first")
	}
	docker.get("credential").loseIfSet("put a Docker config.json in a secret, and name it in docker.login")
}

func (a *app) readDockerOptions(docker *object) {
	a.spec.Docker.Privileged, a.sources["docker.privileged"] = docker.get("privileged").flag(), docker.get("privileged")
	namesUser := a.spec.User != ""
	for _, v := range docker.get("parameters").list() {
		o := v.object()
		parameter := job.Parameter{Key: o.get("key").text(), Value: o.get("value").text()}
		namesUser = namesUser || parameter.Key == "user"
		o.finish()
		add(a, "docker.parameters", &a.spec.Docker.Parameters, parameter, v)
	}
	if a.spec.Image != "" && !namesUser {
		docker.get("image").note("will run as Berth's default user, not as the image's; set user if it needs another")
	}
}

func (a *app) readVolume(o *object) {
	host, mode := o.get("hostPath"), o.get("mode")
	switch {
	case o.get("persistent").present():
		o.get("persistent").lose("the import carries no persistent volume over; give the job one with name and size under volumes")
	case o.get("external").present():
		o.get("external").lose("Berth has no external volumes")
	case o.get("secret").present():
		o.get("secret").lose("secrets reach a task as variables, not as files")
	case !path.IsAbs(host.text()):
		host.lose("only an absolute path of the host can be mounted")
	case mode.word() != "RO" && mode.word() != "RW":
		mode.fail("%.100q is not RO or RW", mode.text())
	default:
		add(a, "volumes", &a.spec.Volumes, job.Volume{Host: host.text(), Container: o.get("containerPath").text(), ReadOnly: mode.word() == "RO"}, o.value)
		o.finish()
	}
}
