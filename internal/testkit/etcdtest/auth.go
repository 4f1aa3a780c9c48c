package etcdtest

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/store/etcd"
)

// The user that EnableAuth makes. It has rights to the default prefix alone.
const (
	User     = "berth"
	Password = "secret"
)

// WithHook shows hook the full method name of each unary call before it is served. An error refuses the call.
func WithHook(hook func(method string) error) Option {
	intercept := func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		if err := hook(info.FullMethod); err != nil {
			return nil, err
		}
		return handle(ctx, request)
	}
	return func(c *embed.Config) {
		c.GRPCAdditionalServerOptions = append(c.GRPCAdditionalServerOptions, grpc.ChainUnaryInterceptor(intercept))
	}
}

// WithStatusRefused answers Status as etcd 3.6.0 to 3.6.8 answer a user without the role root.
func WithStatusRefused() Option {
	return WithHook(func(method string) error {
		if method == pb.Maintenance_Status_FullMethodName {
			return rpctypes.ErrGRPCPermissionDenied
		}
		return nil
	})
}

// EnableAuth makes the users root and User, turns authentication on, and returns User's configuration.
func (c *Cluster) EnableAuth() etcd.Config {
	c.t.Helper()
	c.asRoot(func(ctx context.Context, root *clientv3.Client) (err error) {
		note := func(_ any, failure error) { err = errors.Join(err, failure) }
		for _, name := range []string{"root", User} {
			note(root.RoleAdd(ctx, name))
			note(root.UserAdd(ctx, name, Password))
			note(root.UserGrantRole(ctx, name, name))
		}
		end := string(etcd.PrefixEnd(etcd.DefaultPrefix))
		note(root.RoleGrantPermission(ctx, User, etcd.DefaultPrefix, end, clientv3.PermissionType(clientv3.PermReadWrite)))
		note(root.AuthEnable(ctx))
		return err
	})
	return etcd.Config{Endpoints: c.Endpoints(), Username: User, Password: Password}
}

// RevokeTokens ends User's tokens, as their expiry would.
func (c *Cluster) RevokeTokens() {
	c.t.Helper()
	c.asRoot(func(ctx context.Context, root *clientv3.Client) error {
		_, err := root.UserChangePassword(ctx, User, Password)
		return err
	})
}

func (c *Cluster) asRoot(act func(context.Context, *clientv3.Client) error) {
	c.t.Helper()
	root, err := clientv3.New(clientv3.Config{Endpoints: c.Endpoints(), Username: "root", Password: Password, Logger: zap.NewNop()})
	if err == nil {
		defer root.Close()
		err = act(c.t.Context(), root)
	}
	if err != nil {
		c.t.Fatal(err)
	}
}
