package service

import (
	"bytes"
	"context"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	"github.com/berth-scheduler/berth/api/view"
	"github.com/berth-scheduler/berth/internal/base/heap"
	"github.com/berth-scheduler/berth/pkg/job"
)

// The longest texts of a request. A command holds nothing else of the caller's but a spec, which has its own limits,
// so no refusal, receipt or event that quotes one can be large.
const (
	// MaxNameLength is in bytes. It is that of a host name in DNS, and above any job's name, task's ID or tag.
	MaxNameLength = 255
	// MaxKeyLength is that of an idempotency key, in bytes.
	MaxKeyLength    = 256
	maxReasonLength = 1000 // characters
	// maxParameterLength is in bytes. It has room for a reason or a cursor.
	maxParameterLength = 4 * maxReasonLength
	// maxJobListLength is in bytes, and leaves room in the headers for the rest of the request.
	maxJobListLength = 48 << 10
)

// TrivialBytes of text that is no job need no turn to be parsed, so a token that has used up its time can still stop its work.
const TrivialBytes = 1 << 10

// checkNames refuses what cannot be the name of anything.
func checkNames(what string, names ...string) error {
	for _, name := range names {
		if len(name) > MaxNameLength {
			return failure.BadInput.Errorf("%s: %.40q... is longer than the limit of %d bytes", what, name, MaxNameLength)
		}
	}
	return nil
}

func (w Write) check() error {
	switch {
	case len(w.Key) > MaxKeyLength:
		return failure.BadInput.Errorf("the idempotency key is longer than %d bytes", MaxKeyLength)
	case utf8.RuneCountInString(w.Reason) > maxReasonLength:
		return failure.BadInput.Errorf("the reason is longer than %d characters", maxReasonLength)
	}
	return nil
}

// CheckParameter refuses a filter, a cursor or a part of a path that is too long to select anything.
func CheckParameter(name, value string) error {
	longest := maxParameterLength
	if name == "jobs" {
		longest = maxJobListLength
	}
	if len(name) > MaxNameLength || len(value) > longest {
		return failure.BadInput.Errorf("%.40q is longer than the limit of %d bytes", name, longest)
	}
	return nil
}

// Receive reads a body of at most most bytes, within the token's limits. size is what was announced, or -1.
// A body that is announced is refused before any of it is read.
func (c Caller) Receive(from io.Reader, size, most int64) ([]byte, error) {
	tooLarge := func() error { return failure.TooLarge.Errorf("the body is too large: the limit is %d MiB", most>>20) }
	if size > most {
		return nil, tooLarge()
	}
	var body bytes.Buffer
	for room := max(size, 0); ; room = min(max(2*room, bytes.MinRead), most) {
		if err := c.request.Upload(int(room)); err != nil {
			return nil, err
		}
		// One byte beyond the room shows whether there is more.
		rest := room + 1 - int64(body.Len())
		body.Grow(int(rest) + bytes.MinRead)
		switch _, err := io.CopyN(&body, from, rest); {
		case errors.Is(err, io.EOF):
			return body.Bytes(), nil
		case err != nil:
			return nil, failure.BadInput.Errorf("the body cannot be read: %v", err)
		case room == most:
			return nil, tooLarge()
		}
	}
}

// BeginParsing waits for the turn to parse a body of this size. EndParsing ends it.
func (c Caller) BeginParsing(ctx context.Context, size int) error {
	if size > limit.Small {
		return c.request.Enter(ctx, limit.Large)
	}
	return c.request.Enter(ctx, limit.Parse)
}

// EndParsing ends the turn of a small body. That of a large one lasts until Answer, because what was parsed is large too.
func (c Caller) EndParsing() { c.request.Leave(limit.Parse) }

// ParseJob reads the one job that a body holds. One outside the prefix is refused without the cost of parsing it.
func (c Caller) ParseJob(ctx context.Context, name string, body []byte) (*job.Spec, error) {
	if err := c.admitJob(name, JobWrite{}); err != nil {
		return nil, err
	}
	if err := c.BeginParsing(ctx, len(body)); err != nil {
		return nil, err
	}
	defer c.EndParsing()
	spec, err := job.ParseOne(body, name)
	if err != nil {
		return nil, failure.BadInput.Errorf("%v", err)
	}
	heap.CollectAfter(len(body))
	// Aliases let a small body stand for a large spec.
	return spec, c.request.Upload(view.SpecSize(spec))
}

// carry makes room for a write that sends or answers with a spec of this size. It comes before the write,
// because the answer to a write that has taken effect cannot be refused.
func (c Caller) carry(ctx context.Context, size int) error {
	if size <= limit.Small {
		return nil
	}
	if err := c.request.Hold(size); err != nil {
		return err
	}
	c.pause()
	return c.request.Enter(ctx, limit.Large)
}

// BeginHistory comes between Read and describing a job's versions. Comparing huge specs costs as much as parsing them,
// so it takes the same turn.
func (c Caller) BeginHistory(ctx context.Context, v view.View, name string) error {
	const hugeSpec = 1 << 20
	j, err := v.FindJob(name)
	if err != nil {
		return err
	}
	for version := range v.State.Versions(j.Key) {
		if size := view.VersionSize(version); size > hugeSpec {
			return c.carry(ctx, size)
		}
	}
	return nil
}
