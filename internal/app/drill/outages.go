package drill

import (
	"context"
	"errors"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

// outage is long enough for a scheduled time to fall into it.
const outage = 1200 * time.Millisecond

// throughOutage submits a task during an outage, which mend ends.
func (t *trial) throughOutage(ctx context.Context, mending string, mend func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	probed := make(chan error, 1)
	go func() { probed <- t.probe(ctx) }()
	err := pause.For(ctx, outage)
	mended := time.Now()
	if err == nil {
		err = mend()
	}
	if err != nil {
		cancel()
	}
	err = errors.Join(err, <-probed)
	t.timeline.note(mended, "%s", mending)
	return err
}

func allReplicasDown(ctx context.Context, t *trial) error {
	t.strike("all replicas are killed with SIGKILL")
	for _, replica := range t.Replicas {
		if err := crash.inject(ctx, t.rig, replica); err != nil {
			return err
		}
	}
	return t.throughOutage(ctx, "all replicas are started again", func() (err error) {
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
	return t.throughOutage(ctx, "both members are started again", func() error {
		return errors.Join(t.Etcd.StartMember(first), t.Etcd.StartMember(second))
	})
}

func masterFailover(ctx context.Context, t *trial) error {
	t.strike("the Mesos master restarts, and its agents return later")
	if t.Local != nil {
		t.Local.RestartMaster(agentsReturnAfter)
	} else {
		t.config.restartMaster()
	}
	return t.probe(ctx)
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
		t.note("%s gets SIGTERM, and is started again", standby.ID)
		standby.Stop()
		if err := standby.Start(); err != nil {
			return err
		}
		if _, err := t.calm(ctx); err != nil {
			return err
		}
	}
	return t.depose(ctx, termination, leader)
}
