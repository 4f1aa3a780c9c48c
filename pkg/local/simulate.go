package local

import (
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/berth-scheduler/berth/internal/base/shell"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// simulate gives a task the life that its command would have, without running it.
func (c *Cluster) simulate(t *task, info *pb.TaskInfo) {
	t.updates = make([]update, 0, 2)
	c.report(t, byExecutor(pb.TaskState_TASK_STARTING))
	c.report(t, byExecutor(pb.TaskState_TASK_RUNNING))
	lasts, code := predict(commandLine(info))
	status := syscall.WaitStatus(code << 8)
	// An executor must outlast the ACCEPT that starts it, whose other launches count on it.
	if lasts == 0 && t.executor == nil {
		c.exited(t, status)
		return
	}
	if info.HealthCheck != nil {
		c.report(t, healthResult(healthy))
	}
	if limit := info.MaxCompletionTime; lasts == never || limit != nil && time.Duration(limit.GetNanoseconds()) < lasts {
		c.limitTime(t, info)
	} else {
		t.limit = c.agenda.after(lasts, func() { c.exited(t, status) })
	}
}

// commandLine returns what a task runs, as far as is known: an image is taken to have no entry point.
func commandLine(info *pb.TaskInfo) string {
	command := info.Command
	if command.GetShell() {
		return shell.Supervised(command.GetValue())
	}
	program, arguments := command.GetValue(), command.Arguments
	if program != "" && len(arguments) > 0 {
		arguments = arguments[1:]
	}
	for _, p := range info.Container.GetDocker().GetParameters() {
		if p.GetKey() == "entrypoint" {
			program = p.GetValue()
		}
	}
	return program + " " + strings.Join(arguments, " ")
}

// predict knows true, false, exit N and sleep N. Every other command runs for ever.
func predict(line string) (lasts time.Duration, code int) {
	program, argument, _ := strings.Cut(strings.TrimSpace(line), " ")
	argument = strings.TrimSpace(argument)
	switch program = path.Base(program); {
	case program == "true" && argument == "":
		return 0, 0
	case program == "false" && argument == "":
		return 0, 1
	case program == "exit":
		if n, err := strconv.ParseUint(argument, 10, 8); err == nil {
			return 0, int(n)
		}
	case program == "sleep":
		if s, err := strconv.ParseFloat(argument, 64); err == nil && s >= 0 && s < longestWait.Seconds() {
			return seconds(s), 0
		}
	}
	return never, 0
}
