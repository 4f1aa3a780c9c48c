package drill

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// markCommand is the first thing that every task does.
	markCommand = `echo "$BERTH_TASK_ID $BERTH_SCHEDULED_TIME" >"$MARKS"`
	endOfMarks  = "end"
)

// marks hears the task processes say that they have started, through a named pipe.
type marks struct {
	dir, path string
	pipe      *os.File

	mu     sync.Mutex
	starts []start
	first  map[string]time.Time // by job
}

func openMarks() (*marks, error) {
	dir, err := os.MkdirTemp("", "berth-drill-")
	if err != nil {
		return nil, err
	}
	m := &marks{dir: dir, first: map[string]time.Time{}}
	if m.path, err = filepath.Abs(filepath.Join(dir, "marks")); err == nil {
		err = syscall.Mkfifo(m.path, 0o600)
	}
	if err == nil {
		// Being a writer too keeps the pipe open between tasks.
		m.pipe, err = os.OpenFile(m.path, os.O_RDWR, 0)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	go m.listen()
	return m, nil
}

func (m *marks) listen() {
	defer m.pipe.Close()
	for lines := bufio.NewScanner(m.pipe); lines.Scan() && lines.Text() != endOfMarks; {
		task, scheduled, _ := strings.Cut(lines.Text(), " ")
		s := start{task: task}
		// A run that was triggered has a time too, which is none of the schedule's.
		if parse(task).Job.Name == scheduledJob {
			s.scheduled, _ = time.Parse(time.RFC3339, scheduled) // without one, P1 finds a run that nobody asked for
		}
		m.mu.Lock()
		m.starts = append(m.starts, s)
		if job := parse(task).Job.Name; m.first[job].IsZero() {
			m.first[job] = time.Now()
		}
		m.mu.Unlock()
	}
}

func (m *marks) close() error {
	_, err := fmt.Fprintln(m.pipe, endOfMarks)
	return errors.Join(err, os.RemoveAll(m.dir))
}

// awaitJob returns when the job's first process started.
func (m *marks) awaitJob(ctx context.Context, job string) (at time.Time, err error) {
	err = await(ctx, "a task of "+job+" runs", func(context.Context) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if at = m.first[job]; at.IsZero() {
			return errors.New("none has started")
		}
		return nil
	})
	return at, err
}

// peek returns the starts that have not been taken, apart from those scheduled after a time.
func (m *marks) peek(until time.Time) []start {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.starts), func(s start) bool { return s.scheduled.After(until) })
}

// take is peek, and forgets what it returns.
func (m *marks) take(until time.Time) (taken []start) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.starts = slices.DeleteFunc(m.starts, func(s start) bool {
		if !s.scheduled.After(until) {
			taken = append(taken, s)
		}
		return !s.scheduled.After(until)
	})
	return taken
}

// openToOtherUsers is for real Mesos, whose tasks do not run as this user.
func (m *marks) openToOtherUsers() error {
	return errors.Join(os.Chmod(m.dir, 0o711), os.Chmod(m.path, 0o622))
}
