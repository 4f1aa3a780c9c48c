package marathon

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	defaultDeadline = job.Duration(10 * time.Minute)
	// Marathon's deploys have no deadline. This much is left for fetching and pulling.
	startAllowance = job.Duration(2 * time.Minute)
)

func (a *app) readHealth() {
	a.get("readinessChecks").loseIfSet("a job has one check, health, which also decides readiness")
	for _, v := range a.get("healthChecks").list() {
		if a.spec.Health != nil {
			v.lose("a job has one health check")
			continue
		}
		a.spec.Health, a.sources["health"] = a.healthCheck(v.object()), v
	}
	if h := a.spec.Health; h != nil {
		if needed := *h.Grace + h.Interval + h.Timeout + startAllowance; needed > defaultDeadline {
			a.spec.Deploy, a.sources["deploy"] = &job.Deploy{Deadline: needed}, a.sources["health"]
		}
	}
}

// healthCheck returns nil for a check that is lost.
func (a *app) healthCheck(o *object) *job.Health {
	failures := o.get("maxConsecutiveFailures")
	h := &job.Health{
		Grace:    new(o.get("gracePeriodSeconds").seconds(300)),
		Interval: o.get("intervalSeconds").seconds(60),
		Timeout:  o.get("timeoutSeconds").seconds(20),
		Failures: failures.whole(3, math.MaxInt32),
	}
	if !a.readProbe(o, h) {
		return nil
	}
	if h.Failures == 0 || h.Failures > job.MaxHealthFailures {
		h.Failures = job.MaxHealthFailures
		failures.lose("an unhealthy task is replaced after at most %d failures", h.Failures)
	}
	if protocol := o.get("ipProtocol"); protocol.word() != "IPV4" {
		protocol.loseIfSet("checks use IPv4")
	}
	// Without the delay the first checks fail, and the grace period covers that as long as it is no shorter.
	if delay := o.get("delaySeconds"); delay.present() {
		h.Grace = new(max(*h.Grace, delay.seconds(0)))
	}
	o.ignore("path", "port", "portIndex", "command") // each protocol ignores those of the others
	o.finish()
	return h
}

func (a *app) readProbe(o *object, h *job.Health) bool {
	switch protocol := o.get("protocol"); strings.TrimPrefix(protocol.word(), "MESOS_") {
	case "", "HTTP":
		h.HTTP = "/" + strings.TrimPrefix(o.get("path").text(), "/")
	case "TCP":
		h.TCP = true
	case "COMMAND":
		command := o.get("command").object().get("value")
		if h.Command = command.text(); h.Command == "" {
			command.fail("is required")
		}
		a.checkVariables(command)
		return true
	case "HTTPS":
		protocol.lose("checks do not speak HTTPS; use a command, or tcp")
		return false
	default:
		protocol.fail("%.100q is not a health check's protocol", protocol.text())
		return false
	}
	return a.readProbePort(o, h)
}

func (a *app) readProbePort(o *object, h *job.Health) bool {
	from := o.get("portIndex")
	index := from.whole(0, job.MaxPorts)
	if port := o.get("port"); port.port() != 0 {
		from = port
		index = slices.IndexFunc(a.spec.Ports, func(p job.Port) bool { return p.Host == port.port() || p.Container == port.port() })
	}
	if index < 0 || index >= len(a.spec.Ports) {
		from.lose("a check can use only a port that the job declares")
		return false
	}
	if index > 0 {
		h.Port = job.PortRef(strconv.Itoa(index))
	}
	return true
}
