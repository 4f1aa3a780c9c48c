package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
)

const (
	loginTimeout = 5 * time.Second
	// refusalMemory is how long a refused password is not offered again.
	refusalMemory = 10 * time.Second
)

// staleTokenErrors are etcd's ways of asking for a new login.
var staleTokenErrors = []error{rpctypes.ErrGRPCInvalidAuthToken, rpctypes.ErrGRPCAuthOldRevision, rpctypes.ErrGRPCUserEmpty}

func isStaleToken(err error) bool {
	return slices.ContainsFunc(staleTokenErrors, func(stale error) bool { return errors.Is(rpctypes.Error(err), rpctypes.Error(stale)) })
}

// authenticator keeps one member's token. A login costs etcd a bcrypt comparison, which takes longer than a call
// is given before it is resent, so all calls share one. The stock client logs in again for every stream.
type authenticator struct {
	// lifetime bounds logins in place of the call that began them, which is cancelled when another member answers first.
	lifetime       context.Context
	user, password string

	mu     sync.Mutex
	latest *login // nil when the next call must log in
}

// login is one attempt. Its other fields are set before done is closed.
type login struct {
	done  chan struct{}
	token string // empty while etcd has authentication off
	err   error
}

// call runs rpc with the token, and once more with a new one if etcd asks for that.
func (a *authenticator) call(ctx context.Context, conn *grpc.ClientConn, rpc func(context.Context) error) (err error) {
	if a.user == "" {
		return rpc(ctx)
	}
	for range 2 {
		l := a.current(conn)
		select {
		case <-l.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		if l.err != nil {
			return l.err
		}
		if err = rpc(l.attach(ctx)); !isStaleToken(err) {
			break
		}
		a.forget(l)
	}
	return err
}

func (l *login) attach(ctx context.Context) context.Context {
	if l.token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, l.token)
}

func (a *authenticator) current(conn *grpc.ClientConn) *login {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == nil {
		a.latest = &login{done: make(chan struct{})}
		go a.logIn(conn, a.latest)
	}
	return a.latest
}

func (a *authenticator) logIn(conn *grpc.ClientConn, l *login) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(a.lifetime, loginTimeout)
	defer cancel()
	resp, err := pb.NewAuthClient(conn).Authenticate(ctx, &pb.AuthenticateRequest{Name: a.user, Password: a.password})
	if err = rpctypes.Error(err); err == nil || errors.Is(err, rpctypes.ErrAuthNotEnabled) {
		l.token = resp.GetToken()
		return
	}
	l.err = fmt.Errorf("logging in as %q: %w", a.user, err)
	if errors.Is(err, rpctypes.ErrAuthFailed) {
		time.AfterFunc(refusalMemory, func() { a.forget(l) })
	} else {
		a.forget(l)
	}
}

// forget drops l, unless a newer login has replaced it.
func (a *authenticator) forget(l *login) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == l {
		a.latest = nil
	}
}

// HandleConn drops the token with its connection. A token names a raft index, and a member that was restored
// from a snapshot does not refuse one from its future: it holds the call until it reaches that index.
func (a *authenticator) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.latest = nil
	}
}

// The rest of stats.Handler.
func (*authenticator) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*authenticator) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*authenticator) HandleRPC(context.Context, stats.RPCStats)                         {}
