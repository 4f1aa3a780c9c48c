package mesos

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/internal/base/shell"
	"github.com/berth-scheduler/berth/pkg/job"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Mesos mounts a persistent volume only at the top of an executor's sandbox, and skips one whose path has a slash.
// From there it reaches its place in one of three ways:
//
//   - A task of the default executor mounts it from the executor's sandbox.
//   - An image mounts it again at an absolute path.
//   - For a nested relative path, the task's script makes a link.

func mode(readOnly bool) *pb.Volume_Mode {
	if readOnly {
		return pb.Volume_RO.Enum()
	}
	return pb.Volume_RW.Enum()
}

// inSandbox returns a persistent volume's name in the sandbox of a process that is not mounted straight at its path.
func inSandbox(v job.Volume) string {
	if strings.Contains(v.Container, "/") {
		return v.SandboxName()
	}
	return v.Container
}

// persistentVolumes returns the resources of a stage's volumes: for its task, or for the default executor if it has one.
func (r reservation) persistentVolumes(stage *job.Stage) (list []*pb.Resource, _ error) {
	for _, v := range stage.PersistentVolumes() {
		i := slices.IndexFunc(r.Volumes, func(held state.Volume) bool { return held.Name == v.Name })
		switch {
		case i < 0:
			return nil, fmt.Errorf("its reservation %s has no volume called %s", r.ID, v.Name)
		case stage.Executor != nil:
			list = append(list, r.volume(r.Volumes[i], v.SandboxName(), false))
		default:
			list = append(list, r.volume(r.Volumes[i], inSandbox(v), v.ReadOnly))
		}
	}
	return list, nil
}

// mounts returns the volumes of the process's container.
func (b *blueprint) mounts() (list []*pb.Volume) {
	for _, v := range b.stage.Volumes {
		mount := &pb.Volume{ContainerPath: &v.Container, Mode: mode(v.ReadOnly)}
		switch {
		case !v.Persistent():
			mount.HostPath = &v.Host
		case b.stage.Executor != nil:
			if b.stage.Image == "" {
				mount.ContainerPath = new(inSandbox(v))
			}
			mount.Source = &pb.Volume_Source{Type: pb.Volume_Source_SANDBOX_PATH.Enum(), SandboxPath: &pb.Volume_Source_SandboxPath{
				Type: pb.Volume_Source_SandboxPath_PARENT.Enum(), Path: new(v.SandboxName()),
			}}
		case path.IsAbs(v.Container):
			mount.HostPath = new(v.SandboxName()) // both containerizers read a relative one as part of the sandbox
		default:
			continue
		}
		list = append(list, mount)
	}
	return list
}

// linkFunction takes a volume's place and where it is. A task must not start on a directory that only looks like its
// volume, such as one that was fetched: its data would go with the sandbox.
const linkFunction = `(cd "$MESOS_SANDBOX" || exit
l() { [ -e "$1" ] || { command -p mkdir -p "${1%/*}" && command -p ln -s "$PWD/$2" "$1"; }
[ "$1" -ef "$2" ] || { printf 'berth: the persistent volume cannot be put at %s\n' "$1" >&2; exit 1; }; }
`

// linkScript returns the lines that must run before the process starts, if there are any.
func (b *blueprint) linkScript() string {
	var calls strings.Builder
	link := func(place, source string) {
		fmt.Fprintf(&calls, "l %s %s\n", shell.Quote("./"+place), shell.Quote(source))
	}
	for _, v := range b.stage.Volumes {
		if v.Persistent() && b.stage.Executor != nil && b.stage.Image == "" {
			// An agent with neither filesystem/linux nor volume/sandbox_path ignores the mount, and says nothing.
			link(inSandbox(v), "../../"+v.SandboxName())
		}
		if b.stage.Links(v) {
			link(v.Container, v.SandboxName())
		}
	}
	if calls.Len() == 0 {
		return ""
	}
	return linkFunction + calls.String() + ") || exit\n"
}
