package local

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

var errNoContainers = errors.New("the local cluster runs no containers: a task with an image, host volumes or a network needs a real Mesos cluster, or --simulate")

// dockerRunFailed is how docker run exits when it cannot start the container.
const dockerRunFailed = syscall.WaitStatus(125 << 8)

func hasImage(container *pb.ContainerInfo) bool {
	return container.GetDocker() != nil || container.GetMesos().GetImage() != nil
}

func needsContainer(container *pb.ContainerInfo) bool {
	return hasImage(container) || slices.ContainsFunc(container.GetVolumes(), func(v *pb.Volume) bool { return !fromParent(v) }) ||
		len(container.GetNetworkInfos()) > 0
}

// startFailure returns how a task that the master has accepted ends if its agent cannot start it.
func (c *Cluster) startFailure(t *task, info *pb.TaskInfo, executor *pb.ExecutorInfo) (failure update, fails bool) {
	container := cmp.Or(info.Container, executor.GetContainer())
	switch user := cmp.Or(info.Command, executor.GetCommand()).GetUser(); {
	case user != "" && strings.Trim(user, "0123456789:") == "":
		// An agent looks its user up by name. Every name will do here, but a number is nobody's name.
		return byAgent(t.framework.understood(pb.TaskState_TASK_DROPPED), pb.TaskStatus_REASON_EXECUTOR_TERMINATED,
			fmt.Sprintf("Failed to create executor directory '%s': Failed to chown directory to '%s': No such user '%[2]s'", t.agent.dir, user)), true
	case t.docker && t.agent.spec.NoDocker:
		return byAgent(pb.TaskState_TASK_FAILED, pb.TaskStatus_REASON_EXECUTOR_TERMINATED, "Abnormal executor termination: unknown container"), true
	case !c.config.Simulate && (needsContainer(info.Container) || needsContainer(executor.GetContainer())):
		return launchFailure(errNoContainers), true
	case slices.ContainsFunc(container.GetDocker().GetPortMappings(), invalidProtocol):
		return dockerFailure(dockerRunFailed), true
	case info.Command.GetValue() == "" && !hasImage(container) && executor.GetCommand() == nil:
		return executorTerminated, true
	}
	return update{}, false
}

func invalidProtocol(mapping *pb.ContainerInfo_DockerInfo_PortMapping) bool {
	return !slices.Contains([]string{"", "tcp", "udp", "sctp"}, strings.ToLower(mapping.GetProtocol()))
}

func dockerFailure(status syscall.WaitStatus) update {
	failure := byExecutor(pb.TaskState_TASK_FAILED)
	failure.message = dockerExit(status)
	return failure
}

// dockerExit words a container's end. Mesos sees only docker run, which turns a signal into an exit status.
func dockerExit(status syscall.WaitStatus) string {
	code := status.ExitStatus()
	if status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return fmt.Sprint("Container exited with status ", code)
}
