package election

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// A leader raises the store's format to its own, which ends every older replica and cannot be undone.
// So a newer replica leaves an election to the older ones. A registration does not prove that a replica
// can lead, so it waits only for olderHeadStart, which is several times what a takeover needs.
const olderHeadStart = 3 * time.Second

// readFormats starts a transaction's reads, for headStart.
func (e *Election) readFormats() []*pb.RequestOp {
	return []*pb.RequestOp{etcd.Get(e.formatKey), etcd.GetPrefix(e.etcd.Key(store.ReplicasPrefix))}
}

// headStart returns how long to leave the lead to older replicas that can read the store. dead names an instance that is known to have ended.
func (e *Election) headStart(formats *pb.TxnResponse, dead string) time.Duration {
	stored, _ := store.ParseFormat(etcd.First(formats, 0).GetValue()) // after an error the mirror keeps this replica from leading
	// The leader's registration may have lapsed while it was cut off from etcd.
	replicas := append(e.decodeReplicas(etcd.Found(formats, 1)), e.current().leader.Replica)
	if slices.ContainsFunc(replicas, func(r Replica) bool {
		return max(stored, 1) <= r.Format && r.Format < e.self.Format && r.Instance != dead
	}) {
		return olderHeadStart
	}
	return 0
}

// fillVacancy claims a leader key that nobody holds, after any older replica's head start.
func (e *Election) fillVacancy(ctx context.Context, v view) {
	callCtx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	formats, err := e.etcd.Read(callCtx, e.readFormats()...)
	if err != nil {
		e.log.Debug("cannot read the replicas' formats", "error", err)
		e.etcd.Pause(ctx, retryPause)
	} else if e.etcd.Pause(ctx, e.headStart(formats, "")) {
		e.claim(ctx, v.revision, Origin{Cause: Vacancy, Previous: v.leader.ID})
	}
}
