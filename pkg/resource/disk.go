package resource

import "slices"

// DiskKind is the kind of an agent's disk, as Mesos tells them apart.
type DiskKind string

// The kinds of disk.
const (
	RootDisk  DiskKind = "root"  // holds the sandboxes too, and is the Disk of Amounts
	PathDisk  DiskKind = "path"  // a directory that volumes share
	MountDisk DiskKind = "mount" // a file system that one volume takes whole
)

// DiskSpace is space on one of an agent's disks.
type DiskSpace struct {
	Kind DiskKind `json:"kind"`
	Root string   `json:"root,omitempty"` // the directory of a PATH or MOUNT disk
	Size Milli    `json:"size"`
}

// Disks is the free space of an agent's PATH and MOUNT disks. Its methods leave it unchanged.
type Disks []DiskSpace

// Find returns what a volume would take of the smallest disk of its kind that holds it: all of it, if that is a MOUNT disk.
func (d Disks) Find(kind DiskKind, size Milli) (best DiskSpace, found bool) {
	for _, disk := range d {
		if disk.Kind == kind && disk.Size >= size && (!found || disk.Size < best.Size) {
			best, found = disk, true
		}
	}
	if kind != MountDisk {
		best.Size = size
	}
	return best, found
}

// Largest returns the most space that any disk of a kind has.
func (d Disks) Largest(kind DiskKind) (size Milli) {
	for _, disk := range d {
		if disk.Kind == kind {
			size = max(size, disk.Size)
		}
	}
	return size
}

// Plus returns the disks with more space.
func (d Disks) Plus(more ...DiskSpace) Disks { return d.add(more, 1) }

// Minus returns the disks with less space.
func (d Disks) Minus(taken ...DiskSpace) Disks { return d.add(taken, -1) }

func (d Disks) add(spaces []DiskSpace, sign Milli) Disks {
	sum := slices.Clone(d)
	for _, space := range spaces {
		i := slices.IndexFunc(sum, func(disk DiskSpace) bool { return disk.Kind == space.Kind && disk.Root == space.Root })
		if i < 0 {
			i, sum = len(sum), append(sum, DiskSpace{Kind: space.Kind, Root: space.Root})
		}
		sum[i].Size += sign * space.Size
	}
	return slices.DeleteFunc(sum, func(disk DiskSpace) bool { return disk.Size <= 0 })
}
