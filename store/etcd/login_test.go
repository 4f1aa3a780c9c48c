package etcd_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/store/etcd"
)

// calls holds one call of each shape that Berth makes.
var calls = map[string]func(context.Context, *etcd.Client) error{
	"read": func(ctx context.Context, c *etcd.Client) error {
		_, err := c.Read(ctx, etcd.Get(c.Key("a")))
		return err
	},
	"write": func(ctx context.Context, c *etcd.Client) error {
		_, err := c.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{etcd.Put(c.Key("a"), nil)}})
		return err
	},
	"keep-alive": func(ctx context.Context, c *etcd.Client) error {
		_, err := etcd.Call(ctx, c, 0, func(ctx context.Context, conn *grpc.ClientConn) (*pb.LeaseKeepAliveResponse, error) {
			stream, err := pb.NewLeaseClient(conn).LeaseKeepAlive(ctx)
			if err != nil {
				return nil, err
			}
			if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: 1}); err != nil {
				return nil, err
			}
			return stream.Recv()
		})
		return err
	},
	"watch": func(ctx context.Context, c *etcd.Client) error {
		stands := errors.New("the watch stands")
		if err := c.Watch(ctx, c.Key(""), 0, func([]*mvccpb.Event) error { return stands }); !errors.Is(err, stands) {
			return err
		}
		return nil
	},
}

func call(t *testing.T, name string, c *etcd.Client) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return calls[name](ctx, c)
}

func succeed(t *testing.T, name string, c *etcd.Client) {
	t.Helper()
	if err := call(t, name, c); err != nil {
		t.Fatalf("%s: %v", name, err)
	}
}

// startWithAuth counts logins. Each takes longer than a call is given before it is resent, as with bcrypt's default cost.
func startWithAuth(t *testing.T, members int) (*etcdtest.Cluster, etcd.Config, *atomic.Int32) {
	logins := new(atomic.Int32)
	cluster := etcdtest.Start(t, members, etcdtest.WithHook(func(method string) error {
		if method == pb.Auth_Authenticate_FullMethodName {
			logins.Add(1)
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	}))
	config := cluster.EnableAuth()
	logins.Store(0)
	return cluster, config, logins
}

func TestAllCallsToAMemberShareOneLogin(t *testing.T) {
	t.Parallel()
	_, config, logins := startWithAuth(t, 3)
	client := etcdtest.Open(t, config)
	for range 10 {
		for name := range calls {
			// On a busy machine a watch may be moved to another member, or etcd may elect.
			etcdtest.Eventually(t, name+" succeeds", func() bool { return call(t, name, client) == nil })
		}
	}
	if n := logins.Load(); n == 0 || n > 6 {
		t.Errorf("40 calls to 3 members logged in %d times", n)
	}
}

func TestEachKindOfCallRenewsAnExpiredToken(t *testing.T) {
	t.Parallel()
	cluster, config, logins := startWithAuth(t, 1)
	client := etcdtest.Open(t, config)
	succeed(t, "read", client)
	for name := range calls {
		cluster.RevokeTokens()
		logins.Store(0)
		if succeed(t, name, client); logins.Load() != 1 {
			t.Errorf("%s logged in %d times", name, logins.Load())
		}
	}
}

func TestAWrongPasswordIsNotOfferedForEveryCall(t *testing.T) {
	t.Parallel()
	_, config, logins := startWithAuth(t, 1)
	config.Password = "wrong"
	client := etcdtest.Open(t, config)
	for name := range calls {
		if err := call(t, name, client); !errors.Is(err, rpctypes.ErrAuthFailed) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if n := logins.Load(); n != 1 {
		t.Errorf("it was offered %d times", n)
	}
}

func TestAuthenticationMayBeTurnedOnUnderARunningClient(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, 1)
	clients := map[string]*etcd.Client{}
	for name := range calls {
		clients[name] = etcdtest.Open(t, etcd.Config{Endpoints: cluster.Endpoints(), Username: etcdtest.User, Password: etcdtest.Password})
		succeed(t, name, clients[name])
	}
	cluster.EnableAuth()
	for name, client := range clients {
		succeed(t, name, client)
	}
}

func TestATokenFromBeforeARestoreHoldsUpNoCall(t *testing.T) {
	t.Parallel()
	cluster, config, _ := startWithAuth(t, 1)
	snapshot, writer := cluster.Snapshot(), etcdtest.Open(t, config)
	for range 20 {
		succeed(t, "write", writer)
	}
	client := etcdtest.Open(t, config)
	succeed(t, "read", client)
	cluster.RollBack(snapshot)
	etcdtest.Eventually(t, "a read succeeds", func() bool { return call(t, "read", client) == nil })
}
