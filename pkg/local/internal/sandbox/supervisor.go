// Package sandbox runs the local cluster's real processes: it starts and ends them, fetches their files and probes
// their health.
package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/uuid"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// watchdog is told of each process group that starts and ends. Its input closes when the supervisor closes or its
// process dies, however that happens, and it then kills the groups that are left. Where there is a /proc, it also
// kills whatever left its group but still has this supervisor's mark, $1, in its environment.
const watchdog = `
trap '' HUP INT TERM
while read -r change group; do
	if [ "$change" = + ]; then eval "group_$group=1"; else unset "group_$group"; fi
done
for group in $(set | sed -n 's/^group_\([0-9]*\)=.*/\1/p'); do kill -s KILL -- "-$group"; done
for round in 1 2 3 4 5; do
	marked=$(grep -lsF -e "$1" /proc/[0-9]*/environ | cut -d/ -f3)
	[ -n "$marked" ] || break
	kill -s KILL $marked
done
exit 0
`

// Supervisor starts processes, and sees to it that none outlives it.
type Supervisor struct {
	watchdog *exec.Cmd
	groups   io.WriteCloser
	env      []string
}

// NewSupervisor starts the watchdog process.
func NewSupervisor() (*Supervisor, error) {
	path, mark := "PATH="+os.Getenv("PATH"), "MESOS_LOCAL_CLUSTER="+uuid.NewString()
	cmd := exec.Command("/bin/sh", "-c", watchdog, "berth-watchdog", mark)
	cmd.Env, cmd.Dir = []string{path + ":/usr/bin:/bin"}, "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	groups, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the watchdog: %w", err)
	}
	return &Supervisor{watchdog: cmd, groups: groups, env: []string{path, mark}}, nil
}

// Close kills every process that is left. No Start may follow.
func (s *Supervisor) Close() error {
	s.groups.Close()
	return s.watchdog.Wait()
}

// Box is a working directory with the environment of the processes in it.
type Box struct {
	Supervisor *Supervisor
	Dir        string
	Env        []string
}

// Process is the leader of a session and of its first process group.
type Process struct {
	cmd    *exec.Cmd
	groups io.Writer
}

// Start runs a command with its output appended to the files stdout and stderr. The end of ctx kills its group.
func (b Box) Start(ctx context.Context, command *pb.CommandInfo) (*Process, error) {
	stdout, err := b.openLog("stdout")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := b.openLog("stderr")
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	process, err := b.start(ctx, command, stdout, stderr)
	if err != nil {
		fmt.Fprintln(stderr, "Failed to execute command:", err)
	}
	return process, err
}

// Warn adds a line to the file stderr, as an executor's log does. A line that cannot be written is lost.
func (b Box) Warn(line string) {
	if stderr, err := b.openLog("stderr"); err == nil {
		fmt.Fprintln(stderr, line)
		stderr.Close()
	}
}

func (b Box) openLog(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(b.Dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
}

func (b Box) start(ctx context.Context, command *pb.CommandInfo, stdout, stderr io.Writer) (*Process, error) {
	var cmd *exec.Cmd
	if command.GetShell() {
		cmd = exec.CommandContext(ctx, "/bin/sh", "-c", command.GetValue())
	} else if cmd = exec.CommandContext(ctx, command.GetValue()); len(command.Arguments) > 0 {
		cmd.Args = command.Arguments
	}
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.Dir, stdout, stderr
	cmd.Env = slices.Concat(b.Supervisor.env, []string{"PWD=" + b.Dir}, b.Env, Environment(command))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	fmt.Fprintln(b.Supervisor.groups, "+", cmd.Process.Pid)
	return &Process{cmd: cmd, groups: b.Supervisor.groups}, nil
}

// run runs a command to its end, and discards its output.
func (b Box) run(ctx context.Context, command *pb.CommandInfo) error {
	process, err := b.start(ctx, command, nil, nil)
	if err != nil {
		return err
	}
	if status := process.Wait(); status != 0 {
		return fmt.Errorf("%s %s", command.GetValue(), Describe(status))
	}
	return nil
}

// Environment returns a command's variables as NAME=value.
func Environment(command *pb.CommandInfo) []string {
	var env []string
	for _, v := range command.GetEnvironment().GetVariables() {
		env = append(env, v.GetName()+"="+v.GetValue()+string(v.GetSecret().GetValue().GetData()))
	}
	return env
}

// PID returns the ID of the process and of its group.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Terminate sends SIGTERM to the leader alone.
func (p *Process) Terminate() {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have just ended
}

// TerminateGroup sends SIGTERM to the group.
func (p *Process) TerminateGroup() {
	_ = syscall.Kill(-p.PID(), syscall.SIGTERM) // the group may have just ended
}

// Wait waits for the leader to end, and kills the rest of its group.
func (p *Process) Wait() syscall.WaitStatus {
	_ = p.cmd.Wait() // the status says more
	_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
	fmt.Fprintln(p.groups, "-", p.PID())
	return p.cmd.ProcessState.Sys().(syscall.WaitStatus)
}

// Describe words a wait status as Mesos does.
func Describe(status syscall.WaitStatus) string {
	if !status.Signaled() {
		return fmt.Sprint("exited with status ", status.ExitStatus())
	}
	name := status.Signal().String()
	return "terminated with signal " + strings.ToUpper(name[:1]) + name[1:]
}
