package local

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

// volumeKey is unique on an agent.
type volumeKey struct{ role, id string }

func keyOf(r *pb.Resource) volumeKey {
	return volumeKey{ledger.Reservation(r).GetRole(), r.GetDisk().GetPersistence().GetId()}
}

// hostDir stands for the part of an agent's work directory that outlasts its ID: its reservations and its volumes.
func (c *Cluster) hostDir(a *agent) string { return filepath.Join(c.dir, "hosts", a.spec.Host) }

func (c *Cluster) checkpointFile(a *agent) string {
	return filepath.Join(c.hostDir(a), "resources.json")
}

// volumeDir follows Mesos's layout. It needs no lock.
func (c *Cluster) volumeDir(a *agent, volume *pb.Resource) string {
	source, key := volume.Disk.GetSource(), keyOf(volume)
	root := cmp.Or(source.GetMount().GetRoot(), source.GetPath().GetRoot())
	if !filepath.IsAbs(root) {
		root = filepath.Join(c.hostDir(a), root)
	}
	if source.GetMount().GetRoot() != "" {
		return root
	}
	return filepath.Join(root, "volumes", "roles", strings.ReplaceAll(key.role, "/", " "), key.id)
}

// commit brings the agent's disk in line with an operation that the books have taken.
func (c *Cluster) commit(a *agent, op *pb.Operation) {
	var err error
	switch op.GetType() {
	case pb.Operation_CREATE:
		for _, volume := range op.Create.GetVolumes() {
			if a.creators[keyOf(volume)] = volume.Disk.Persistence.GetPrincipal(); !c.config.Simulate {
				err = errors.Join(err, os.MkdirAll(c.volumeDir(a, volume), 0o700))
			}
		}
	case pb.Operation_DESTROY:
		for _, volume := range op.Destroy.GetVolumes() {
			if delete(a.creators, keyOf(volume)); !c.config.Simulate {
				err = errors.Join(err, wipe(c.volumeDir(a, volume), volume.Disk.GetSource().GetMount() != nil))
			}
		}
	}
	if err = errors.Join(err, c.checkpoint(a)); err != nil {
		c.config.Logger.Error("an agent could not store an operation", "host", a.spec.Host, "type", op.GetType(), "cause", err)
	}
}

func wipe(dir string, isMountPoint bool) error {
	if !isMountPoint {
		return os.RemoveAll(dir)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}

// reserved returns the agent's dynamic reservations, with their volumes.
func (a *agent) reserved() []*pb.Resource {
	list := slices.DeleteFunc(new(ledger.Writer).Resources(a.total, ledger.Format{New: true}), func(r *pb.Resource) bool { return !ledger.Dynamic(r) })
	for _, r := range list {
		if persistence := r.GetDisk().GetPersistence(); persistence != nil {
			persistence.Principal = new(a.creators[keyOf(r)])
		}
	}
	return list
}

func (c *Cluster) checkpoint(a *agent) error {
	items := []json.RawMessage{}
	for _, r := range a.reserved() {
		item, err := protojson.Marshal(r)
		if err != nil {
			return err
		}
		items = append(items, item)
	}
	if err := os.MkdirAll(c.hostDir(a), 0o700); err != nil {
		return err
	}
	return writeJSON(c.checkpointFile(a), items)
}

// recoverResources applies what an earlier agent of the host has stored.
func (c *Cluster) recoverResources(a *agent) error {
	text, err := os.ReadFile(c.checkpointFile(a))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	stored, parseErr := ledger.ParseResources(string(text))
	to, err := ledger.Sum(stored)
	if err = cmp.Or(parseErr, err); err != nil {
		return fmt.Errorf("read %s: %w", c.checkpointFile(a), err)
	}
	from, err := ledger.Sum(ledger.Each(stored, ledger.Original))
	if err != nil || !a.total.Contains(from) {
		return cmp.Or(err, fmt.Errorf("the host has reserved %v, and no longer has that; to drop its volumes, remove %s", from, c.hostDir(a)))
	}
	a.total.Remove(from)
	a.total.Add(to)
	for _, r := range stored {
		if persistence := r.GetDisk().GetPersistence(); persistence != nil {
			a.creators[keyOf(r)] = persistence.GetPrincipal()
		}
	}
	return nil
}

// linkVolumes puts persistent volumes in an executor's sandbox as filesystem/posix does: by links, which cannot be read-only, and
// not at all if the path has a slash. It needs no lock.
func (c *Cluster) linkVolumes(a *agent, home container, resources []*pb.Resource) (err error) {
	for _, r := range resources {
		if place := r.GetDisk().GetVolume().GetContainerPath(); r.GetDisk().GetPersistence() != nil && !strings.Contains(place, "/") {
			dir := c.volumeDir(a, r)
			err = cmp.Or(err, os.MkdirAll(dir, 0o700), link(dir, filepath.Join(home.box.Dir, place)))
		}
	}
	return err
}

// fromParent reports whether a volume is a directory of the executor's sandbox, for which a link will do.
func fromParent(v *pb.Volume) bool {
	source := v.GetSource().GetSandboxPath()
	return source.GetType() == pb.Volume_Source_SandboxPath_PARENT && filepath.IsLocal(source.GetPath()) && filepath.IsLocal(v.GetContainerPath())
}

// linkFromParent does what volume/sandbox_path and the default executor do for a task's own sandbox. It needs no lock.
func linkFromParent(home, own container, info *pb.TaskInfo) error {
	err := os.MkdirAll(own.box.Dir, 0o700)
	share := func(source, place string) {
		source = filepath.Join(home.box.Dir, source)
		err = cmp.Or(err, os.MkdirAll(source, 0o700), link(source, filepath.Join(own.box.Dir, place)))
	}
	for _, v := range info.Container.GetVolumes() {
		share(v.Source.SandboxPath.GetPath(), v.GetContainerPath())
	}
	for _, r := range info.Resources {
		if place := r.GetDisk().GetVolume().GetContainerPath(); filepath.IsLocal(place) {
			share(place, place)
		}
	}
	return err
}

// link accepts one that is there, since the tasks of one executor make its links at the same time.
func link(target, name string) error {
	err := os.Symlink(target, name)
	if existing, _ := os.Readlink(name); existing == target {
		return nil
	}
	return err
}

// Reservation is one dynamically reserved resource of an agent.
type Reservation struct {
	AgentID, Host string
	Resource      *pb.Resource
	// Dir holds the data of a persistent volume. It is empty for other resources, and when simulating.
	Dir string
}

// Reservations lists what each host has reserved, whether or not the master can reach it.
func (c *Cluster) Reservations() (list []Reservation) {
	c.locked(func() {
		for _, a := range c.agents {
			if a.ended() || c.agentsByHost[a.spec.Host] != a {
				continue
			}
			for _, r := range a.reserved() {
				found := Reservation{AgentID: a.id, Host: a.spec.Host, Resource: r}
				if r.GetDisk().GetPersistence() != nil && !c.config.Simulate {
					found.Dir = c.volumeDir(a, r)
				}
				list = append(list, found)
			}
		}
	})
	return list
}
