package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
	"github.com/berth-scheduler/berth/api/limit"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/state"
)

// A followed log is asked for more after logPoll, and less often the longer it has been quiet.
const (
	logPoll      = 250 * time.Millisecond
	quietLogPoll = 2 * time.Second
)

// Logs reads tasks' output from their agents. A *mesos.Client does.
type Logs interface {
	ReadLog(ctx context.Context, request mesos.LogRequest) (mesos.LogChunk, error)
}

// LogStart describes the part of a task's output that is about to be written.
type LogStart struct {
	Offset   int64 // of its first byte in the file
	Complete bool  // the task had ended before its output was read
}

// CopyLog writes a task's output. It calls begin once, before the first byte.
func (c Caller) CopyLog(ctx context.Context, to io.Writer, task string, query v1.LogQuery, begin func(LogStart)) error {
	if err := checkLogQuery(query); err != nil {
		return err
	}
	stored, err := c.read(ctx)
	if err != nil {
		return err
	}
	r := &logReader{Caller: c, query: query}
	if r.task, err = c.view(stored).FindTask(task); err != nil {
		return err
	}
	if r.query.Sidecar, err = chooseSidecar(task, query.Sidecar, c.view(stored).Sidecars(r.task)); err != nil {
		return err
	}
	if query.Stream == "stderr" && !c.token.SeesEnv() {
		r.mask = newMask(stored.Stage(r.task))
	}
	if c.service.Logs == nil {
		return failure.Unsupported.Errorf("this replica is not set up to read logs")
	}
	if err := c.request.Enter(ctx, limit.Stream); err != nil {
		return err
	}
	defer c.request.Leave(limit.Stream)
	chunk, err := r.first(ctx)
	if err != nil {
		return err
	}
	begin(LogStart{chunk.Offset, r.task.State.Ended()})
	return r.copy(ctx, c.Paced(ctx, to), chunk)
}

func checkLogQuery(q v1.LogQuery) error {
	switch {
	case q.Stream != "" && q.Stream != "stdout" && q.Stream != "stderr":
		return failure.BadInput.Errorf("stream: %.80q is neither stdout nor stderr", q.Stream)
	case q.Tail < 0 || q.Offset < 0:
		return failure.BadInput.Errorf("neither tail nor offset may be below zero")
	case q.Tail > 0 && q.Offset > 0:
		return failure.BadInput.Errorf("give either tail or offset")
	}
	return nil
}

// chooseSidecar returns the sidecar that a query names, or that the task's ID does if it is a sidecar's in Mesos. It is empty for the main process.
func chooseSidecar(task, queried string, sidecars []string) (string, error) {
	_, inID := state.CutMember(task)
	switch name := cmp.Or(queried, inID); {
	case inID != "" && inID != name:
		return "", failure.BadInput.Errorf("sidecar: the task's ID names %.80q, and the query %.80q", inID, name)
	case name == "" || slices.Contains(sidecars, name):
		return name, nil
	case len(sidecars) == 0:
		return "", failure.NotFound.Errorf("the task has no sidecars")
	default:
		return "", failure.NotFound.Errorf("the task has no sidecar %.80q, only %s", name, strings.Join(sidecars, ", "))
	}
}

// logReader serves one request for a task's output.
type logReader struct {
	Caller
	query v1.LogQuery
	task  *state.Task
	mask  *mask         // nil if the caller may see everything
	quiet time.Duration // how long there has been no output
}

// first returns the part that the query starts with. With follow, it waits for a task that has not started.
func (r *logReader) first(ctx context.Context) (mesos.LogChunk, error) {
	offset := r.query.Offset
	if r.query.Tail > 0 {
		offset = -mesos.MaxLogChunk
	}
	for {
		chunk, err := r.chunk(ctx, offset)
		if failure.KindOf(err) != failure.TooEarly || !r.query.Follow {
			return lastLines(chunk, r.query.Tail), err
		}
		if err := r.wait(ctx); err != nil {
			return chunk, err
		}
	}
}

