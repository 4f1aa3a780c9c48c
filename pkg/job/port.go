package job

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The protocols of a port.
const (
	TCP = "tcp"
	UDP = "udp"
)

// A port's name starts with a letter, so that it is never taken for an index.
var portNamePattern = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,62}$`)

func (p *Ports) expand(text string) error {
	count, ok := parseWhole(text)
	if !ok || count < 0 || count > MaxPorts {
		return fmt.Errorf("%.100q is not a count from 0 to %d; for a port number, write [{host: N}] or [{container: N}]", text, MaxPorts)
	}
	*p = make(Ports, count)
	return nil
}

// Variable returns the name of the variable that holds a named port, such as PORT_HTTP.
func (p Port) Variable() string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(p.Name, "-", "_"))
}

// PortIndex returns the index of the port that the check uses, or -1 if there is no such port.
func (h *Health) PortIndex(ports Ports) int {
	index, err := strconv.Atoi(cmp.Or(string(h.Port), "0"))
	if err != nil {
		return slices.IndexFunc(ports, func(p Port) bool { return p.Name == string(h.Port) })
	}
	if index < 0 || index >= len(ports) {
		return -1
	}
	return index
}

func (p Ports) normalize() *Error {
	if len(p) > MaxPorts {
		return invalid("ports", "%d is more than the limit of %d", len(p), MaxPorts)
	}
	names, numbers := map[string]int{}, map[Port]int{}
	for i := range p {
		port := &p[i]
		if err := oneOf("protocol", &port.Protocol, TCP, UDP); err != nil {
			return err.at("ports", i)
		}
		port.Protocol = cmp.Or(port.Protocol, TCP)
		if port.Name != "" {
			if !portNamePattern.MatchString(port.Name) {
				return invalid("name", "%.100q must be a letter followed by at most 62 letters, digits, - and _", port.Name).at("ports", i)
			}
			if first, taken := names[port.Variable()]; taken {
				return invalid("name", "ports[%d] already sets %s", first, port.Variable()).at("ports", i)
			}
			names[port.Variable()] = i
		}
		fixed := Port{Host: port.Host, Protocol: port.Protocol}
		if first, taken := numbers[fixed]; taken && port.Host != 0 {
			return invalid("host", "ports[%d] already takes %d/%s", first, port.Host, port.Protocol).at("ports", i)
		}
		numbers[fixed] = i
	}
	return nil
}
