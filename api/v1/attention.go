package v1

import "slices"

// Attention is one thing that needs an operator's eye. It has at most one of Job, Host, Rack and Replica.
type Attention struct {
	Kind     AttentionKind `json:"kind" enum:"no_leader,etcd_unavailable,mesos_disconnected,damaged,rack_lost,set_aside,volume_missing,below_budget,brake,replica_down,no_standby,replica_problem,etcd_degraded,etcd_space,agents_lost,unheard,volume_host_lost,destroy_stalled,drain_failed,drain_blocked,deploy_failed,run_failed,schedule_missed,unreachable,restarting,stalled,strays,waiting"`
	Job      string        `json:"job,omitempty"`
	Host     string        `json:"host,omitempty"`
	Rack     string        `json:"rack,omitempty"`
	Replica  string        `json:"replica,omitempty"`
	Severity Severity      `json:"severity" enum:"critical,warning"`
	Detail   string        `json:"detail"`
	Next     string        `json:"next" doc:"What to do about it."`
	Task     string        `json:"task,omitempty" doc:"The attempt that failed last, whose log may show the cause."`
}

// Subject returns the name of the job, host, rack or replica, or nothing for the cluster as a whole.
func (a Attention) Subject() string { return a.Job + a.Host + a.Rack + a.Replica }

// AttentionKind sorts what needs an operator's eye.
type AttentionKind string

// The kinds of attention.
const (
	NoLeader          AttentionKind = "no_leader"
	EtcdUnavailable   AttentionKind = "etcd_unavailable"
	MesosDisconnected AttentionKind = "mesos_disconnected"
	RecordsDamaged    AttentionKind = "damaged"
	RackLost          AttentionKind = "rack_lost"
	JobSetAside       AttentionKind = "set_aside"
	VolumesMissing    AttentionKind = "volume_missing"
	BelowBudget       AttentionKind = "below_budget"
	BrakeHeld         AttentionKind = "brake"
	ReplicaDown       AttentionKind = "replica_down"
	NoStandby         AttentionKind = "no_standby"
	ReplicaProblem    AttentionKind = "replica_problem"
	EtcdDegraded      AttentionKind = "etcd_degraded"
	EtcdSpace         AttentionKind = "etcd_space"
	AgentsLost        AttentionKind = "agents_lost"
	AgentsUnheard     AttentionKind = "unheard"
	VolumesHostLost   AttentionKind = "volume_host_lost"
	DestroyStalled    AttentionKind = "destroy_stalled"
	DrainFailed       AttentionKind = "drain_failed"
	DrainBlocked      AttentionKind = "drain_blocked"
	DeployFailed      AttentionKind = "deploy_failed"
	LastRunFailed     AttentionKind = "run_failed"
	ScheduleMissed    AttentionKind = "schedule_missed"
	TasksUnreachable  AttentionKind = "unreachable"
	TasksRestarting   AttentionKind = "restarting"
	JobStalled        AttentionKind = "stalled"
	StrayTasks        AttentionKind = "strays"
	WorkWaiting       AttentionKind = "waiting"
)

// The brake is only a warning, since an operator may have pulled it, but it explains most of the rest and so goes ahead of the jobs.
var (
	criticalKinds = []AttentionKind{NoLeader, EtcdUnavailable, MesosDisconnected, RecordsDamaged, RackLost, JobSetAside, VolumesMissing, BelowBudget}
	byUrgency     = slices.Concat(criticalKinds[:4], []AttentionKind{BrakeHeld}, criticalKinds[4:], []AttentionKind{
		ReplicaDown, NoStandby, ReplicaProblem, EtcdDegraded, EtcdSpace, AgentsLost, AgentsUnheard, VolumesHostLost, DestroyStalled, DrainFailed, DrainBlocked,
		DeployFailed, LastRunFailed, ScheduleMissed, TasksUnreachable, TasksRestarting, JobStalled, StrayTasks, WorkWaiting,
	})
)

// AttentionKinds returns every kind, in the order of a status's list.
func AttentionKinds() []AttentionKind { return slices.Clone(byUrgency) }

// Severity says how soon somebody should look.
type Severity string

// The severities.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
)

// Severity is the same for every item of a kind.
func (k AttentionKind) Severity() Severity {
	if slices.Contains(criticalKinds, k) {
		return Critical
	}
	return Warning
}
