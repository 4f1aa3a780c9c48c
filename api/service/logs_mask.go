package service

import (
	"context"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// mask hides the credentials of a job's fetch URIs, which Mesos's fetcher writes to a task's stderr. It keeps lengths, so offsets hold.
type mask struct {
	*strings.Replacer
	// reach is how far a credential can extend beyond a byte of it.
	reach int64
}

// newMask returns nil if there is nothing to hide. The stage may be nil.
func newMask(stage *job.Stage) *mask {
	if stage == nil {
		return nil
	}
	files := stage.Fetch
	if stage.Executor != nil {
		files = slices.Concat(files, stage.Executor.Fetch)
	}
	var credentials, pairs []string
	for _, file := range files {
		credentials = append(credentials, file.Credentials()...)
	}
	if len(credentials) == 0 {
		return nil
	}
	slices.SortFunc(credentials, func(a, b string) int { return len(b) - len(a) }) // one may start with another
	for _, credential := range credentials {
		pairs = append(pairs, credential, strings.Repeat("*", len(credential)))
	}
	return &mask{strings.NewReplacer(pairs...), int64(len(credentials[0]) - 1)}
}

// read returns a masked part of a log. It reads beyond the part on both sides, so that no choice of offset cuts a credential in two.
func (m *mask) read(ctx context.Context, request mesos.LogRequest, read func(context.Context, mesos.LogRequest) (mesos.LogChunk, error)) (mesos.LogChunk, error) {
	start := request.Offset
	if start > 0 {
		request.Offset = max(start-m.reach, 0)
	}
	around, err := read(ctx, request)
	if start < 0 && around.Offset > 0 { // it counts from the end
		start = around.Offset + m.reach
	}
	start = max(start, around.Offset)
	end := around.Offset + int64(len(around.Data))
	for err == nil && end < around.Size && end <= start+m.reach {
		var more mesos.LogChunk
		request.Offset = end
		if more, err = read(ctx, request); len(more.Data) == 0 {
			break
		}
		around.Data, end = slices.Concat(around.Data, more.Data), end+int64(len(more.Data))
	}
	if err != nil {
		return mesos.LogChunk{}, err
	}
	if start = min(start, end); end < around.Size {
		end = max(end-m.reach, start)
	}
	masked := m.Replace(string(around.Data))
	return mesos.LogChunk{Data: []byte(masked[start-around.Offset : end-around.Offset]), Offset: start, Size: around.Size}, nil
}
