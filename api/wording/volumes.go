package wording

import (
	"fmt"
	"strings"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// KeptData says that a write leaves so many of a job's volumes without a task. It is empty for none.
func KeptData(job string, volumes int) string {
	if volumes == 0 {
		return ""
	}
	return fmt.Sprintf("the data of %s is kept, with what is reserved for it: see %s", Count(volumes, "volume"), Command("volume list", job))
}

// VolumeStateNames gives the states that lists show, separated by spaces.
func VolumeStateNames() string { return strings.Trim(fmt.Sprint(v1.ListedVolumeStates()), "[]") }

// VolumeSize gives a volume's size and, unless that is the root disk, the kind of its disk.
func VolumeSize(v v1.Volume) string {
	if v.Disk == "root" {
		return Size(v.Size)
	}
	return fmt.Sprintf("%s (%s)", Size(v.Size), v.Disk)
}

// Disk describes one of an agent's path and mount disks.
func Disk(d v1.Disk) string { return fmt.Sprintf("%s (%s, %s)", d.Root, d.Kind, Size(d.Size)) }

// VolumePolicy says what a drain does with the instances that have persistent volumes. It is empty if the operator has named no policy.
func VolumePolicy(policy v1.VolumePolicy) string {
	return map[v1.VolumePolicy]string{
		v1.WaitForVolumes: "instances with volumes stay, and the drain waits for them",
		v1.StopInPlace:    "instances with volumes stop, and start again in place once it is activated",
		v1.AbandonVolumes: "instances with volumes start empty elsewhere, and their old volumes are kept",
	}[policy]
}
