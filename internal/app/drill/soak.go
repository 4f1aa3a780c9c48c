package drill

import (
	"context"
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/berth-scheduler/berth/store/etcd"
)

// faultsPerRound is how many faults are judged together.
const faultsPerRound = 25

// Sample is the cluster's size after some of a soak's faults. Memory and goroutines are those of one
// replica that is never restarted, since a restart would hide a leak.
type Sample struct {
	Faults int `json:"faults"`
	// Terms is how often that replica has led.
	Terms       int     `json:"terms"`
	ResidentMiB float64 `json:"resident_mib"`
	HeapMiB     float64 `json:"heap_mib"`
	Goroutines  int     `json:"goroutines"`
	EtcdKeys    int64   `json:"etcd_keys"`
	EtcdMiB     float64 `json:"etcd_mib"`
}

// Soak loses the leader so many times under the steady load. After each round of faults it judges the
// promises and shows a sample. It stops at the first round that fails.
func Soak(ctx context.Context, config Config, faults int, show func(Result, Sample)) (*Report, error) {
	return underWorkload(ctx, config, func(r *rig, report *Report) error {
		for done := 0; done < faults; {
			round := soakRound(done, min(done+faultsPerRound, faults))
			done = min(done+faultsPerRound, faults)
			result := r.try(ctx, round)
			sample, err := r.sample(ctx, done)
			if err != nil && !result.Failed() || ctx.Err() != nil {
				return err
			}
			report.Drills, report.Samples = append(report.Drills, result), append(report.Samples, sample)
			if show(result, sample); result.Failed() {
				break
			}
		}
		return nil
	})
}

func soakRound(from, to int) Drill {
	mixed := []*leaderFault{crash, resignation, termination, crash, freeze, termination}
	harmless := []*leaderFault{resignation, resignation, freeze}
	run := func(ctx context.Context, t *trial) error {
		var took Measurement
		first := t.fault
		for n := from; n < to; n++ {
			victim, err := t.calm(ctx)
			if err != nil {
				return err
			}
			fault := mixed[n%len(mixed)]
			if victim == t.Replicas[0] {
				fault = harmless[n%len(harmless)]
			}
			if err := t.depose(ctx, fault, victim); err != nil {
				return err
			}
			took.Times = append(took.Times, t.result.Takeover)
		}
		took.summarize()
		t.fault, t.result.Takeover = first, took.Median
		return nil
	}
	return Drill{Name: fmt.Sprintf("faults-%d-to-%d", from+1, to), run: run, ignoresStatus: true,
		Description: "Leaders in turn resign, get SIGTERM or SIGKILL, or are frozen. The takeover time is the median."}
}

func (r *rig) sample(ctx context.Context, faults int) (Sample, error) {
	const mib = 1 << 20
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s := Sample{Faults: faults}
	metrics, err := r.Metrics(ctx, r.Replicas[0])
	if err != nil {
		return s, err
	}
	s.Goroutines, s.ResidentMiB, s.HeapMiB = metrics.Goroutines(), metrics.ResidentMiB(), metrics["go_memstats_heap_inuse_bytes"]/mib
	for _, term := range r.history.allTerms() {
		if term.leader == r.Replicas[0].ID {
			s.Terms++
		}
	}
	keys, err := r.history.etcd.Get(ctx, etcd.DefaultPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return s, err
	}
	status, err := r.history.etcd.Status(ctx, r.EtcdURLs[0])
	if err != nil {
		return s, err
	}
	s.EtcdKeys, s.EtcdMiB = keys.Count, float64(status.DbSize)/mib
	return s, nil
}