func (r *logReader) copy(ctx context.Context, w io.Writer, chunk mesos.LogChunk) (err error) {
	// Without follow it stops at the size that it first saw, so that a task which prints fast cannot hold it for ever.
	for end := chunk.Size; err == nil; {
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
		r.request.Drop()
		if len(chunk.Data) > 0 {
			r.quiet = 0
		}
		next := chunk.Offset + int64(len(chunk.Data))
		caughtUp := next >= chunk.Size || len(chunk.Data) == 0
		if !r.query.Follow && next >= end || caughtUp && (!r.query.Follow || r.task.State.Ended()) {
			return nil
		}
		if caughtUp {
			err = r.wait(ctx)
		}
		if err == nil {
			chunk, err = r.chunk(ctx, next)
		}
	}
	return err
}

// chunk looks at the task before the file, so that the file of a task that is seen to have ended is whole.
func (r *logReader) chunk(ctx context.Context, offset int64) (mesos.LogChunk, error) {
	if err := r.recheck(); err != nil {
		return mesos.LogChunk{}, err
	}
	stored := r.service.Mirror()
	if now := stored.Task(r.task.ID); now != nil {
		r.task = now
	} else {
		pruned := *r.task
		pruned.State = state.Lost
		r.task = &pruned
	}
	chunk, err := r.readMasked(ctx, mesos.LogRequest{
		FrameworkID: stored.Control().FrameworkID, Task: r.task, Agent: stored.Agent(r.task.Agent),
		CustomExecutor: inCustomExecutor(stored, r.task), Sidecar: r.query.Sidecar,
		File: cmp.Or(r.query.Stream, "stdout"), Offset: offset,
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return chunk, classify(ctx.Err())
	case failure.KindOf(err) == failure.TooMany:
		return chunk, err
	case !errors.Is(err, mesos.ErrNoLog):
		return chunk, failure.AgentFailed.Errorf("%v", err)
	case r.task.State == state.Pending || r.task.State == state.Launching:
		return chunk, failure.TooEarly.Errorf("the task is still %s, and has no output yet", r.task.State)
	}
	return chunk, failure.NotFound.Errorf("%v", err)
}

func inCustomExecutor(stored *state.State, task *state.Task) bool {
	stage := stored.Stage(task)
	return stage != nil && stage.HasCustomExecutor()
}

func (r *logReader) readMasked(ctx context.Context, request mesos.LogRequest) (mesos.LogChunk, error) {
	if r.mask == nil {
		return r.readLog(ctx, request)
	}
	return r.mask.read(ctx, request, r.readLog)
}

// readLog shares a read with the token's other readers who are at the same place, and holds memory for what it returns.
func (r *logReader) readLog(ctx context.Context, request mesos.LogRequest) (mesos.LogChunk, error) {
	// One who has seen the task end must not get a read that began before that.
	key := fmt.Sprintf("%q %s %s %d %t", r.token.Name, request.Task.ID.Member(request.Sidecar), request.File, request.Offset, request.Task.State.Ended())
	chunk, err := r.service.logs.Get(ctx, key, func() (mesos.LogChunk, error) {
		if err := r.request.Enter(ctx, limit.Log); err != nil {
			return mesos.LogChunk{}, err
		}
		defer r.request.Leave(limit.Log)
		return r.service.Logs.ReadLog(ctx, request)
	})
	if err != nil {
		return chunk, err
	}
	return chunk, r.request.Hold(len(chunk.Data))
}

// wait ends on a multiple of the interval, so that the readers of one log ask together.
func (r *logReader) wait(ctx context.Context) error {
	interval := min(logPoll+(r.quiet/8).Truncate(logPoll), quietLogPoll)
	r.quiet += interval
	if err := pause.For(ctx, time.Until(time.Now().Truncate(interval).Add(interval))); err != nil {
		return ended(err)
	}
	return nil
}

// lastLines keeps a chunk's last n lines, or all if n is zero.
func lastLines(chunk mesos.LogChunk, n int) mesos.LogChunk {
	if n == 0 {
		return chunk
	}
	cut := len(bytes.TrimSuffix(chunk.Data, []byte("\n")))
	for ; n > 0 && cut >= 0; n-- {
		cut = bytes.LastIndexByte(chunk.Data[:cut], '\n')
	}
	chunk.Data, chunk.Offset = chunk.Data[cut+1:], chunk.Offset+int64(cut+1)
	return chunk
}
