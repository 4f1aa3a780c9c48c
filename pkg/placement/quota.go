package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/state"
)

// SetQuotas replaces the quotas. The placer adds its own launches and ends to their use until the next call.
func (p *Placer) SetQuotas(quotas []Quota) {
	p.quotas = slices.Clone(quotas)
	p.version++
	p.wake(p.quotaWaiters)
}

// SetRoles names the framework's roles, any of which a job without a role may use.
func (p *Placer) SetRoles(roles []string) {
	p.roles = slices.Clone(roles)
	p.SetQuotas(p.quotas)
}

func (p *Placer) rolesOf(stage *job.Stage) []string {
	if stage.Role == "" && len(p.roles) > 0 {
		return p.roles
	}
	return []string{stage.Role}
}

func (q *Quota) covers(role string) bool {
	below, ok := strings.CutPrefix(role, q.Role)
	return ok && (below == "" || below[0] == '/')
}

// charged is the share of an amount that counts toward a quota. Revocable cpus do not.
func charged(amounts resource.Amounts, revocable bool) resource.Amounts {
	if revocable {
		amounts.CPUs = 0
	}
	return amounts
}

// charge counts an amount toward the quotas of these roles.
func (p *Placer) charge(amounts resource.Amounts, roles ...string) {
	for i := range p.quotas {
		if q := &p.quotas[i]; slices.ContainsFunc(roles, q.covers) {
			q.Used = q.Used.Plus(amounts)
		}
	}
}

// refund gives back what a task held. Its record names no role, so only
// the quotas gain that cover every role that it could have been launched in.
func (p *Placer) refund(t *state.Task) {
	for i := range p.quotas {
		q, stage := &p.quotas[i], p.state.Stage(t)
		if stage != nil && !slices.ContainsFunc(p.rolesOf(stage), func(role string) bool { return !q.covers(role) }) {
			q.Used = q.Used.Minus(charged(p.freedBy(t)))
		}
	}
}

// chargeNominees counts what the nominated tasks, but for one, need beyond what their predecessors will give back.
func (p *Placer) chargeNominees(except, ended *state.Task) {
	for id := range p.nominations.Scan {
		if a := p.agentByID[id]; a != nil {
			for _, n := range p.nominationsOn(a) {
				need := n.Task.Need.Plus(overheadOf(n.Stage))
				if t := p.predecessor(n.Task, ended); t != nil {
					freed, _ := p.freedBy(t)
					need = need.Minus(freed)
				}
				if n.Task.ID != except.ID {
					p.charge(charged(need, n.Stage.Revocable), p.rolesOf(n.Stage)...)
				}
			}
		}
	}
}

// roleFor returns the first role whose quotas leave room for a task of a queue, or else says which are in the way.
func (p *Placer) roleFor(q *queue) (role, lack string) {
	var lacks []string
	for _, role := range p.rolesOf(q.stage) {
		lack := p.quotaLack(role, charged(q.class.whole.Amounts, q.class.revocable))
		if lack == "" {
			return role, ""
		}
		lacks = append(lacks, lack)
	}
	return "", strings.Join(slices.Compact(lacks), "; ")
}

func (p *Placer) quotaLack(role string, need resource.Amounts) string {
	for _, q := range p.quotas {
		for _, kind := range q.Limited {
			if q.covers(role) && need.Of(kind) > q.Limit.Minus(q.Used).Of(kind) {
				return fmt.Sprintf("the quota of role %s lacks %s: %s needed, %s of %s in use",
					q.Role, nounOf(kind), kind.Format(need.Of(kind)), kind.Format(q.Used.Of(kind)), kind.Format(q.Limit.Of(kind)))
			}
		}
	}
	return ""
}
