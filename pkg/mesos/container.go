package mesos

import (
	"cmp"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

func (b *blueprint) docker() job.Docker {
	if b.stage.Docker == nil {
		return job.Docker{}
	}
	return *b.stage.Docker
}

func (b *blueprint) usesDocker() bool { return b.stage.Containerizer() == job.DockerContainerizer }

// container returns nil for a task that runs straight on the host.
func (b *blueprint) container(named job.Ports, ports []uint16) *pb.ContainerInfo {
	mounts, joins := b.mounts(), b.stage.OwnNetwork() && b.whole.Sidecars == nil // a group has its executor's network
	if b.stage.Image == "" && mounts == nil && !joins {
		return nil
	}
	container := &pb.ContainerInfo{Volumes: mounts}
	mappings, network := b.portMappings(named, ports), string(b.stage.Network)
	if b.usesDocker() {
		container.Type, container.Docker = pb.ContainerInfo_DOCKER.Enum(), b.dockerInfo(mappings)
		if container.Docker.GetNetwork() == pb.ContainerInfo_DockerInfo_USER {
			container.NetworkInfos = []*pb.NetworkInfo{{Name: &network}}
		}
		return container
	}
	container.Type, container.Mesos = pb.ContainerInfo_MESOS.Enum(), b.mesosInfo()
	if joins {
		container.NetworkInfos = b.cniNetwork(mappings)
	}
	return container
}

func (b *blueprint) cniNetwork(mappings []*pb.NetworkInfo_PortMapping) []*pb.NetworkInfo {
	name := string(b.stage.Network)
	if b.stage.Network == job.BridgeNetwork {
		name = b.config.BridgeNetwork
	}
	return []*pb.NetworkInfo{{Name: &name, PortMappings: mappings}}
}

// pooledExecutor begins the IDs of the executors whose tasks all share its cgroups, such as those that an earlier release
// started. Mesos refuses a task that differs in this from the executor's other tasks.
const pooledExecutor = "executor."

// getsOwnCgroups reports whether a task in this executor is held to its own limits, so that it runs out of memory alone.
// A task with GPUs is not, because Mesos opens the devices only to the executor's cgroup.
func (b *blueprint) getsOwnCgroups(executor string) bool {
	return !b.stage.HasCustomExecutor() && !strings.HasPrefix(executor, pooledExecutor) && b.stage.Need.GPUs+b.whole.Executor.Resources.Amounts().GPUs == 0
}

// withOwnCgroups takes nil for a task that needs no container otherwise. Mesos before 1.10 ignores the field.
func withOwnCgroups(container *pb.ContainerInfo) *pb.ContainerInfo {
	container = cmp.Or(container, &pb.ContainerInfo{Type: pb.ContainerInfo_MESOS.Enum()})
	container.LinuxInfo = &pb.LinuxInfo{ShareCgroups: new(false)}
	return container
}

// portMappings gives each protocol a mapping of its own: neither Docker nor Mesos's port mapper takes a list.
func (b *blueprint) portMappings(named job.Ports, ports []uint16) (mappings []*pb.NetworkInfo_PortMapping) {
	if !b.stage.OwnNetwork() {
		return nil
	}
	for i, port := range named {
		host, inner := uint32(ports[i]), uint32(b.stage.InnerPort(port, ports[i]))
		for protocol := range port.Protocols() {
			mappings = append(mappings, &pb.NetworkInfo_PortMapping{HostPort: &host, ContainerPort: &inner, Protocol: &protocol})
		}
	}
	return mappings
}

func (b *blueprint) mesosInfo() *pb.ContainerInfo_MesosInfo {
	if b.stage.Image == "" {
		return nil
	}
	image := &pb.Image{Type: pb.Image_DOCKER.Enum(), Docker: &pb.Image_Docker{Name: &b.stage.Image}, Cached: new(!b.docker().ForcePull)}
	if b.login != nil {
		image.Docker.Config = &pb.Secret{Type: pb.Secret_VALUE.Enum(), Value: &pb.Secret_Value{Data: b.login}}
	}
	return &pb.ContainerInfo_MesosInfo{Image: image}
}
