package marathon

import (
	"cmp"
	"regexp"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
)

var numberPattern = regexp.MustCompile(`^[0-9-]+$`)

func (a *app) readNetwork(container, docker *object) {
	mappings := either(container.get("portMappings"), docker.get("portMappings"))
	definitions := a.portDefinitions()
	fixed := a.get("requirePorts").flag()
	if a.spec.Network = a.ownNetwork(docker.get("network")); a.spec.Network == "" {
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
	bridged := a.spec.Network == job.BridgeNetwork
	for _, v := range mappings.list() {
		o := v.object()
		a.noteServicePort(o.get("servicePort"))
		if !bridged && !o.get("hostPort").present() {
			v.note("also gets a port of the host, which is what Berth's endpoints list")
		}
		a.addPort(o, job.Port{Host: o.get("hostPort").port(), Container: o.get("containerPort").port()})
	}
	if bridged && !mappings.present() {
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

// ownNetwork returns the network for which the app leaves the host's, or "". It reads the old form and that of
// Marathon 1.5. A network that Berth cannot join becomes the bridge, which an app without an image cannot use.
func (a *app) ownNetwork(old value) (network job.Network) {
	choose := func(mode value, word string, name value) {
		switch word {
		case "HOST":
			return
		case "BRIDGE", "CONTAINER/BRIDGE":
			if a.spec.Image == "" {
				mode.lose("a bridge needs an image")
			}
		case "NONE":
			mode.lose("Marathon's tasks have ports, and the network none has not")
		case "USER", "CONTAINER", "":
			if name.text() == "" {
				mode.lose("Marathon's default network is not known here; give its name")
			} else if network != "" {
				name.lose("a task joins only one network")
			} else {
				network, a.sources["network"] = job.Network(name.text()), name
			}
		default:
			mode.fail("%.100q is not a network mode", mode.text())
		}
		network = cmp.Or(network, job.BridgeNetwork)
	}
	networks, address := a.get("networks"), a.get("ipAddress").object()
	either(networks, old)
	switch {
	case old.set():
		choose(old, old.word(), address.get("networkName"))
	case address.present():
		choose(address.value, "USER", address.get("networkName"))
	}
	for _, field := range []string{"groups", "labels", "discovery"} {
		address.get(field).loseIfSet("a network is joined by its name alone")
	}
	address.finish()
	for _, v := range networks.list() {
		o := v.object()
		choose(o.get("mode"), o.get("mode").word(), o.get("name"))
		o.finish()
	}
	if network == job.BridgeNetwork && a.spec.Image == "" {
		return ""
	}
	return network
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
