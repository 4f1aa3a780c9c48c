package drill

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

// observation is one thing that Berth reported, together with what it should have reported.
type observation interface {
	// check notes any violation. Without one, it returns what was found.
	check(*Verdict) (finding string)
}

func checkReports(e *evidence, v *Verdict) {
	var findings []string
	if e.rollback != nil {
		findings = append(findings, checkRollback(e, v))
	}
	for _, seen := range e.reports {
		findings = append(findings, seen.check(v))
	}
	if len(findings) == 0 {
		v.tested(false, "the status was not examined")
		return
	}
	// A clear status shows nothing by itself, because one that never listed a fault would pass too.
	ofFault := func(seen observation) bool { _, after := seen.(*clearing); return !after }
	v.tested(e.rollback != nil || slices.ContainsFunc(e.reports, ofFault), "%s", strings.Join(findings, "; "))
}

// statusAnswer is the last status that Berth gave, or nil, and how the last request for it ended.
type statusAnswer struct {
	status *v1.Status
	err    error
}

func (a *statusAnswer) items() []v1.Attention {
	if a.status == nil {
		return nil
	}
	return a.status.Attention
}

func (a *statusAnswer) String() string {
	if a.status == nil {
		return fmt.Sprintf("it could not be read: %v", a.err)
	}
	return "it listed " + describe(a.items())
}

func label(item v1.Attention) string {
	return strings.TrimSpace(string(item.Kind) + " " + item.Subject())
}

func describe(items []v1.Attention) string {
	if len(items) == 0 {
		return "nothing"
	}
	var texts []string
	for _, item := range items {
		texts = append(texts, fmt.Sprintf("%s (%s)", label(item), item.Detail))
	}
	return strings.Join(texts, ", ")
}

// symptom is the item of attention that a fault must cause.
type symptom struct {
	// kinds has more than one where Berth may rightly see the fault in either way.
	kinds []v1.AttentionKind
	// subject is empty for a fault of the whole cluster, which any replica may be the first to report.
	subject string
}

func symptomOf(subject string, kinds ...v1.AttentionKind) symptom { return symptom{kinds, subject} }

func (s symptom) matches(item v1.Attention) bool {
	return slices.Contains(s.kinds, item.Kind) && (s.subject == "" || s.subject == item.Subject())
}

func (s symptom) String() string {
	var kinds []string
	for _, kind := range s.kinds {
		kinds = append(kinds, string(kind))
	}
	return strings.TrimSpace(strings.Join(kinds, " or ") + " " + s.subject)
}

// listing is the status while a fault held.
type listing struct {
	statusAnswer
	want symptom
}

// item returns the zero value if the symptom was not listed.
func (l *listing) item() v1.Attention {
	if i := slices.IndexFunc(l.items(), l.want.matches); i >= 0 {
		return l.items()[i]
	}
	return v1.Attention{}
}

func (l *listing) check(v *Verdict) string {
	switch item := l.item(); {
	case item.Kind == "":
		v.violate("while the fault held, the status did not list %s; %s", l.want, &l.statusAnswer)
	case item.Kind == v1.MesosDisconnected && l.status.Mesos.Connected:
		v.violate("no master led, and the status went on saying that Berth is connected to %s", l.status.Mesos.Master)
	}
	return "the status lists " + label(l.item())
}

// clearing is the status once a fault was over.
type clearing struct {
	statusAnswer
	// lasting must still be listed, and excused may be.
	lasting []symptom
	excused func(v1.Attention) bool
}

// afterWorkload allows only what the standing jobs are meant to cause.
func afterWorkload() clearing {
	oversized := symptomOf(oversizedJob, v1.BelowBudget)
	return clearing{lasting: []symptom{oversized}, excused: oversized.matches}
}

// afterLive allows what was listed before, and what follows from the absence of the replica that was crashed, if one was.
func afterLive(before v1.Status, crashed string) clearing {
	standbys := 0
	for _, r := range before.Replicas {
		if r.ID != before.Leader && r.CaughtUp {
			standbys++
		}
	}
	return clearing{excused: func(item v1.Attention) bool {
		// Which replicas report on etcd depends on which of them run and lead.
		ofEtcd := item.Kind == v1.EtcdSpace || item.Kind == v1.EtcdDegraded
		same := func(old v1.Attention) bool {
			return old.Kind == item.Kind && (ofEtcd || old.Subject() == item.Subject())
		}
		return slices.ContainsFunc(before.Attention, same) ||
			crashed != "" && (item.Replica == crashed || item.Kind == v1.NoStandby && standbys == 1)
	}}
}

func (c *clearing) check(v *Verdict) string {
	if c.status == nil {
		v.violate("the status was asked for afterwards, and %s", &c.statusAnswer)
		return ""
	}
	if left := slices.DeleteFunc(slices.Clone(c.items()), c.excused); len(left) > 0 {
		v.violate("afterwards, the status went on listing %s", describe(left))
	}
	for _, s := range c.lasting {
		if !slices.ContainsFunc(c.items(), s.matches) {
			v.violate("afterwards, the status did not list %s, which still holds; %s", s, &c.statusAnswer)
		}
	}
	if len(c.lasting) == 0 {
		return "the status lists nothing unexpected afterwards"
	}
	return "the status is clear afterwards"
}

// unavailability is the outcome of asking for the status while no replica ran.
type unavailability struct{ statusAnswer }

func (u *unavailability) check(v *Verdict) string {
	if !errors.Is(u.err, client.ErrUnavailable) {
		v.violate("no replica ran, and asking for the status did not fail as unavailable; %s", &u.statusAnswer)
	}
	return "asking for the status fails"
}

// attribution is the event of an order to resign or crash, which leaves no fault for the status to list.
type attribution struct {
	eventType, leader, actor string
	after                    uint64 // the last event of the type before the order
	event                    v1.Event
	err                      error
}

func (a *attribution) check(v *Verdict) string {
	switch {
	case a.event.Seq <= a.after && a.err != nil:
		v.violate("the events could not be read: %v", a.err)
	case a.event.Seq <= a.after:
		v.violate("%s gave %s an order, and no %s event followed", a.actor, a.leader, a.eventType)
	case a.event.Actor != a.actor || !strings.Contains(a.event.Message, a.leader):
		v.violate("%s gave %s an order, and the %s event says %q, by %q", a.actor, a.leader, a.eventType, a.event.Message, a.event.Actor)
	}
	return fmt.Sprintf("the %s event names %s", a.eventType, a.actor)
}

// powerLoss is what Berth showed of agents that had no power, and of the service's endpoints meanwhile.
type powerLoss struct {
	agents    []v1.Agent
	endpoints []v1.Endpoint
	err       error
}

func notDead(agent v1.Agent) bool { return agent.State != v1.Dead }

func (p *powerLoss) check(v *Verdict) string {
	if len(p.agents) == 0 {
		v.violate("the agents without power could not be read: %v", p.err)
	}
	for _, agent := range p.agents {
		if notDead(agent) {
			v.violate("%s has no power, and is shown as %s", agent.Host, agent.State)
		}
		if i := slices.IndexFunc(p.endpoints, func(at v1.Endpoint) bool { return at.Host == agent.Host }); i >= 0 {
			v.violate("%s died with %s, and is still among the endpoints", p.endpoints[i].Task, agent.Host)
		}
	}
	return fmt.Sprintf("the %d agents without power show as dead, with no task among the endpoints", len(p.agents))
}
