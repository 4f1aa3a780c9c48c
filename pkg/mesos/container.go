package mesos

import (
	"cmp"
	"slices"

	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// nobodyID stands in for a user that many images do not list.
const nobodyID = "65534:65534"

func (b *blueprint) docker() job.Docker {
	if b.stage.Docker == nil {
		return job.Docker{}
	}
	return *b.stage.Docker
}

func (b *blueprint) usesDocker() bool { return b.stage.Containerizer() == job.DockerContainerizer }

// innerPort is the number that the task listens on, and that its health check sees.
func (b *blueprint) innerPort(port job.Port, host uint16) uint16 {
	if b.stage.Network == job.BridgeNetwork {
		return cmp.Or(port.Container, host)
	}
	return host
}

// container returns nil for a task that runs straight on the host.
func (b *blueprint) container(named job.Ports, ports []uint16) *pb.ContainerInfo {
	bridged := b.stage.Network == job.BridgeNetwork
	if b.stage.Image == "" && len(b.stage.Volumes) == 0 {
		return nil
	}
	var mappings []*pb.NetworkInfo_PortMapping
	for i := 0; bridged && i < len(ports); i++ {
		mappings = append(mappings, &pb.NetworkInfo_PortMapping{
			HostPort: new(uint32(ports[i])), ContainerPort: new(uint32(b.innerPort(named[i], ports[i]))), Protocol: &named[i].Protocol,
		})
	}
	container := &pb.ContainerInfo{Volumes: volumes(b.stage.Volumes)}
	if b.usesDocker() {
		container.Type, container.Docker = pb.ContainerInfo_DOCKER.Enum(), b.dockerInfo(bridged, mappings)
		return container
	}
	container.Type, container.Mesos = pb.ContainerInfo_MESOS.Enum(), b.mesosInfo()
	if bridged {
		container.NetworkInfos = []*pb.NetworkInfo{{Name: &b.config.BridgeNetwork, PortMappings: mappings}}
	}
	return container
}

func (b *blueprint) dockerInfo(bridged bool, mappings []*pb.NetworkInfo_PortMapping) *pb.ContainerInfo_DockerInfo {
	settings := b.docker()
	info := &pb.ContainerInfo_DockerInfo{
		Image: &b.stage.Image, Network: pb.ContainerInfo_DockerInfo_HOST.Enum(), Privileged: &settings.Privileged, ForcePullImage: &settings.ForcePull,
	}
	if bridged {
		info.Network = pb.ContainerInfo_DockerInfo_BRIDGE.Enum()
	}
	for _, m := range mappings {
		info.PortMappings = append(info.PortMappings, &pb.ContainerInfo_DockerInfo_PortMapping{HostPort: m.HostPort, ContainerPort: m.ContainerPort, Protocol: m.Protocol})
	}
	for _, p := range settings.Parameters {
		info.Parameters = append(info.Parameters, &pb.Parameter{Key: &p.Key, Value: &p.Value})
	}
	// Docker ignores the task's user, and would run most images as root.
	if !slices.ContainsFunc(settings.Parameters, func(p job.Parameter) bool { return p.Key == "user" }) {
		user := b.user
		if user == DefaultUser {
			user = nobodyID
		}
		info.Parameters = append(info.Parameters, &pb.Parameter{Key: new("user"), Value: &user})
	}
	return info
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

func volumes(list []job.Volume) []*pb.Volume {
	var out []*pb.Volume
	for _, v := range list {
		mode := pb.Volume_RW
		if v.ReadOnly {
			mode = pb.Volume_RO
		}
		out = append(out, &pb.Volume{HostPath: &v.Host, ContainerPath: &v.Container, Mode: &mode})
	}
	return out
}
