package job

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/berth-scheduler/berth/pkg/resource"
)

const (
	maxPersistentVolumes = 16
	maxPartName          = 63 // of a volume or a sidecar
)

// The name of a volume or a sidecar has no dot, since IDs join their parts with dots.
var partNamePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

func checkPartName(name string) *Error {
	if len(name) > maxPartName || !partNamePattern.MatchString(name) {
		return invalid("name", "must be 1 to %d lower-case letters, digits, - and _, starting with a letter or digit", maxPartName)
	}
	return nil
}

// Persistent reports whether the volume is one of each instance's own, and not a directory of the host.
func (v Volume) Persistent() bool { return v.Name != "" }

// PersistentVolumes returns the persistent volumes by name, each with its kind of disk.
func (t *Template) PersistentVolumes() (volumes []Volume) {
	for _, v := range t.Volumes {
		if v.Persistent() {
			v.Disk = cmp.Or(v.Disk, resource.RootDisk)
			volumes = append(volumes, v)
		}
	}
	slices.SortFunc(volumes, func(a, b Volume) int { return strings.Compare(a.Name, b.Name) })
	return volumes
}

// HasPersistentVolumes reports whether each instance stays on the host that holds its data.
func (t *Template) HasPersistentVolumes() bool {
	return slices.ContainsFunc(t.Volumes, Volume.Persistent)
}

func (t *Template) normalizeVolumes() *Error {
	names := map[string]int{}
	for i := range t.Volumes {
		v := &t.Volumes[i]
		err := v.normalize()
		if first, taken := names[v.Name]; taken {
			err = cmp.Or(err, invalid("name", "volumes[%d] is also called %q", first, v.Name))
		} else if v.Persistent() {
			names[v.Name] = i
		}
		if err != nil {
			return err.at("volumes", i)
		}
	}
	if len(names) > maxPersistentVolumes {
		return invalid("volumes", "%d are persistent, more than the limit of %d", len(names), maxPersistentVolumes)
	}
	return nil
}

// normalize refuses colons because Docker is given a volume as host:container:mode.
func (v *Volume) normalize() *Error {
	switch {
	case v.Host != "" && (v.Name != "" || v.Size != 0 || v.Disk != ""):
		return invalid("", "is either a directory of the host, with host, or a persistent volume, with name and size")
	case v.Name == "" && (v.Size != 0 || v.Disk != ""):
		return invalid("name", "is required for a persistent volume")
	case v.Persistent():
		if v.Container = cmp.Or(v.Container, v.Name); !climbs(v.Container) {
			v.Container = path.Clean(v.Container)
		}
		if err := cmp.Or(checkPartName(v.Name), oneOf("disk", &v.Disk, resource.RootDisk, resource.PathDisk, resource.MountDisk), between("size", v.Size, 0, maxSize)); err != nil {
			return err
		}
	case !strings.HasPrefix(v.Host, "/") || climbs(v.Host) || strings.Contains(v.Host, ":"):
		return invalid("host", "must be an absolute path without .. or a colon")
	}
	if v.Container == "" || climbs(v.Container) || strings.Contains(v.Container, ":") {
		return invalid("container", "must be a path without .. or a colon")
	}
	return nil
}

// checkPersistent refuses what cannot go with the persistent volumes of a complete template.
func (t *Template) checkPersistent() *Error {
	for i, v := range t.Volumes {
		switch {
		case !v.Persistent():
		case v.Size < mib:
			return invalid("size", "is required, and must be 1MiB or more").at("volumes", i)
		case t.Role == "*":
			return invalid("role", "Mesos reserves nothing for the role *; name another of Berth's roles, or leave it out")
		case valueOr(t.Revocable, false):
			return invalid("revocable", "cannot be used with persistent volumes, since Mesos reserves no revocable resources")
		case t.Executor != nil && (t.Executor.Slots > 1 || t.HasCustomExecutor()):
			return invalid("executor", "cannot be shared, or have a command, in a job with persistent volumes")
		}
	}
	return nil
}
