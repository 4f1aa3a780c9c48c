// Package etcdmember runs a member of etcd inside this process, and can end it abruptly.
package etcdmember

import (
	"context"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/server/v3/embed"
	"google.golang.org/grpc"
)

// Member is a running member.
type Member struct {
	*embed.Etcd

	alive context.Context
	die   context.CancelFunc
	// calls is held for reading by each call that is being served.
	calls sync.RWMutex
}

// Start does not wait for the member to serve.
func Start(config embed.Config) (m *Member, err error) {
	m = &Member{}
	m.alive, m.die = context.WithCancel(context.Background())
	config.GRPCAdditionalServerOptions = append(slices.Clip(config.GRPCAdditionalServerOptions), grpc.ChainUnaryInterceptor(m.serve))
	if m.Etcd, err = embed.StartEtcd(&config); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Member) serve(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	m.calls.RLock()
	defer m.calls.RUnlock()
	if m.alive.Err() != nil {
		return nil, rpctypes.ErrGRPCStopped
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(m.alive, cancel)()
	response, err := handle(ctx, request)
	if m.alive.Err() != nil {
		return nil, rpctypes.ErrGRPCStopped
	}
	return response, err
}

// Kill ends the member without handing over its leadership, and keeps its data. Calls are ended first,
// because etcd panics, and takes this process with it, when one reads a database that has been closed.
func (m *Member) Kill() {
	m.die()
	m.calls.Lock()
	m.calls.Unlock() //nolint:staticcheck // it only waits for the calls that are under way
	m.Server.HardStop()
	m.Close()
}
