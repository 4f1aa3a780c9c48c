package job

import (
	"path"
	"slices"
	"strings"
)

const (
	// sandboxPrefix begins the names under which Mesos mounts the persistent volumes that it cannot put straight in their places.
	sandboxPrefix = ".volume-"
	maxMountPath  = 255
)

// SandboxName is where a persistent volume is mounted at first, unless that can be its own place.
func (v Volume) SandboxName() string { return sandboxPrefix + v.Name }

// Links reports whether the process's script has to link a volume to its place. Mesos mounts a persistent volume at a nested
// relative path only in an image under its default executor.
func (t *Template) Links(v Volume) bool {
	return v.Persistent() && !path.IsAbs(v.Container) && strings.Contains(v.Container, "/") && (t.Image == "" || !t.usesDefaultExecutor())
}

// checkMounts refuses a persistent volume that one process would not find in its place, or could not write.
// The first volumes, as many as are inherited, are the job's and not the process's own.
func (t *Template) checkMounts(inherited int) *Error {
	for i, v := range t.Volumes {
		if !v.Persistent() {
			continue
		}
		if err := t.checkMount(i); err != nil && i < inherited {
			return invalid("volumes", "the job's volume %s, at %.100q: %s", v.Name, v.Container, err.Message)
		} else if err != nil {
			return err.under("container").at("volumes", i-inherited)
		}
		if uid, _, _ := strings.Cut(t.User, ":"); NumericUser(t.User) && uid != "0" && uid != "65534" && !v.ReadOnly {
			return invalid("user", "%s could not write the volume %s: Mesos gives a volume to a user of the agent, by name; "+
				"name one that has this number both there and in the image, or leave user out", t.User, v.Name)
		}
	}
	return nil
}

func (t *Template) checkMount(i int) *Error {
	v := t.Volumes[i]
	top, _, _ := strings.Cut(v.Container, "/")
	switch {
	case len(v.Container) > maxMountPath:
		return checkLength("", v.Container, maxMountPath)
	case v.Container == "/" || slices.Contains([]string{".", "stdout", "stderr"}, top) || strings.HasPrefix(top, sandboxPrefix):
		return invalid("", "%.100q is taken by the task's own files", v.Container)
	case top == "" && t.Image == "":
		return invalid("", "an absolute path needs an image; without one, give a path inside the sandbox, such as %s", v.Name)
	case t.Links(v) && t.Image != "" && (t.Command == "" || t.HasParameter("entrypoint") || NumericUser(t.User)):
		return invalid("", "a nested path inside the sandbox is linked there by the shell of the job's command, as a user of the agent; give an absolute path or a plain name")
	}
	for j, other := range t.Volumes {
		// Mesos mounts each kind of volume at its own time, so one could hide another.
		if place := path.Clean(other.Container); j != i && (strings.HasPrefix(v.Container+"/", place+"/") || strings.HasPrefix(place, v.Container+"/")) {
			return invalid("", "%.100q overlaps the volume at %.100q", v.Container, other.Container)
		}
	}
	return nil
}
