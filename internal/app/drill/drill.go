// Package drill breaks a Berth cluster on purpose, and judges whether it kept its promises, P1 to P11.
//
// The verdicts rest on what Berth cannot make up: marks that the task processes leave, the messages on the
// wire to Mesos, the master's task list, and etcd's own history.
package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
)

// Drill is one fault with its mending.
type Drill struct {
	Name, Description string

	// run makes the fault and mends it. In between, it tells the trial's observer what Berth must report.
	run func(context.Context, *trial) error
	// measured is the fault that Measure repeats, if it can.
	measured *leaderFault
	// losesRack says that the service must have a task in lostRack beforehand.
	losesRack bool
	// losesWrites says that the fault undoes what is written meanwhile, so that the steady load stays off.
	losesWrites bool
	// ignoresStatus says that no fault is kept for the status to name it, and that the status need not clear.
	ignoresStatus bool
}

// All returns the drills in the order in which they run.
func All() []Drill {
	return []Drill{
		{Name: "handover", Description: "The leader resigns through the API.", run: resignation.drill, measured: resignation},
		{Name: "leader-crash", Description: "The leader is killed with SIGKILL.", run: crash.drill, measured: crash},
		{Name: "leader-freeze", Description: "The leader is frozen, is replaced, and wakes.", run: freeze.drill, measured: freeze},
		{Name: "etcd-partition", Description: "The leader's links to etcd go silent, and later deliver what they held.", run: etcdPartition.drill},
		{Name: "mesos-partition", Description: "The leader cannot reach Mesos, and the standbys can.", run: mesosPartition.drill},
		{Name: "all-replicas-down", Description: "Every replica is killed, and all are started again.", run: allReplicasDown},
		{Name: "etcd-member-loss", Description: "The member that leads etcd stops.", run: etcdMemberLoss},
		{Name: "etcd-quorum-loss", Description: "Two of etcd's three members stop, and return.", run: etcdQuorumLoss},
		{Name: "etcd-rollback", Description: "etcd is restored from a snapshot while no replica runs.", run: etcdRollback, losesWrites: true},
		{Name: "master-failover", Description: "The Mesos master stops, and starts again.", run: masterFailover},
		{Name: "master-freeze", Description: "The leading Mesos master freezes, and another is elected.", run: masterFreeze},
		{Name: "agent-loss", Description: "A frozen host dies, and returns with a new agent ID.", run: agentLoss, losesRack: true},
		{Name: "rack-loss", Description: "A rack is cut off, and returns after its tasks were replaced.", run: rackLoss, losesRack: true},
		{Name: "rack-power-cut", Description: "The leading Mesos master and a rack lose power together.", run: rackPowerCut, losesRack: true},
		{Name: "decommission-failover", Description: "The leader is killed while a rack drains and a service restarts.", run: decommissionDuringFailover},
		{Name: "poison-job", Description: "Planning three running jobs panics or never ends, and then the leader is killed.", run: poisonJob},
		{Name: "rolling-restart", Description: "Each replica in turn gets SIGTERM and is started again, the leader last.", run: rollingRestart, measured: termination},
	}
}

// Measurable returns the drills that Measure can repeat.
func Measurable() []Drill {
	return slices.DeleteFunc(All(), func(d Drill) bool { return d.measured == nil })
}

// Select returns the named drills in the order of from, or all of them if none is named.
func Select(from []Drill, names []string) ([]Drill, error) {
	var known []string
	for _, d := range from {
		known = append(known, d.Name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%q is not one of %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(from), func(d Drill) bool { return len(names) > 0 && !slices.Contains(names, d.Name) }), nil
}

// Config describes the throwaway cluster.
type Config struct {
	// Executable is run as `EXECUTABLE server ...`. The default is this process's.
	Executable string
	// Settings are further settings of the replicas, each as NAME=VALUE.
	Settings []string

	// Tests put real Mesos, or etcd processes, in place of the embedded ones.
	mesos                   devcluster.Mesos
	stopMaster, startMaster func()
	etcdURLs                []string
}

func newReport() *Report {
	return &Report{Began: time.Now(), Cluster: fmt.Sprintf("A throwaway cluster of %d replicas and %d etcd members, on one machine", replicas, etcdMembers)}
}

// underWorkload calls use with a tapped cluster that runs the standing jobs, and then removes the cluster.
func underWorkload(ctx context.Context, config Config, use func(*rig, *Report) error) (*Report, error) {
	report := newReport()
	r, err := newRig(ctx, config, standardAgents(), newTap())
	if err != nil {
		return nil, err
	}
	if r.Local == nil {
		err = r.marks.openToOtherUsers()
	}
	if err == nil {
		err = r.startWorkload(ctx)
	}
	if err == nil {
		err = use(r, report)
	}
	report.finish()
	return report, errors.Join(err, ctx.Err(), r.close())
}

// Run conducts the drills on one throwaway cluster, and shows each result as it comes. A drill that
// breaks off is the last. The error is about the cluster or the context; the verdicts are in the report.
func Run(ctx context.Context, config Config, drills []Drill, show func(Result)) (*Report, error) {
	return underWorkload(ctx, config, func(r *rig, report *Report) error {
		// What is listed only because the cluster has just started must not pass for the first fault's symptom.
		// If it stays, that drill's verdict says so.
		(&trial{rig: r}).observer().expectClear(ctx, afterWorkload())
		for _, d := range drills {
			result := r.try(ctx, d)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			report.Drills = append(report.Drills, result)
			if show(result); result.Error != "" {
				break
			}
		}
		return nil
	})
}
