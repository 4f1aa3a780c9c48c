package job

import (
	"cmp"
	"fmt"
	"strings"
)

func (h *Health) normalize(ports Ports) *Error {
	if h == nil {
		return nil
	}
	h.Interval = cmp.Or(h.Interval, defaultHealthInterval)
	h.Timeout = cmp.Or(h.Timeout, defaultHealthTimeout)
	h.Failures = cmp.Or(h.Failures, defaultHealthFailures)
	fill(&h.Grace, defaultHealthGrace)
	h.resolvePort(ports)
	return cmp.Or(
		h.checkProbe(ports),
		finite("interval", h.Interval), finite("timeout", h.Timeout), finite("grace", *h.Grace),
		between("failures", h.Failures, 1, MaxHealthFailures),
	)
}

func (h *Health) checkProbe(ports Ports) *Error {
	probes := 0
	for _, set := range [...]bool{h.HTTP != "", h.TCP, h.Command != ""} {
		if set {
			probes++
		}
	}
	switch index := h.PortIndex(ports); {
	case probes != 1:
		return invalid("", "set exactly one of http, tcp and command")
	case h.Command != "" && h.Port != "":
		return invalid("port", "has no meaning for a command")
	case h.Command != "":
	case h.HTTP != "" && (!strings.HasPrefix(h.HTTP, "/") || hasSpace(h.HTTP)):
		return invalid("http", "%.100q is not a path such as /ready", h.HTTP)
	case len(ports) == 0:
		return invalid("", "needs a port to check, and the job has none; add ports: 1")
	case index < 0:
		return invalid("port", "%.100q is neither the name or number of a port nor an index from 0 to %d", string(h.Port), len(ports)-1)
	case ports[index].Protocol == UDP:
		return invalid("port", "ports[%d] is udp, and only a tcp port can be checked", index)
	}
	return nil
}

// checkProxy refuses an HTTP check that would ask a proxy. Unless the job has an executor, the agent runs curl with
// the task's variables, of which curl reads these.
func (t *Template) checkProxy() *Error {
	if t.Health == nil || t.Health.HTTP == "" || t.hasExecutor() || t.Secrets["no_proxy"] != "" || t.Secrets["NO_PROXY"] != "" {
		return nil
	}
	exempt := cmp.Or(t.Env["no_proxy"], t.Env["NO_PROXY"])
	if exempt == "*" || strings.Contains(exempt, "127.0.0.") {
		return nil
	}
	for _, name := range [...]string{"http_proxy", "all_proxy", "ALL_PROXY"} {
		if t.Env[name] != "" || t.Secrets[name] != "" {
			return invalid("health.http", "the agent would send the check to the job's %s; add 127.0.0.1 to env.no_proxy", name)
		}
	}
	return nil
}

// DescribeFailedCheck says what the agent asked of a task with these host ports, and what came back. The answer is the
// message of the task's last unhealthy update, and may be empty. The template must have a health check.
func (t *Template) DescribeFailedCheck(hostPorts []uint16, answer string) string {
	answer = cmp.Or(answer, "no good answer; the task's stderr has the details")
	if t.Health.Command != "" {
		return fmt.Sprintf("the agent ran %.100q: %s", t.Health.Command, answer)
	}
	address := "127.0.0.1"
	if i := t.Health.PortIndex(t.Ports); i >= 0 && i < len(hostPorts) {
		address += fmt.Sprint(":", t.InnerPort(t.Ports[i], hostPorts[i]))
	}
	where := "not $HOST"
	if t.OwnNetwork() {
		where = "inside the container"
	}
	if t.Health.TCP {
		return fmt.Sprintf("the agent tried to connect to %s (%s): %s", address, where, answer)
	}
	return fmt.Sprintf("the agent asked for http://%s%.200s (%s, following redirects): %s", address, t.Health.HTTP, where, answer)
}
