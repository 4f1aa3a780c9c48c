package etcd

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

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
	mu     sync.Mutex
	client *clientv3.Client
}

func newMember(ctx context.Context, endpoint string, cfg Config) *Member {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 50*time.Millisecond, time.Second
	return &Member{Endpoint: endpoint, config: clientv3.Config{
		Context:              ctx,
		Endpoints:            []string{endpoint},
		TLS:                  cfg.TLS,
		Username:             cfg.Username,
		Password:             cfg.Password,
		Logger:               zap.NewNop(),
		DialTimeout:          5 * time.Second,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		MaxUnaryRetries:      2, // the second is for a renewed token
		DialOptions: []grpc.DialOption{
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 5 * time.Second}),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
		},
	}}
}

// CallMember runs rpc on m alone. etcd's own errors match those in rpctypes.
func CallMember[T any](ctx context.Context, m *Member, rpc RPC[T]) (value T, err error) {
	conn, err := m.connect()
	if err == nil {
		value, err = rpc(ctx, conn)
	}
	if err != nil {
		return value, fmt.Errorf("etcd at %s: %w", m.Endpoint, rpctypes.Error(err))
	}
	return value, nil
}

// connect dials on first use, because logging in needs the member to be up.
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
