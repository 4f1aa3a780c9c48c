package mesos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// MaxLogChunk is the most that ReadLog returns at once.
const MaxLogChunk = 1 << 20

// ErrNoLog marks output that the agent does not have: the task has not started, or its sandbox was removed.
var ErrNoLog = errors.New("no such output")

// LogRequest names a part of a task's output.
type LogRequest struct {
	FrameworkID string
	Task        *state.Task
	// Agent is the task's stored agent. Its URL, which gets the credentials, is one that the master named.
	Agent *state.Agent
	// CustomExecutor says that the task's stage has an executor command. Such tasks share the executor's output.
	CustomExecutor bool
	// Sidecar names one of the task's sidecars. It is empty for the main process.
	Sidecar string
	// File is "stdout" or "stderr".
	File string
	// Offset counts from the end if it is negative.
	Offset int64
	// Limit is the most bytes to return. Zero means MaxLogChunk.
	Limit int64
}

// LogChunk is a part of a task's output.
type LogChunk struct {
	Data   []byte
	Offset int64 // of Data; the next read starts at Offset+len(Data)
	Size   int64 // of the whole file
}

// ReadLog reads from the task's agent, also after the task has ended.
func (c *Client) ReadLog(ctx context.Context, r LogRequest) (LogChunk, error) {
	switch {
	case r.File != "stdout" && r.File != "stderr":
		return LogChunk{}, fmt.Errorf("%q is neither stdout nor stderr", r.File)
	case r.Task.Agent == "":
		return LogChunk{}, fmt.Errorf("%w: the task has not been placed", ErrNoLog)
	case r.Sidecar != "" && (r.Task.Executor == "" || r.CustomExecutor || strings.Contains(r.Sidecar, "/")):
		return LogChunk{}, fmt.Errorf("%w: the task has no sidecar called %.100q", ErrNoLog, r.Sidecar)
	case r.Agent == nil || r.Agent.URL == "":
		return LogChunk{}, fmt.Errorf("%w: the address of the task's agent on %s is not known", ErrNoLog, r.Task.Host)
	}
	if r.Limit <= 0 || r.Limit > MaxLogChunk {
		r.Limit = MaxLogChunk
	}
	ctx, cancel := withAgentTimeout(ctx, r.Agent)
	defer cancel()
	chunk, err := c.readOutput(ctx, &r)
	if errors.Is(err, ErrNoLog) {
		return chunk, fmt.Errorf("%w: %s has no %s of the task: %s", ErrNoLog, r.Agent.Host, r.File, whyNoOutput(r.Task))
	}
	return chunk, c.censorRefusal(err, r.Agent, r.Task)
}

func (c *Client) readOutput(ctx context.Context, r *LogRequest) (LogChunk, error) {
	task, sandbox := r.Task.ID.Member(r.Sidecar), sandboxPath(r.FrameworkID, executorOf(r.Task))
	read := func(below ...string) (LogChunk, error) {
		return c.readChunk(ctx, r.Agent, path.Join(sandbox, path.Join(below...), r.File), r.Offset, r.Limit)
	}
	if r.Task.Executor == "" || r.CustomExecutor {
		return read()
	}
	chunk, err := read("tasks", task)
	if !errors.Is(err, ErrNoLog) || !r.Task.State.Ended() {
		return chunk, err
	}
	stderr, err := c.readChunk(ctx, r.Agent, path.Join(sandbox, "stderr"), -MaxLogChunk, MaxLogChunk)
	refusal, found := findLaunchRefusal(string(stderr.Data), task)
	if !found {
		return LogChunk{}, cmp.Or(err, ErrNoLog)
	}
	return read("containers", refusal.container)
}

func whyNoOutput(task *state.Task) string {
	const removed = "the agent has removed its sandbox, which it does after its --gc_delay, and sooner as its disk fills"
	switch {
	case task.StartedAt == 0 && task.State.Ended():
		return "it never started, or " + removed
	case task.StartedAt == 0:
		return "it has not started"
	case task.State.Ended():
		return removed
	}
	return "the file was removed, or the agent has come back without the task"
}

// readChunk counts a negative offset from the end of the file.
func (c *Client) readChunk(ctx context.Context, agent *state.Agent, file string, offset, limit int64) (LogChunk, error) {
	whole, err := c.readFile(ctx, agent, file, 0, 0)
	size := int64(whole.GetSize())
	chunk := LogChunk{Offset: min(offset, size), Size: size}
	if offset < 0 {
		chunk.Offset = max(size+offset, 0)
	}
	// An agent returns a few pages at a time.
	for want := min(limit, size-chunk.Offset); err == nil && int64(len(chunk.Data)) < want; {
		have := int64(len(chunk.Data))
		var part *pb.AgentResponse_ReadFile
		if part, err = c.readFile(ctx, agent, file, chunk.Offset+have, want-have); len(part.GetData()) == 0 {
			break
		}
		chunk.Data = append(chunk.Data, part.Data...)
	}
	return chunk, err
}

func (c *Client) readFile(ctx context.Context, agent *state.Agent, file string, offset, length int64) (*pb.AgentResponse_ReadFile, error) {
	read := &pb.AgentCall_ReadFile{Path: &file, Offset: new(uint64(offset)), Length: new(uint64(length))}
	answer, err := c.askAgent(ctx, agent, &pb.AgentCall{Type: pb.AgentCall_READ_FILE.Enum(), ReadFile: read})
	if refusedWith(err, http.StatusNotFound) {
		return nil, ErrNoLog
	}
	return answer.GetReadFile(), err
}

// executorOf returns the ID of a task's executor. One that Mesos starts for a single task has the task's.
func executorOf(task *state.Task) string { return cmp.Or(task.Executor, task.ID.String()) }

// sandboxPath is the name under which an agent serves an executor's sandbox.
func sandboxPath(framework, executor string) string {
	return path.Join("/frameworks", framework, "executors", executor, "runs/latest")
}
