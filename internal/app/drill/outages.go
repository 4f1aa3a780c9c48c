package drill

import (
	"context"
	"errors"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
)

// outage is long enough for a scheduled time to fall into it.
const outage = 1200 * time.Millisecond

// throughOutage submits a task during an outage, which mend ends. The outage lasts for length, or until observe returns.
func (t *trial) throughOutage(ctx context.Context, length time.Duration, observe func() error, mending string, mend func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ran time.Time
	probed, due := make(chan error, 1), time.Now().Add(length)
	go func() {
		var err error
		ran, err = t.runTask(ctx, batchPlacement)
		probed <- err
	}()
	err := observe()
	kept := max(0, time.Since(due))
	if err == nil {
		err = pause.For(ctx, max(0, time.Until(due)))
	}
	t.note("%s", mending)
	if err == nil {
		err = mend()
	}
	if err != nil {
		cancel()
	}
	if err = errors.Join(err, <-probed); err == nil {
		t.recordTakeover(ran, kept)
	}
	return err
}

// untilListed observes an outage until the status lists it.
func (t *trial) untilListed(ctx context.Context, kind v1.AttentionKind) func() error {
	return func() error {
		t.observer().expectListed(ctx, symptomOf("", kind))
		return nil
	}
}

func allReplicasDown(ctx context.Context, t *trial) error {
	t.strike("all replicas are killed with SIGKILL")
	for _, replica := range t.Replicas {
		if err := crash.inject(ctx, t.rig, replica); err != nil {
			return err
		}
	}
	observe := func() error { return t.expectNoStatus(ctx) }
	return t.throughOutage(ctx, outage, observe, "all replicas are started again", func() (err error) {
		for _, replica := range t.Replicas {
			err = errors.Join(err, startAgain(ctx, t.rig, replica))
		}
		return err
	})
}

func (t *trial) etcdLeader(ctx context.Context) (member int, err error) {
	err = await(ctx, "etcd has a leader", func(context.Context) error {
		var ok bool
		if member, ok = t.Etcd.Leader(); !ok {
			return errors.New("it has none")
		}
		return nil
	})
	return member, err
}

func etcdMemberLoss(ctx context.Context, t *trial) error {
	member, err := t.etcdLeader(ctx)
	if err != nil {
		return err
	}
	t.strike("etcd's own leader, member %d, is stopped without a handover", member+1)
	t.Etcd.StopMember(member)
	if err := t.probe(ctx); err != nil {
		return err
	}
	t.observer().expectListed(ctx, symptomOf("", v1.EtcdDegraded))
	t.note("member %d is started again", member+1)
	return t.Etcd.StartMember(member)
}

func etcdQuorumLoss(ctx context.Context, t *trial) error {
	first, err := t.etcdLeader(ctx)
	if err != nil {
		return err
	}
	second := (first + 1) % etcdMembers
	t.strike("etcd's members %d and %d are stopped", first+1, second+1)
	t.Etcd.StopMember(first)
	t.Etcd.StopMember(second)
	return t.throughOutage(ctx, outage, t.untilListed(ctx, v1.EtcdUnavailable), "both members are started again", func() error {
		return errors.Join(t.Etcd.StartMember(first), t.Etcd.StartMember(second))
	})
}

func rollingRestart(ctx context.Context, t *trial) error {
	leader, err := t.calm(ctx)
	if err != nil {
		return err
	}
	for _, standby := range t.Replicas {
		if standby == leader {
			continue
		}
		t.note("%s %s", standby.ID, termination.deed)
		standby.Stop()
		t.observer().expectListed(ctx, symptomOf(standby.ID, v1.ReplicaDown))
		t.note("%s %s", standby.ID, termination.mending)
		if err := standby.Start(); err != nil {
			return err
		}
		if _, err := t.calm(ctx); err != nil {
			return err
		}
	}
	return t.depose(ctx, termination, leader)
}
