package v1

import "time"

// VolumeState is what a persistent volume is doing.
type VolumeState string

// The volume states. Only a request for one volume, or to destroy it, shows the last two.
const (
	VolumeInUse      VolumeState = "in_use"
	VolumeIdle       VolumeState = "idle"     // kept for an instance that has no task
	VolumeCreating   VolumeState = "creating" // Mesos has not confirmed it yet
	VolumeAbandoned  VolumeState = "abandoned"
	VolumeHostLost   VolumeState = "host_lost"
	VolumeMissing    VolumeState = "missing" // its host is registered, and no longer has it
	VolumeDestroying VolumeState = "destroying"
	VolumeDestroyed  VolumeState = "destroyed"
	// VolumeWrittenOff was to be destroyed, and its host is gone. The data may still be on that host's disk.
	VolumeWrittenOff VolumeState = "written_off"
)

// ListedVolumeStates returns the states of the volumes that lists show.
func ListedVolumeStates() []VolumeState {
	return []VolumeState{VolumeInUse, VolumeIdle, VolumeCreating, VolumeAbandoned, VolumeHostLost, VolumeMissing, VolumeDestroying}
}

// VolumeQuery selects persistent volumes.
type VolumeQuery struct {
	Page
	Job    string      `query:"job" doc:"The job may have been deleted."`
	Host   string      `query:"host" doc:"A host name, or an agent's ID."`
	Rack   string      `query:"rack"`
	State  VolumeState `query:"state" enum:"in_use,idle,creating,abandoned,host_lost,missing,destroying"`
	Search string      `query:"search" maxLength:"300" doc:"Only volumes whose IDs hold each of these words, in any case."`
}

// Volume is one persistent volume of one instance.
type Volume struct {
	ID       string      `json:"id" doc:"Also its persistence ID in Mesos."`
	Job      string      `json:"job"`
	Instance int         `json:"instance"`
	Name     string      `json:"name"`
	Host     string      `json:"host"`
	Rack     string      `json:"rack"`
	Size     float64     `json:"size" doc:"MiB. A volume on a mount disk has all of that disk."`
	Disk     string      `json:"disk" enum:"root,path,mount"`
	State    VolumeState `json:"state" enum:"in_use,idle,creating,abandoned,host_lost,missing,destroying,destroyed,written_off"`
	Detail   string      `json:"detail,omitempty" doc:"Why it is in that state."`
	Task     string      `json:"task,omitempty" doc:"The task that uses it."`
	Role     string      `json:"role"`
	Reserved Resources   `json:"reserved" doc:"What is kept for the instance's task, beside all of its volumes."`
	Siblings []string    `json:"siblings,omitempty" doc:"The instance's other volumes, which are destroyed together with this one."`

	CreatedAt time.Time `json:"created_at,omitzero"`
}

// DestroyRequest is the body of destroy, which acts on all of its volumes or on none.
type DestroyRequest struct {
	Note
	Volumes []string `json:"volumes" minItems:"1" maxItems:"200" doc:"Whole IDs."`
}

// DestroyResult answers a DestroyRequest. A volume's data is gone only once its state is destroyed.
type DestroyResult struct {
	Volumes []Volume `json:"volumes"`
	Result
}

// VolumePolicy is what a decommission does with the instances that have persistent volumes.
type VolumePolicy string

// The volume policies.
const (
	WaitForVolumes VolumePolicy = "wait"    // they stay, and the drain holds
	StopInPlace    VolumePolicy = "stop"    // they are down until the host is activated
	AbandonVolumes VolumePolicy = "abandon" // they start empty elsewhere, and the old volumes are kept
)
