package job

import (
	"cmp"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The protocols of a port.
const (
	TCP       = "tcp"
	UDP       = "udp"
	UDPAndTCP = "udp,tcp"
)

// A port's name holds a letter, so that it is never taken for an index.
var portNamePattern = regexp.MustCompile(`^[\w-]*[A-Za-z][\w-]*$`)

// Variable returns the name of the variable that holds a named port, such as PORT_HTTP.
func (p Port) Variable() string {
	return "PORT_" + strings.ToUpper(strings.ReplaceAll(p.Name, "-", "_"))
}

// Protocols yields tcp, udp or both.
func (p Port) Protocols() iter.Seq[string] { return strings.SplitSeq(p.Protocol, ",") }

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

// resolvePort turns the number of one of the ports into its index, unless it is an index.
func (h *Health) resolvePort(ports Ports) {
	number, err := strconv.ParseUint(string(h.Port), 10, 16)
	if err != nil || number == 0 || h.PortIndex(ports) >= 0 {
		return
	}
	// What the task listens on comes first, since that is what the check asks.
	for _, numberOf := range []func(Port) uint16{func(p Port) uint16 { return p.Container }, func(p Port) uint16 { return p.Host }} {
		if i := slices.IndexFunc(ports, func(p Port) bool { return uint64(numberOf(p)) == number && p.Protocol != UDP }); i >= 0 {
			h.Port = PortRef(strconv.Itoa(i))
			return
		}
	}
}

func (p Ports) normalize() *Error {
	if len(p) > MaxPorts {
		return tooMany("ports", len(p), MaxPorts)
	}
	owners := map[string]int{} // of variables, and of fixed ports such as 53/udp
	claim := func(i int, field, what string) *Error {
		if first, taken := owners[what]; taken {
			return invalid(field, "ports[%d] already takes %s", first, what)
		}
		owners[what] = i
		return nil
	}
	for i := range p {
		port := &p[i]
		err := port.normalize()
		if port.Name != "" {
			err = cmp.Or(err, claim(i, "name", port.Variable()))
		}
		for protocol := range port.Protocols() {
			if port.Host != 0 {
				err = cmp.Or(err, claim(i, "host", fmt.Sprintf("%d/%s", port.Host, protocol)))
			}
		}
		if err != nil {
			return err.at("ports", i)
		}
	}
	return nil
}

func (p *Port) normalize() *Error {
	if p.Name != "" && (len(p.Name) > maxPortName || !portNamePattern.MatchString(p.Name)) {
		return invalid("name", "%.100q must be at most %d letters, digits, - and _, with at least one letter", p.Name, maxPortName)
	}
	switch protocol := strings.ReplaceAll(fold(p.Protocol), " ", ""); protocol {
	case "", TCP, UDP, UDPAndTCP:
		p.Protocol = cmp.Or(protocol, TCP)
	case "tcp,udp":
		p.Protocol = UDPAndTCP
	default:
		return invalid("protocol", "%.100q is not %s, %s or %q", p.Protocol, TCP, UDP, UDPAndTCP)
	}
	return nil
}
