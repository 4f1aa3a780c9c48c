// Package etcd talks to an etcd cluster without ever waiting for one member.
//
// The stock client sticks to a member that is frozen but keeps its connections
// open. This one holds a connection to each member, repeats a slow call on the
// next, and ends a watch whose member has stopped answering.
package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

const (
	// DefaultPrefix is where Berth keeps its keys unless told otherwise.
	DefaultPrefix = "/berth/"
	// MaxPrefixLength bounds the prefix, so that a transaction's size can be judged without it.
	MaxPrefixLength = 100

	resendAfter = 50 * time.Millisecond
)

// Config says how to reach etcd.
type Config struct {
	// Endpoints holds one client URL for each member.
	Endpoints []string
	// Prefix starts every key. It defaults to DefaultPrefix; a final slash is added if missing.
	Prefix string
	// TLS holds the CA and the client certificate for https endpoints.
	TLS                *tls.Config
	Username, Password string
	// TimeScale multiplies every timing of the store and the election. Zero means 1.
	TimeScale float64
}

// Client is a connection to each member of one cluster. It is safe for concurrent use.
type Client struct {
	prefix    string
	timeScale float64
	members   []*Member
	preferred atomic.Int32 // the member that last answered first
	close     context.CancelFunc
}

// Open checks the configuration. Members are dialled on first use, so it succeeds while etcd is down.
func Open(cfg Config) (*Client, error) {
	if err := cfg.validate(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	c := &Client{prefix: DefaultPrefix, timeScale: 1, close: cancel}
	if cfg.Prefix != "" {
		c.prefix = strings.TrimSuffix(cfg.Prefix, "/") + "/"
	}
	if cfg.TimeScale != 0 {
		c.timeScale = cfg.TimeScale
	}
	for _, endpoint := range cfg.Endpoints {
		c.members = append(c.members, newMember(ctx, endpoint, cfg))
	}
	return c, nil
}

func (cfg Config) validate() error {
	switch {
	case len(cfg.Endpoints) == 0:
		return errors.New("no etcd endpoint is given")
	case len(cfg.Prefix) >= MaxPrefixLength:
		return fmt.Errorf("the etcd prefix has %d bytes; it must have fewer than %d", len(cfg.Prefix), MaxPrefixLength)
	case (cfg.Username == "") != (cfg.Password == ""):
		return errors.New("an etcd user and password must be given together")
	case cfg.TimeScale != 0 && !(cfg.TimeScale >= 0.1 && cfg.TimeScale <= 100):
		return fmt.Errorf("the time scale is %v; it must be between 0.1 and 100", cfg.TimeScale)
	}
	for _, endpoint := range cfg.Endpoints {
		if strings.TrimSpace(endpoint) == "" {
			return errors.New("an etcd endpoint is empty")
		}
		// The stock client would drop the certificates and talk in the clear.
		if cfg.TLS != nil && strings.HasPrefix(strings.ToLower(endpoint), "http://") {
			return fmt.Errorf("etcd endpoint %s is not https, but TLS is configured", endpoint)
		}
	}
	return nil
}

// Close ends every connection.
func (c *Client) Close() {
	c.close()
	for _, m := range c.members {
		m.close()
	}
}

// Key puts the prefix before name.
func (c *Client) Key(name string) string { return c.prefix + name }

// Scaled multiplies a timing by the configured time scale.
func (c *Client) Scaled(d time.Duration) time.Duration {
	return time.Duration(float64(d) * c.timeScale)
}

// Members lists the configured members, for calls that concern one of them.
func (c *Client) Members() []*Member { return c.members }

// Txn runs a small transaction. It may run more than once, so it must be safe to repeat.
func (c *Client) Txn(ctx context.Context, req *pb.TxnRequest) (*pb.TxnResponse, error) {
	return c.SlowTxn(ctx, req, 0)
}

// SlowTxn is Txn for a transaction that a healthy member may need extra time for.
func (c *Client) SlowTxn(ctx context.Context, req *pb.TxnRequest, extra time.Duration) (*pb.TxnResponse, error) {
	return Call(ctx, c, extra, func(ctx context.Context, conn *grpc.ClientConn) (*pb.TxnResponse, error) {
		return pb.NewKVClient(conn).Txn(ctx, req)
	})
}

// Read runs linearizable reads at one revision.
func (c *Client) Read(ctx context.Context, reads ...*pb.RequestOp) (*pb.TxnResponse, error) {
	return c.Txn(ctx, &pb.TxnRequest{Success: reads})
}

// Call runs rpc on one member, and on the next whenever the last has failed or is
// slower than 50 ms plus extra. The first answer wins.
func Call[T any](ctx context.Context, c *Client, extra time.Duration, rpc RPC[T]) (T, error) {
	first := int(c.preferred.Load())
	value, winner, err := race(ctx, c.members, first, c.Scaled(resendAfter+extra), rpc)
	if err == nil && winner != first {
		c.preferred.Store(int32(winner))
	}
	return value, err
}

// resendRounds is how often one call may go to each member. A member silently
// drops a write that it passed to a leader which has since died, so once is not enough.
const resendRounds = 4

func race[T any](ctx context.Context, members []*Member, first int, patience time.Duration, rpc RPC[T]) (value T, winner int, err error) {
	type answer struct {
		value  T
		member int
		err    error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, resendRounds*len(members))
	resend := time.NewTimer(patience)
	defer resend.Stop()
	failed := map[int]bool{}
	for sent := 0; ; {
		if sent < cap(answers) {
			member := (first + sent) % len(members)
			go func() {
				value, err := CallMember(ctx, members[member], rpc)
				answers <- answer{value, member, err}
			}()
			if sent++; sent%len(members) == 0 {
				patience *= 3
			}
			resend.Reset(patience)
		}
		select {
		case a := <-answers:
			if a.err == nil || isVerdict(a.err) {
				return a.value, a.member, a.err
			}
			if failed[a.member] = true; len(failed) == len(members) {
				return value, 0, a.err
			}
		case <-resend.C:
		case <-ctx.Done():
			return value, 0, fmt.Errorf("etcd did not answer: %w", ctx.Err())
		}
	}
}

// isVerdict reports whether err is the cluster's answer, which no other member would change.
func isVerdict(err error) bool {
	var refusal rpctypes.EtcdError
	if !errors.As(err, &refusal) {
		return status.Code(err) == codes.InvalidArgument
	}
	return refusal.Code() != codes.Unavailable && !errors.Is(err, rpctypes.ErrTooManyRequests)
}

// Pause waits for d, scaled, and reports whether ctx is still live.
func (c *Client) Pause(ctx context.Context, d time.Duration) bool {
	return pause.For(ctx, c.Scaled(d)) == nil && ctx.Err() == nil
}

// WithTimeout bounds ctx by d, scaled.
func (c *Client) WithTimeout(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, c.Scaled(d))
}
