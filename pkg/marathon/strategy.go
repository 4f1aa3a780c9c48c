package marathon

import (
	"math"

	"github.com/berth-scheduler/berth/internal/base/document"
	"github.com/berth-scheduler/berth/pkg/job"
)

func (a *app) readUpgradeStrategy() {
	o := a.use("budget", "upgradeStrategy").object()
	healthy, over := o.get("minimumHealthCapacity").number(1, 1), o.get("maximumOverCapacity").number(1, 1)
	o.finish()
	instances := *a.spec.Instances
	budget := &job.Budget{MaxUnavailable: percent(1 - healthy), MaxSurge: percent(over)}
	// A percentage follows later scaling, but a count is used where it would round differently from Marathon.
	unavailable, surge := instances-int(math.Ceil(float64(instances)*healthy)), int(float64(instances)*(1+over))-instances
	if unavailable == 0 && surge == 0 {
		surge = 1
	}
	roundedUnavailable, roundedSurge := budget.Resolve(instances)
	if roundedUnavailable != unavailable {
		budget.MaxUnavailable = &job.Share{Value: unavailable}
	}
	if roundedSurge != surge || budget.MaxUnavailable.Value+budget.MaxSurge.Value == 0 {
		budget.MaxSurge = &job.Share{Value: surge}
	}
	a.spec.Budget = budget
}

func percent(fraction float64) *job.Share {
	value := int(math.Round(fraction * 100))
	return &job.Share{Value: value, Percent: value != 0}
}

func (a *app) readRecovery() {
	if grace := a.use("kill_grace", "taskKillGracePeriodSeconds"); grace.present() {
		a.spec.KillGrace = new(grace.seconds(0))
	}
	a.readUnreachableStrategy()
	if selection := a.get("killSelection"); selection.word() != "YOUNGEST_FIRST" {
		selection.loseIfSet("Berth chooses which tasks to stop by health and spread")
	}
	for _, field := range []struct {
		key      string
		defaults [2]float64 // of newer and older versions
	}{{"backoffSeconds", [2]float64{1, 1}}, {"backoffFactor", [2]float64{1.15, 1.15}}, {"maxLaunchDelaySeconds", [2]float64{300, 3600}}} {
		v := a.get(field.key)
		if number := v.number(field.defaults[0], math.MaxInt32); number != field.defaults[0] && number != field.defaults[1] {
			v.lose("crash backoff is fixed, from 0.5 s doubling to 5 min")
		}
	}
}

func (a *app) readUnreachableStrategy() {
	strategy, after := a.use("unreachable", "unreachableStrategy"), job.Forever
	if !strategy.present() || strategy.node.Kind == document.Map {
		o := strategy.object()
		after = o.get("inactiveAfterSeconds").seconds(0)
		o.ignore("expungeAfterSeconds") // whenever a replaced task returns, one copy is stopped
		o.finish()
	} else if strategy.word() != "DISABLED" {
		strategy.fail(`%.100q is not "disabled" or a mapping`, strategy.text())
	}
	a.spec.Unreachable = &job.Unreachable{ReplaceAfter: &after}
}
