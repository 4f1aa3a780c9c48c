package election

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/store"
	"github.com/berth-scheduler/berth/store/etcd"
)

// The registry informs people, handovers and head starts, and holds the keys that replicas sign with. No commit is safe or unsafe by its lease.
const (
	registrationTTL = 10 * time.Second
	renewInterval   = 2 * time.Second
	leaveTimeout    = time.Second
)

var errUnregistered = errors.New("the registration has ended")

// Replicas lists the registered replicas by ID. One that was killed stays for some seconds.
func (e *Election) Replicas(ctx context.Context) ([]Replica, error) {
	registered, _, err := e.Roster(ctx)
	return registered, err
}

func (e *Election) decodeReplicas(registrations []*mvccpb.KeyValue) (replicas []Replica) {
	for _, kv := range registrations {
		var replica Replica
		if err := json.Unmarshal(kv.Value, &replica); err != nil {
			e.log.Warn("ignoring an unreadable registration", "key", string(kv.Key), "error", err)
			continue
		}
		replicas = append(replicas, replica)
	}
	return replicas
}

func (e *Election) stayRegistered(ctx context.Context) {
	var lease int64
	var joined bool
	for pause := time.Duration(0); e.etcd.Pause(ctx, pause); {
		var err error
		if lease != 0 {
			err = e.renew(ctx, lease)
		}
		if lease == 0 || errors.Is(err, errUnregistered) {
			var newcomer bool
			if lease, newcomer, err = e.register(ctx); newcomer && !joined {
				e.takeVacantPlace(ctx)
			}
			joined = joined || err == nil
		}
		if pause = renewInterval; err != nil {
			e.log.Debug("cannot register this replica", "error", err)
			pause = renewInterval / 4
		}
	}
	e.unregister(context.WithoutCancel(ctx))
}

// unregister may fail, and the lease then expires.
func (e *Election) unregister(ctx context.Context) {
	ctx, cancel := e.etcd.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	deletions := []*pb.RequestOp{etcd.Delete(e.registryKey())}
	if registered, _ := e.Replicas(ctx); len(registered) > enoughReplicas {
		deletions = append(deletions, etcd.Delete(e.rosterKey(e.self.ID)))
	}
	_, _ = e.etcd.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{etcd.Holds(e.registryKey(), encode(e.self))}, Success: deletions})
}

func (e *Election) registryKey() string { return e.etcd.Key(store.ReplicasPrefix + e.self.ID) }

// register also reports whether this ID is new to the roster.
func (e *Election) register(ctx context.Context) (lease int64, first bool, err error) {
	ctx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	grant, err := etcd.Call(ctx, e.etcd, 0, func(ctx context.Context, conn *grpc.ClientConn) (*pb.LeaseGrantResponse, error) {
		return pb.NewLeaseClient(conn).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(e.etcd.Scaled(registrationTTL).Seconds())})
	})
	if err != nil {
		return 0, false, err
	}
	entry := e.rosterKey(e.self.ID)
	resp, err := e.etcd.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{
		etcd.Get(entry), etcd.Put(entry, encode(e.self)), etcd.PutLeased(e.registryKey(), encode(e.self), grant.ID),
	}})
	if err != nil {
		return 0, false, err
	}
	return grant.ID, etcd.First(resp, 0) == nil, nil
}

func (e *Election) renew(ctx context.Context, lease int64) error {
	ctx, cancel := e.etcd.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := etcd.Call(ctx, e.etcd, 0, func(ctx context.Context, conn *grpc.ClientConn) (*pb.LeaseKeepAliveResponse, error) {
		stream, err := pb.NewLeaseClient(conn).LeaseKeepAlive(ctx)
		if err != nil {
			return nil, err
		}
		if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: lease}); err != nil {
			return nil, err
		}
		return stream.Recv()
	})
	if err != nil {
		return err
	} else if resp.TTL <= 0 {
		return errUnregistered
	}
	// A registration that timed out can still arrive late, and the key then ends with that one's lease.
	read, err := e.etcd.Read(ctx, etcd.Get(e.registryKey()), etcd.Get(e.rosterKey(e.self.ID)))
	if err == nil && (etcd.First(read, 0) == nil || etcd.First(read, 1) == nil) {
		return errUnregistered
	}
	return err
}
