package devcluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/berth-scheduler/berth/internal/base/pause"
)

const (
	// restartPause leaves the takeover to a standby, and keeps a replica that cannot start from spinning.
	restartPause = time.Second
	stopPatience = 10 * time.Second
	pollInterval = 10 * time.Millisecond
)

// Replica is one `berth server` process, through all of its restarts. It is safe for concurrent use.
type Replica struct {
	// ID is its name in the API's status.
	ID  string
	URL string
	// LogPath is the file that holds its output.
	LogPath string

	executable string
	args       []string
	restarts   bool
	log        hclog.Logger

	mu      sync.Mutex
	wanted  bool
	process *process // the latest, which may have ended
}

type process struct {
	*os.Process
	ended chan struct{}
	state *os.ProcessState // set once ended
}

func (p *process) alive() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

// Start runs the replica, unless it is running.
func (r *Replica) Start() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = true
	return r.spawn()
}

func (r *Replica) spawn() error {
	if r.process.alive() {
		return nil
	}
	output, err := os.OpenFile(r.LogPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(r.executable, r.args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, childAttributes()
	// Settings and tokens that are meant for another cluster must not reach this one.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "BERTH_") })
	p, started := &process{ended: make(chan struct{})}, make(chan error)
	go r.supervise(cmd, p, started)
	if err := <-started; err != nil {
		return fmt.Errorf("starting %s: %w", r.ID, err)
	}
	r.process = p
	return nil
}

func (r *Replica) supervise(cmd *exec.Cmd, p *process, started chan<- error) {
	// Linux signals a child when the thread that started it ends, so that thread is kept.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := cmd.Start()
	p.Process = cmd.Process
	if started <- err; err != nil {
		return
	}
	_ = cmd.Wait()
	p.state = cmd.ProcessState
	close(p.ended)
	if r.restarts {
		time.AfterFunc(restartPause, func() { r.restart(p) })
	}
}

func (r *Replica) restart(dead *process) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.wanted || r.process != dead {
		return
	}
	r.log.Warn("a replica ended, and is started again", "replica", r.ID, "cause", dead.state.String(), "log", r.LogPath)
	if err := r.spawn(); err != nil {
		r.log.Error("the replica stays down", "error", err)
	}
}

func (r *Replica) latest() *process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process
}

func (r *Replica) stopped() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.wanted
}

// Args returns what the program is run with, from `server` on.
func (r *Replica) Args() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.args)
}

// AddArgs gives the replica further arguments, from its next start.
func (r *Replica) AddArgs(args ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.args = append(r.args, args...)
}

// PID returns the running process's ID, or zero.
func (r *Replica) PID() int {
	if p := r.latest(); p.alive() {
		return p.Pid
	}
	return 0
}

// Signal sends the running process a signal. If that ends it, it is restarted like any other that dies.
func (r *Replica) Signal(signal syscall.Signal) error {
	p := r.latest()
	if !p.alive() {
		return fmt.Errorf("%s is not running", r.ID)
	}
	return p.Signal(signal)
}

// Stop has the replica hand over and exit. It stays down until Start.
func (r *Replica) Stop() { r.end(syscall.SIGTERM) }

// Kill ends the replica as kill -9 does. It stays down until Start.
func (r *Replica) Kill() { r.end(syscall.SIGKILL) }

func (r *Replica) end(signal syscall.Signal) {
	r.mu.Lock()
	r.wanted = false
	p := r.process
	r.mu.Unlock()
	if !p.alive() {
		return
	}
	_ = p.Signal(signal)
	_ = p.Signal(syscall.SIGCONT) // it may be frozen
	force := time.AfterFunc(stopPatience, func() { _ = p.Kill() })
	defer force.Stop()
	<-p.ended
}

// WaitReady returns once the replica leads or has caught up. It fails if the process exits by itself.
func (r *Replica) WaitReady(ctx context.Context) error {
	for !r.ready(ctx) {
		if p := r.latest(); p != nil && !p.alive() && p.state.ExitCode() > 0 {
			return fmt.Errorf("%s ended with %s: %s", r.ID, p.state, r.lastWords())
		}
		if err := pause.For(ctx, pollInterval); err != nil {
			return fmt.Errorf("%s is not ready: %w; its log ends: %s", r.ID, err, r.lastWords())
		}
	}
	return nil
}

func (r *Replica) ready(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+"/readyz", nil)
	if err != nil {
		return false
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// lastWords returns the error that the replica ended with, or else the log's last line.
func (r *Replica) lastWords() string {
	const longest = 2000
	file, err := os.Open(r.LogPath)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	_, _ = file.Seek(-longest, io.SeekEnd) // fails on a shorter log, which is then read whole
	tail, _ := io.ReadAll(file)
	text := "\n" + strings.TrimSpace(string(tail))
	const errorStart = "\nberth: "
	if i := strings.LastIndex(text, errorStart); i >= 0 {
		return text[i+len(errorStart):]
	}
	return text[strings.LastIndexByte(text, '\n')+1:]
}
