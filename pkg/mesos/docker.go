package mesos

import (
	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	// nobody is the one user without rights that every agent has.
	nobody = "nobody"
	// nobodyID stands in for that name, which many images do not list.
	nobodyID = "65534:65534"
)

// nobodyGroups are the numbers that distributions give nobody's group. Only its owner and its group may enter a
// sandbox, Docker takes names from the image, and an agent does not tell its numbers, so a container joins them all.
var nobodyGroups = [...]string{"65534", "65533", "99"}

func (b *blueprint) dockerInfo(mappings []*pb.NetworkInfo_PortMapping) *pb.ContainerInfo_DockerInfo {
	settings, network := b.docker(), pb.ContainerInfo_DockerInfo_HOST
	if b.stage.Network == job.BridgeNetwork {
		network = pb.ContainerInfo_DockerInfo_BRIDGE
	} else if b.stage.OwnNetwork() {
		network = pb.ContainerInfo_DockerInfo_USER
	}
	info := &pb.ContainerInfo_DockerInfo{
		Image: &b.stage.Image, Network: &network, Privileged: &settings.Privileged, ForcePullImage: &settings.ForcePull,
		Parameters: b.dockerParameters(),
	}
	for _, m := range mappings {
		info.PortMappings = append(info.PortMappings, &pb.ContainerInfo_DockerInfo_PortMapping{HostPort: m.HostPort, ContainerPort: m.ContainerPort, Protocol: m.Protocol})
	}
	return info
}

// dockerParameters returns the job's own options of docker run, followed by those that make Docker do what the job says.
func (b *blueprint) dockerParameters() (list []*pb.Parameter) {
	add := func(key, value string) { list = append(list, &pb.Parameter{Key: &key, Value: &value}) }
	for _, p := range b.docker().Parameters {
		add(p.Key, p.Value)
	}
	// Docker ignores the task's user, and would run most images as root.
	switch {
	case b.stage.HasParameter("user"):
	case b.user == nobody:
		add("user", nobodyID)
	default:
		add("user", b.user)
	}
	// Mesos refuses a task whose executor differs in any way from the running one, which an earlier release may
	// have started. So a custom executor gets the groups only for a numeric user, with which none could start.
	if b.account == nobody && (!b.stage.HasCustomExecutor() || b.user != nobody) {
		for _, group := range nobodyGroups {
			add("group-add", group)
		}
	}
	if b.supervised() {
		add("stop-signal", "SIGTERM") // the image's is meant for its entry point, which a command replaces
	}
	if b.stage.ArgsNameProgram() {
		add("entrypoint", b.stage.Args[0])
	}
	return list
}
