package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/state"
)

const logPoll = 250 * time.Millisecond

// Logs reads tasks' output from their agents. A *mesos.Client does.
type Logs interface {
	ReadLog(ctx context.Context, request mesos.LogRequest) (mesos.LogChunk, error)
}

type logInput struct {
	ID string `path:"id"`
	v1.LogQuery
}

func (s *server) logs(ctx context.Context, in *logInput) (*huma.StreamResponse, error) {
	if in.Tail > 0 && in.Offset > 0 {
		return nil, badInput("give either tail or offset")
	}
	v, err := s.read(ctx)
	if err != nil {
		return nil, err
	}
	task, err := v.FindTask(in.ID)
	if err != nil {
		return nil, err
	}
	if s.Logs == nil {
		return nil, v1.Problemf(http.StatusNotImplemented, "this replica is not set up to read logs")
	}
	reader := &logReader{server: s, query: in.LogQuery, task: task}
	return s.stream(ctx, "text/plain; charset=utf-8", reader.send), nil
}

// logReader serves one request for a task's output.
type logReader struct {
	*server
	query v1.LogQuery
	task  *state.Task
}

func (r *logReader) send(ctx context.Context, w http.ResponseWriter) error {
	chunk, err := r.first(ctx)
	if err != nil {
		return err
	}
	w.Header().Set(v1.LogOffsetHeader, strconv.FormatInt(chunk.Offset, 10))
	w.Header().Set(v1.LogCompleteHeader, strconv.FormatBool(r.task.State.Ended()))
	return r.copy(ctx, w, chunk)
}

// first returns the part that the query starts with. With follow, it waits for a task that has not started.
func (r *logReader) first(ctx context.Context) (mesos.LogChunk, error) {
	offset := r.query.Offset
	if r.query.Tail > 0 {
		offset = -mesos.MaxLogChunk
	}
	for {
		chunk, err := r.chunk(ctx, offset)
		if problem, ok := errors.AsType[*v1.Problem](err); !ok || problem.Status != http.StatusTooEarly || !r.query.Follow {
			return lastLines(chunk, r.query.Tail), err
		}
		if err := sleep(ctx, logPoll); err != nil {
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
		next := chunk.Offset + int64(len(chunk.Data))
		caughtUp := next >= chunk.Size || len(chunk.Data) == 0
		if !r.query.Follow && next >= end || caughtUp && (!r.query.Follow || r.task.State.Ended()) {
			return nil
		}
		if caughtUp {
			err = sleep(ctx, logPoll)
		}
		if err == nil {
			chunk, err = r.chunk(ctx, next)
		}
	}
	return err
}

// chunk looks at the task before the file, so that the file of a task that is seen to have ended is whole.
func (r *logReader) chunk(ctx context.Context, offset int64) (mesos.LogChunk, error) {
	if err := r.recheck(ctx); err != nil {
		return mesos.LogChunk{}, err
	}
	stored, _ := r.backend.Watch()
	if now := stored.Task(r.task.ID); now != nil {
		r.task = now
	} else {
		pruned := *r.task
		pruned.State = state.Lost
		r.task = &pruned
	}
	stage := stored.Stage(r.task)
	chunk, err := r.Logs.ReadLog(ctx, mesos.LogRequest{
		FrameworkID: stored.Control().FrameworkID, Task: r.task, Agent: stored.Agent(r.task.Agent),
		CustomExecutor: stage != nil && stage.Executor != nil && stage.Executor.Command != "",
		File:           cmp.Or(r.query.Stream, "stdout"), Offset: offset,
	})
	switch {
	case err == nil || ctx.Err() != nil:
		return chunk, ctx.Err()
	case !errors.Is(err, mesos.ErrNoLog):
		return chunk, v1.Problemf(http.StatusBadGateway, "%v", err)
	case r.task.State == state.Pending || r.task.State == state.Launching:
		return chunk, v1.Problemf(http.StatusTooEarly, "the task is still %s, and has no output yet", r.task.State)
	}
	return chunk, v1.Problemf(http.StatusNotFound, "%v", err)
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
