package limit

import (
	"context"
	"io"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/internal/base/heap"
)

// Request is what one admitted request is using. It belongs to one goroutine.
type Request struct {
	limiter      *Limiter
	account      *account
	reserved     bool             // it is one of the token's Config.Reserved
	entered      [kinds]time.Time // zero for the lanes that it is not in
	weights      [kinds]int64
	uploaded     int   // the size that Upload has been told
	held         int64 // of the token's memory
	heldReserved int64 // of the token's Config.ReservedMemory
}

// End gives back all that the request holds. It must be called once.
func (r *Request) End() {
	for kind := range kinds {
		r.Leave(kind)
	}
	r.Drop()
	if r.reserved {
		r.account.reserved.Release(1)
	} else {
		r.account.open.release(1)
	}
}

// In reports whether the request is in a lane.
func (r *Request) In(kind Kind) bool { return !r.entered[kind].IsZero() }

// Enter waits for a turn in a lane, unless the request has one.
func (r *Request) Enter(ctx context.Context, kind Kind) error { return r.EnterAs(ctx, kind, 1) }

// EnterAs is Enter for a request that costs as much as so many others.
func (r *Request) EnterAs(ctx context.Context, kind Kind, weight int64) error {
	if r.In(kind) {
		return nil
	}
	if err := r.checkWork(kind); err != nil {
		return err
	}
	lane := &r.account.lanes[kind]
	if err := lane.acquire(ctx, weight); err != nil {
		return err
	}
	// The requests ahead of this one have been charged meanwhile.
	if err := r.checkWork(kind); err != nil {
		lane.release(weight)
		return err
	}
	r.begin(kind, weight)
	return nil
}

// Return is Enter for work that has begun and cannot be refused. It waits until ctx ends, and may then have no turn.
func (r *Request) Return(ctx context.Context, kind Kind) {
	if !r.In(kind) && r.account.lanes[kind].await(ctx, 1) == nil {
		r.begin(kind, 1)
	}
}

func (r *Request) begin(kind Kind, weight int64) {
	r.entered[kind], r.weights[kind] = time.Now(), weight
	r.limiter.inLane[kind].Add(1)
}

// Leave ends the request's turns in these lanes, where it has one.
func (r *Request) Leave(lanes ...Kind) {
	for _, kind := range lanes {
		if !r.In(kind) {
			continue
		}
		if kind == Large {
			heap.CollectAfter(int(r.held + r.heldReserved)) // within the turn, and so at the token's cost
		}
		if now, work := time.Now(), r.account.work; kind.timed() {
			work.ReserveN(now, min(int(now.Sub(r.entered[kind]).Microseconds()), work.Burst()))
		}
		r.entered[kind] = time.Time{}
		r.limiter.inLane[kind].Add(-1)
		r.account.lanes[kind].release(r.weights[kind])
	}
}

// checkWork lets a request that is in the Large lane go on, since its work is half done and will be charged.
func (r *Request) checkWork(kind Kind) error {
	if !kind.timed() || r.In(Large) {
		return nil
	}
	if wait := timeUntil(r.account.work, 0); wait > 0 {
		return failure.RetryIn(wait, "the token %q has used up its time on this replica for parsing, large jobs and dry runs, which is %v each second",
			r.account.name, time.Duration(r.limiter.config.Work.PerSecond)*time.Microsecond)
	}
	return nil
}

// Upload counts what the request brings, which has grown to size bytes, and holds memory for it. It does not wait.
func (r *Request) Upload(size int) error {
	if err := r.Hold(size); err != nil {
		return err
	}
	if more := size - max(r.uploaded, freeBytes); more > 0 {
		// What a token in debt brings would be refused once it had been read.
		if err := r.checkWork(Parse); err != nil {
			return err
		}
		if wait := spend(r.account.upload, more); wait > 0 {
			return failure.RetryIn(wait, "the token %q is past its limit of %d bytes a second in large bodies on this replica", r.account.name, r.limiter.config.Upload.PerSecond)
		}
		r.uploaded = size
	}
	return nil
}

// SignOut counts a sign-out.
func (r *Request) SignOut() error {
	if wait := spend(r.account.signOuts, 1); wait > 0 {
		return failure.RetryIn(wait, "the token %q is past its limit of sign-outs on this replica", r.account.name)
	}
	return nil
}

// Hold raises the request's memory to size bytes. It does not wait, because the bytes may exist already.
func (r *Request) Hold(size int) error { return r.hold(size, r.account.memory.try) }

// HoldShared is Hold for bytes that many requests share. Waiting for room then costs no memory, so it does wait.
func (r *Request) HoldShared(ctx context.Context, size int) error {
	return r.hold(size, func(n int64) error { return r.account.memory.acquire(ctx, n) })
}

// hold counts what is larger than the token's whole share as the whole share, so that it can be had alone.
func (r *Request) hold(size int, acquire func(int64) error) error {
	more := min(int64(size), r.account.memory.Token) - r.held - r.heldReserved
	if size <= Small || more <= 0 {
		return nil
	}
	if r.account.reservedMemory.TryAcquire(more) {
		r.heldReserved += more
		return nil
	}
	if err := acquire(more); err != nil {
		return err
	}
	r.held += more
	return nil
}

// Drop gives the request's memory back.
func (r *Request) Drop() {
	if r.held > 0 {
		r.account.memory.release(r.held)
		r.held = 0
	}
	if r.heldReserved > 0 {
		r.account.reservedMemory.Release(r.heldReserved)
		r.heldReserved = 0
	}
}

// Paced returns a writer that keeps to the token's Config.Download. Sending costs processor time too.
func (r *Request) Paced(ctx context.Context, to io.Writer) io.Writer {
	return &paced{ctx, to, r.account, 0}
}

type paced struct {
	ctx     context.Context
	to      io.Writer
	account *account
	sent    int
}

func (w *paced) Write(p []byte) (written int, err error) {
	const chunk = 256 << 10
	for {
		part := p[written:min(written+chunk, written+w.account.download.Burst(), len(p))]
		if w.sent += len(part); w.sent > Small {
			if err := w.account.download.WaitN(w.ctx, len(part)); err != nil {
				return written, failure.Unavailable.Errorf("the request ended while its answer was sent: %v", err)
			}
		}
		n, err := w.to.Write(part)
		if written += n; err != nil || written == len(p) {
			return written, err
		}
	}
}
