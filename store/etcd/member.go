package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// RPC is one call on one member's connection.
type RPC[T any] func(context.Context, *grpc.ClientConn) (T, error)

// Member is the connection to one etcd member.
type Member struct {
	// Endpoint is the member's client URL.
	Endpoint string

	config clientv3.Config
	auth   *authenticator
	mu     sync.Mutex
	client *clientv3.Client
}

func newMember(ctx context.Context, endpoint string, cfg Config) *Member {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 50*time.Millisecond, time.Second
	auth := &authenticator{lifetime: ctx, user: cfg.Username, password: cfg.Password}
	return &Member{Endpoint: endpoint, auth: auth, config: clientv3.Config{
		Context:              ctx,
		Endpoints:            []string{endpoint},
		TLS:                  cfg.TLS,
		Logger:               zap.NewNop(),
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		MaxUnaryRetries:      1, // this counts attempts
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithStatsHandler(auth),
		},
	}}
}

// CallMember runs rpc on m alone. etcd's own errors match those in rpctypes.
func CallMember[T any](ctx context.Context, m *Member, rpc RPC[T]) (value T, err error) {
	conn, err := m.connect()
	if err == nil {
		err = m.auth.call(ctx, conn, func(ctx context.Context) (err error) {
			value, err = rpc(ctx, conn)
			return err
		})
	}
	if err != nil {
		return value, fmt.Errorf("etcd at %s: %w", m.Endpoint, rpctypes.Error(err))
	}
	return value, nil
}

// ErrStatusNeedsRoot is how a member of some versions answers Status.
var ErrStatusNeedsRoot = errors.New("etcd 3.6.0 to 3.6.8 tell their size only to the role root: grant it to Berth's user, or upgrade etcd")

// Status asks the member about itself.
func (m *Member) Status(ctx context.Context) (*pb.StatusResponse, error) {
	return CallMember(ctx, m, func(ctx context.Context, conn *grpc.ClientConn) (*pb.StatusResponse, error) {
		status, err := pb.NewMaintenanceClient(conn).Status(ctx, &pb.StatusRequest{})
		if errors.Is(rpctypes.Error(err), rpctypes.ErrPermissionDenied) {
			return nil, ErrStatusNeedsRoot
		}
		return status, err
	})
}

// ClusterID says which cluster the member belongs to. Any user may ask, and it needs no quorum.
func (m *Member) ClusterID(ctx context.Context) (uint64, error) {
	list, err := CallMember(ctx, m, func(ctx context.Context, conn *grpc.ClientConn) (*pb.MemberListResponse, error) {
		return pb.NewClusterClient(conn).MemberList(ctx, &pb.MemberListRequest{})
	})
	return list.GetHeader().GetClusterId(), err
}

// connect dials on first use.
func (m *Member) connect() (*grpc.ClientConn, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := m.config.Context.Err(); err != nil {
		return nil, err
	}
	if m.client == nil {
		client, err := clientv3.New(m.config)
		if err != nil {
			return nil, err
		}
		m.client = client
	}
	return m.client.ActiveConnection(), nil
}

func (m *Member) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.client != nil {
		_ = m.client.Close() // it only ever reports the cancelled context
	}
}
