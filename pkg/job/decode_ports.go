package job

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// firstUserPort is the lowest port that needs no privilege. A number from here on is too large to be meant as a count.
const firstUserPort = 1024

// looksLikeAPort reports whether a count of ports is more likely the number of one.
func looksLikeAPort(count int) bool {
	return count == 80 || count == 443 || count > MaxPorts && count < firstUserPort
}

// decodePorts reads a count, {count: N}, or a list whose items may be short: 8080, 8080:80, 53/udp or a name.
func (d *decoder) decodePorts(n *document.Node, ports *Ports) *Error {
	if n.Kind == document.Map && len(n.Children) == 1 && spelling.Key(n.Children[0].Key) == "count" {
		return d.countPorts(n.Children[0].Text, ports)
	}
	if n.Kind == document.Scalar && !strings.ContainsAny(n.Text, ":/") {
		switch number, _ := spelling.Whole(n.Text); {
		case looksLikeAPort(number):
			return twoReadings(n.Text, fmt.Sprintf("[%d] for the port of that number", number), fmt.Sprintf("{count: %d} for so many ports", number))
		case number < firstUserPort:
			return d.countPorts(n.Text, ports)
		}
	}
	makeList(n)
	if len(n.Children) > MaxPorts {
		return tooMany("", len(n.Children), MaxPorts)
	}
	*ports = make(Ports, len(n.Children))
	for i := range n.Children {
		if err := d.decodePort(&n.Children[i], &(*ports)[i]); err != nil {
			return err.at("", i)
		}
	}
	return nil
}

func (d *decoder) countPorts(text string, ports *Ports) *Error {
	count, err := spelling.Whole(text)
	if err != nil || count < 0 || count > MaxPorts {
		return invalid("", "%.100q is not a count from 0 to %d, nor a list such as [8080] or [http]", text, MaxPorts)
	}
	if d.countedPorts += count; d.countedPorts > maxCountedPorts {
		return invalid("", "the counts under ports add up to %d, more than the limit of %d for one file", d.countedPorts, maxCountedPorts)
	}
	*ports = make(Ports, count)
	return nil
}

func (d *decoder) decodePort(n *document.Node, port *Port) *Error {
	if n.Kind != document.Scalar {
		return d.decode(n, reflect.ValueOf(port).Elem())
	}
	numbers, protocol, _ := strings.Cut(n.Text, "/")
	port.Protocol = protocol
	if numbers != "" && (numbers[0] < '0' || numbers[0] > '9') {
		port.Name = numbers
		return nil
	}
	first, second, mapped := strings.Cut(numbers, ":")
	if !mapped {
		second = first
	}
	host, hostErr := parsePortNumber(first)
	container, containerErr := parsePortNumber(second)
	if hostErr != nil || containerErr != nil {
		return invalid("", "%.100q is not a port such as 8080, 8080:80, 53/udp or http", n.Text)
	}
	if port.Container = container; mapped {
		port.Host = host
	}
	if d.shortPorts == nil {
		d.shortPorts = map[*Port]bool{}
	}
	d.shortPorts[port] = true
	return nil
}

// settlePorts gives ports that were written as numbers their meaning, which is that the task listens on that number.
// In a network of its own that is the container's port, as in Docker. Otherwise it is the host's.
func (d *decoder) settlePorts(s *Spec) *Error {
	if d.shortPorts == nil {
		return nil
	}
	own, settled := wouldMap(&s.Template, &s.Template), false
	shared := d.hasShort(s.Ports)
	for i := range s.Steps {
		step := &s.Steps[i]
		stepOwn := wouldMap(&step.Template, &s.Template)
		if err := d.settleTemplate(&step.Template, stepOwn); err != nil {
			return err.at("steps", i)
		}
		if len(step.Ports) == 0 {
			if settled && stepOwn != own && shared {
				return invalid("ports", "a number is the host's port for some steps and the container's for others; write {host: N} or {container: N}")
			}
			own, settled = stepOwn, true
		}
	}
	return d.settleTemplate(&s.Template, own)
}

// wouldMap reports whether a template that is not yet normalized gets a network of its own if it has a container port.
// It does without Step.inherit, which copies maps whose number has not been checked yet.
func wouldMap(t, workflow *Template) bool {
	whole := Template{
		Image: cmp.Or(t.Image, workflow.Image), Network: fold(cmp.Or(t.Network, workflow.Network)),
		Executor: cmp.Or(t.Executor, workflow.Executor), Sidecars: t.Sidecars, Ports: Ports{{Container: 1}},
	}
	return whole.OwnNetwork()
}

func (d *decoder) hasShort(ports Ports) bool {
	for i := range ports {
		if d.shortPorts[&ports[i]] {
			return true
		}
	}
	return false
}

func (d *decoder) settleTemplate(t *Template, ownNetwork bool) *Error {
	if t.Executor != nil {
		if err := d.settleOnHost(t.Executor.Ports); err != nil {
			return err.under("executor")
		}
	}
	if ownNetwork {
		return nil
	}
	for i := range t.Sidecars {
		if err := d.settleOnHost(t.Sidecars[i].Ports); err != nil {
			return err.at("sidecars", i)
		}
	}
	return d.settleOnHost(t.Ports)
}

func (d *decoder) settleOnHost(ports Ports) *Error {
	for i := range ports {
		switch port := &ports[i]; {
		case !d.shortPorts[port]:
		case port.Host != 0 && port.Host != port.Container:
			return invalid("", "%d:%d maps one port to another, which the host's network cannot do", port.Host, port.Container).at("ports", i)
		default:
			port.Host, port.Container = port.Container, 0
		}
	}
	return nil
}
