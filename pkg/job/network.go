package job

import (
	"cmp"
	"regexp"
	"slices"
)

// networkPattern is what both Docker and CNI take for a name. It leaves out Docker's container:NAME.
var networkPattern = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,254}$`)

// noNetwork is Docker's name for a container that has only its loopback interface.
const noNetwork Network = "none"

// normalize keeps the case of a name, since the agent tells Web from web.
func (n *Network) normalize() *Error {
	if word := fold(*n); word == "" || word == HostNetwork || word == BridgeNetwork || word == noNetwork {
		*n = word
	} else if !networkPattern.MatchString(string(*n)) {
		return invalid("network", "%.100q is not host, bridge or the name of a network, which has letters, digits, -, _ and .", string(*n))
	}
	return nil
}

// network returns the network that the template names. If it names none, an image with container
// ports is bridged, since they would otherwise be ignored.
func (t *Template) network() Network {
	mapped := func(p Port) bool { return p.Container != 0 }
	if t.Network == "" && t.Image != "" && t.Executor == nil && t.Sidecars == nil && slices.ContainsFunc(t.Ports, mapped) {
		return BridgeNetwork
	}
	return t.Network
}

// OwnNetwork reports whether a task leaves the host's network, so that its ports are mapped.
func (t *Template) OwnNetwork() bool { return cmp.Or(t.network(), HostNetwork) != HostNetwork }

// InnerPort returns the number that a task listens on, and that its health check asks, for a port that got this host port.
func (t *Template) InnerPort(port Port, host uint16) uint16 {
	if port.Container != 0 && t.OwnNetwork() {
		return port.Container
	}
	return host
}

func (t *Template) checkNetwork() *Error {
	switch {
	case !t.OwnNetwork():
	case t.Image == "" && t.Network == BridgeNetwork:
		return invalid("network", "bridge needs an image")
	case t.Executor != nil:
		return invalid("network", "tasks that share an executor use the host's network")
	case t.Network == noNetwork && t.Containerizer() != DockerContainerizer:
		return invalid("network", "none works only for an image under the docker containerizer")
	case t.Network == noNetwork && t.Ports != nil:
		return invalid("ports", "cannot be reached on the network none")
	case t.Network != "" && t.Network != BridgeNetwork && t.HasParameter("net", "network"):
		return invalid("network", "the Docker parameter network would replace it; keep one of the two")
	}
	return nil
}
