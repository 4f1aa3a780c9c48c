package store

import (
	"context"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/berth-scheduler/berth/store/etcd"
)

const (
	readTimeout = 3 * time.Second
	pageTimeout = time.Minute
	// pagePatience is how long a healthy member may take over one page.
	pagePatience = 3 * time.Second

	// For each page etcd counts every key up to the end of the range, so pages of a
	// fixed size would make a load quadratic. A fixed number of pages keeps it linear.
	pagesPerLoad = 20
	minPageKeys  = 1000
)

// barrier lets concurrent callers of Latest share reads.
type barrier struct {
	mu      sync.Mutex
	next    *sharedRead // not yet begun, so a new caller may still join it
	reading bool
}

type sharedRead struct {
	done     chan struct{}
	position Position
	err      error
}

// Latest is the read barrier: it returns a position at or after every commit that
// was acknowledged before the call. Concurrent callers share one read of etcd.
func (s *Store) Latest(ctx context.Context) (Position, error) {
	b := &s.barrier
	b.mu.Lock()
	if b.next == nil {
		b.next = &sharedRead{done: make(chan struct{})}
	}
	read := b.next
	if !b.reading {
		b.reading = true
		go s.serveBarrier()
	}
	b.mu.Unlock()
	select {
	case <-read.done:
		return read.position, read.err
	case <-ctx.Done():
		return Position{}, ctx.Err()
	}
}

func (s *Store) serveBarrier() {
	b := &s.barrier
	for {
		b.mu.Lock()
		read := b.next
		b.next, b.reading = nil, read != nil
		b.mu.Unlock()
		if read == nil {
			return
		}
		read.position, read.err = s.readPosition(context.Background(), 0)
		close(read.done)
	}
}

// readPosition reads the sequence as of a revision, or now if that is 0, and checks the format.
func (s *Store) readPosition(ctx context.Context, revision int64) (Position, error) {
	at, _, err := s.readHead(ctx, revision)
	return at, err
}

// readHead is readPosition with the store's present format.
func (s *Store) readHead(ctx context.Context, revision int64) (at Position, format int, err error) {
	ctx, cancel := s.etcd.WithTimeout(ctx, readTimeout)
	defer cancel()
	resp, err := s.etcd.Read(ctx, etcd.Range(&pb.RangeRequest{Key: []byte(s.sequenceKey), Revision: revision}), etcd.Get(s.formatKey))
	if err != nil {
		return Position{}, 0, err
	}
	if format, err = ParseFormat(etcd.First(resp, 1).GetValue()); err != nil {
		return Position{}, 0, err
	}
	sequence, err := parseSequence(etcd.First(resp, 0).GetValue())
	return Position{sequence, resp.Header.Revision}, format, err
}

// scan visits every data key as of one revision, in key order. It fetches the next page meanwhile.
func (s *Store) scan(ctx context.Context, revision int64, visit func([]Change) error) error {
	group, ctx := errgroup.WithContext(ctx)
	pages := make(chan []*mvccpb.KeyValue)
	group.Go(func() error {
		defer close(pages)
		return s.fetchPages(ctx, revision, pages)
	})
	group.Go(func() error {
		for page := range pages {
			changes := make([]Change, len(page))
			for i, kv := range page {
				changes[i] = s.written(kv)
			}
			if err := visit(changes); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (s *Store) fetchPages(ctx context.Context, revision int64, pages chan<- []*mvccpb.KeyValue) error {
	from, limit := s.data, int64(minPageKeys)
	for {
		page, err := s.fetchPage(ctx, &pb.RangeRequest{Key: []byte(from), RangeEnd: etcd.PrefixEnd(s.data), Revision: revision, Limit: limit})
		if err != nil {
			return err
		}
		select {
		case pages <- page.Kvs:
		case <-ctx.Done():
			return ctx.Err()
		}
		if !page.More {
			return nil
		}
		from, limit = string(page.Kvs[len(page.Kvs)-1].Key)+"\x00", max(limit, page.Count/pagesPerLoad)
	}
}

func (s *Store) fetchPage(ctx context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	ctx, cancel := s.etcd.WithTimeout(ctx, pageTimeout)
	defer cancel()
	return etcd.Call(ctx, s.etcd, pagePatience, func(ctx context.Context, conn *grpc.ClientConn) (*pb.RangeResponse, error) {
		return pb.NewKVClient(conn).Range(ctx, req)
	})
}

// written turns a stored data key into the change that wrote it.
func (s *Store) written(kv *mvccpb.KeyValue) Change {
	return put(string(kv.Key[len(s.data):]), kv.Value)
}

// put keeps an empty value, which decoders give as nil, from reading as a deletion.
func put(key string, value []byte) Change {
	if value == nil {
		value = []byte{}
	}
	return Change{key, value}
}
