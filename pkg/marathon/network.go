package marathon

import (
	"regexp"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
)

const noVirtualNetworks = "Berth has only the host's network and a bridge"

var numberPattern = regexp.MustCompile(`^[0-9-]+$`)

func (a *app) readNetwork(container, docker *object) {
	mappings := either(container.get("portMappings"), docker.get("portMappings"))
	definitions := a.portDefinitions()
	fixed := a.get("requirePorts").flag()
	if !a.ownNetwork(docker.get("network")) || a.spec.Image == "" {
		if mappings.set() {
			mappings.note("has no effect on the host's network, in Marathon or here")
		}
		for _, v := range definitions {
			a.readPortDefinition(v, fixed)
		}
		if definitions == nil {
			a.spec.Ports = job.Ports{{}}
		}
		return
	}
	a.spec.Network = job.BridgeNetwork
	for _, v := range mappings.list() {
		o := v.object()
		a.noteServicePort(o.get("servicePort"))
		a.addPort(o, job.Port{Host: o.get("hostPort").port(), Container: o.get("containerPort").port()})
	}
	if !mappings.present() {
		a.spec.Ports = job.Ports{{}}
	}
	// Marathon makes a mapping for each port definition that lacks one.
	for len(a.spec.Ports) < len(definitions) {
		a.spec.Ports = append(a.spec.Ports, job.Port{})
	}
}

// portDefinitions returns nil if the app names no ports, and an empty list if it asks for none.
func (a *app) portDefinitions() []value {
	definitions, numbers := a.get("portDefinitions"), a.get("ports")
	if !definitions.present() {
		a.sources["ports"] = numbers
		return numbers.list()
	}
	// The API answers with both.
	if numbers.set() && len(numbers.list()) != len(definitions.list()) {
		numbers.fail("does not match portDefinitions")
	}
	a.sources["ports"] = definitions
	return definitions.list()
}

// ownNetwork reports whether the app leaves the host's network, in the old form or that of Marathon 1.5.
func (a *app) ownNetwork(old value) bool {
	own := false
	choose := func(mode value, word string) {
		switch word {
		case "HOST":
			return
		case "BRIDGE", "CONTAINER/BRIDGE":
			if a.spec.Image == "" {
				mode.lose("a bridge needs an image")
			}
		case "USER", "NONE", "CONTAINER", "":
			mode.lose(noVirtualNetworks)
		default:
			mode.fail("%.100q is not a network mode", mode.text())
		}
		own = true
	}
	networks := a.get("networks")
	if either(networks, old); old.set() {
		choose(old, old.word())
	}
	for _, v := range networks.list() {
		o := v.object()
		choose(o.get("mode"), o.get("mode").word())
		o.ignore("name")
		o.finish()
	}
	if address := a.get("ipAddress"); address.present() && old.word() != "HOST" {
		address.lose(noVirtualNetworks)
		own = true
	}
	return own
}

// readPortDefinition takes the number as a host port only under requirePorts. Otherwise it is a service port.
func (a *app) readPortDefinition(v value, fixed bool) {
	number, details := v, value{im: v.im, path: v.path, line: v.line}.object()
	if v.node.Kind == document.Map {
		details = v.object()
		number = details.get("port")
	}
	var port job.Port
	if fixed {
		port.Host = number.port()
	} else {
		a.noteServicePort(number)
	}
	a.addPort(details, port)
}

func (a *app) noteServicePort(v value) {
	if port := v.port(); port != 0 {
		v.note("%d is a service port, which belongs in the load balancer; tasks do not listen on it", port)
	}
}

func (a *app) addPort(details *object, port job.Port) {
	port.Name, port.Protocol = details.get("name").text(), details.get("protocol").text()
	if numberPattern.MatchString(port.Name) {
		details.get("name").lose("a port's name needs a letter")
		port.Name = ""
	}
	details.get("labels").loseIfSet("ports have no labels; virtual IPs are a load balancer's work")
	details.finish()
	add(a, "ports", &a.spec.Ports, port, details.value)
}
