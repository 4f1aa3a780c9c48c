package mesos

import (
	"slices"

	"github.com/berth-scheduler/berth/internal/base/shell"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// supervised reports whether the task's command runs under a shell that sees to its SIGTERM and its grace.
// A job that gives Docker an entry point or a stop signal of its own has taken that over.
func (b *blueprint) supervised() bool {
	return b.stage.Command != "" && !b.stage.HasCustomExecutor() && !b.stage.HasParameter("entrypoint", "stop-signal")
}

func (b *blueprint) shellScript() string {
	switch {
	case !b.supervised():
		return b.stage.Command
	case b.usesDocker() || b.stage.Executor != nil:
		return shell.Supervise(b.stage.Command, shell.FirstProcess)
	}
	return shell.Supervise(b.stage.Command, shell.EveryProcess)
}

// command says what a task runs, unless a custom executor runs it.
func (b *blueprint) command(own []*pb.Environment_Variable) *pb.CommandInfo {
	command := &pb.CommandInfo{Uris: b.uris, User: &b.account, Environment: &pb.Environment{Variables: own}}
	if len(b.plain)+len(b.secrets) > 0 {
		command.Environment.Variables = slices.Concat(own, b.plain, b.secrets)
	}
	switch args := b.stage.Args; {
	case b.script != "" && b.links == "":
		command.Value = &b.script
	case b.script != "":
		command.Value = new(b.links + b.script)
	case b.links != "": // only without an image, so the agent's shell is there
		command.Shell, command.Value = new(false), new("/bin/sh")
		command.Arguments = slices.Concat([]string{"sh", "-c", b.links + `exec "$@"`, "sh"}, args)
	case !b.stage.ArgsNameProgram():
		command.Shell, command.Arguments = new(false), args
	case b.usesDocker(): // the program is among the parameters
		command.Shell, command.Arguments = new(false), args[1:]
	default:
		command.Shell, command.Value, command.Arguments = new(false), &args[0], args
	}
	return command
}
