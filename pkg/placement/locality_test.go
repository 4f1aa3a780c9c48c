package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

func prefer(hosts ...string) job.Placement { return job.Placement{PreferHosts: hosts} }

func withInputs(stage *job.Stage, hosts ...[]string) *job.Stage {
	for _, preferred := range hosts {
		stage.Inputs = append(stage.Inputs, job.Input{PreferHosts: preferred})
	}
	return stage
}

// where lists a job's placed tasks as INSTANCE@HOST, with a star if local.
func (w *world) where(name string) []string {
	var places []string
	for _, t := range w.running(name) {
		places = append(places, fmt.Sprint(t.ID.Instance, "@", t.Host, map[bool]string{true: "*"}[t.Local]))
	}
	return places
}

func TestAPreferredHostIsWaitedForUntilPatienceEnds(t *testing.T) {
	for _, stage := range []*job.Stage{small(prefer("h1")), withInputs(small(job.Placement{}), []string{"h1"}, []string{"h1"})} {
		w := newWorld(t)
		w.fleet(3, 1, large)
		w.submit("scan", 1, stage)
		w.cycle("h2")
		w.expect(w.where("scan"), "[]")
		w.wait(patience)
		w.place()
		w.submit("scan", 1, stage)
		w.cycle()
		w.expect(w.where("scan"), "[0@h2 1@h1*]")
	}
}

func TestAPreferredHostStillWinsAfterPatience(t *testing.T) {
	w := newWorld(t)
	w.fleet(9, 3, large)
	w.submit("scan", 2, small(prefer("h7")))
	w.wait(time.Hour)
	w.cycle()
	w.expect(w.where("scan"), "[0@h7* 1@h7*]")
}

func TestTheHostSuffixAndCaseDoNotMatter(t *testing.T) {
	w := newWorld(t)
	for _, host := range []string{"a" + suffix, "b" + suffix, "c"} {
		w.agent(host, "r", large)
	}
	w.submit("scan", 3, forever(withInputs(small(job.Placement{}), []string{"B"}, []string{"a" + suffix}, []string{"c" + suffix})))
	w.cycle()
	w.expect(w.where("scan"), "[0@b.example.com* 1@a.example.com* 2@c*]")
}

func TestClosedAndUnknownHostsAreWaitedForOnlyForEver(t *testing.T) {
	w := newWorld(t)
	w.fleet(3, 1, large)
	w.want(state.HostScope, "h0", state.Freeze)
	w.submit("stage", 1, small(prefer("h0", "nowhere")))
	w.submit("inputs", 3, withInputs(small(job.Placement{}), []string{"h1"}, []string{"h0"}, []string{"nowhere"}))
	w.submit("hard", 1, forever(small(prefer("h0", "nowhere"))))
	w.cycle("h2")
	w.expect(w.where("stage"), "[0@h2]")
	w.expect(w.where("inputs"), "[1@h2 2@h2]")
	w.want(state.HostScope, "h1", state.Decommission)
	w.cycle("h2")
	w.expect(w.where("inputs"), "[0@h2 1@h2 2@h2]")
	w.expectWhy("hard", PreferredHosts, "waiting for h0, nowhere, which the job cannot use now; patience is forever")
}

func TestAnOfferServesItsHostsQueueFirst(t *testing.T) {
	w := newWorld(t)
	w.fleet(2, 1, size(3, 1000))
	w.submit("early", 5, small(job.Placement{}))
	w.submit("scan", 4, withInputs(small(job.Placement{}), nil, []string{"h0"}, []string{"h1"}, []string{"h0", "h1"}))
	w.cycle("h1")
	w.expect(w.where("scan"), "[2@h1* 3@h1*]")
	w.expect(w.where("early"), "[0@h1]")
}

func TestALongQueueForAHostTakesTurnsWithOtherJobs(t *testing.T) {
	w := newWorld(t)
	w.fleet(1, 1, size(4, 1000))
	w.submit("scan", 100, small(prefer("h0")))
	w.submit("other", 100, small(job.Placement{}))
	w.wait(hostsFirstFor)
	w.cycle()
	w.expectHosts("other", "h0:2")
}
