package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
)

const (
	watchProbeInterval = 200 * time.Millisecond
	watchProbePatience = 200 * time.Millisecond
)

var errMemberStalled = errors.New("the watched etcd member stopped answering")

// Watch delivers the changes under prefix from a revision on, or from now if it is 0.
// The first delivery is empty and says that the watch stands; a later one never
// holds only part of a revision.
//
// It always ends with an error: deliver's, the context's, rpctypes.ErrCompacted,
// a stalled member or a broken connection. It does not reconnect by itself, since
// the cluster behind a new connection may have been restored from a snapshot.
func (c *Client) Watch(ctx context.Context, prefix string, from int64, deliver func([]*mvccpb.Event) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	member := int(c.preferred.Load())
	if len(c.members) > 1 {
		go func() { cancel(c.awaitStall(ctx, member)) }()
	}
	request := &pb.WatchCreateRequest{Key: []byte(prefix), RangeEnd: PrefixEnd(prefix), StartRevision: from}
	stream, err := CallMember(ctx, c.members[member], func(ctx context.Context, conn *grpc.ClientConn) (pb.Watch_WatchClient, error) {
		stream, err := pb.NewWatchClient(conn).Watch(ctx)
		if err != nil {
			return nil, err
		}
		if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: request}}); err != nil {
			return nil, err
		}
		// etcd judges the token in its first answer, which holds no events.
		_, err = receive(stream)
		return stream, err
	})
	var events []*mvccpb.Event
	for err == nil {
		if err = deliver(events); err == nil {
			events, err = receive(stream)
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func receive(stream pb.Watch_WatchClient) ([]*mvccpb.Event, error) {
	resp, err := stream.Recv()
	switch {
	case err != nil:
		return nil, fmt.Errorf("watching etcd: %w", rpctypes.Error(err))
	case resp.CompactRevision != 0:
		return nil, rpctypes.ErrCompacted
	case resp.Canceled:
		for _, stale := range staleTokenErrors {
			if resp.CancelReason == stale.Error() {
				return nil, stale
			}
		}
		return nil, fmt.Errorf("etcd ended a watch: %s", resp.CancelReason)
	}
	return resp.Events, nil
}

// awaitStall returns once another member answers a read that the watched one does not.
// The read is linearizable, so it also fails on a member that is cut off from its peers.
func (c *Client) awaitStall(ctx context.Context, watched int) error {
	probe := func(ctx context.Context, conn *grpc.ClientConn) (*pb.RangeResponse, error) {
		return pb.NewKVClient(conn).Range(ctx, &pb.RangeRequest{Key: []byte(c.prefix), CountOnly: true})
	}
	for c.Pause(ctx, watchProbeInterval) {
		_, winner, err := race(ctx, c.members, watched, c.Scaled(watchProbePatience), probe)
		if err == nil && winner != watched {
			c.preferred.CompareAndSwap(int32(watched), int32(winner))
			return errMemberStalled
		}
	}
	return ctx.Err()
}
