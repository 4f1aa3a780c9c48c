package v1

import "time"

// Status is the cluster at a glance. Its lists hold at most MaxListed entries each.
type Status struct {
	Leader      string    `json:"leader" doc:"A replica's id; empty while there is no leader."`
	Self        string    `json:"self" doc:"The replica that answered."`
	FrameworkID string    `json:"framework_id"`
	HostSuffix  string    `json:"host_suffix,omitempty" doc:"May be left out of host names."`
	Replicas    []Replica `json:"replicas"`
	Etcd        Etcd      `json:"etcd"`
	Mesos       Mesos     `json:"mesos"`
	Problems    []string  `json:"problems" doc:"Faults of Berth or of what it depends on, a sentence each. They are in attention too."`

	Jobs   JobCounts     `json:"jobs"`
	Tasks  Counts        `json:"tasks"`
	Agents MachineCounts `json:"agents"`
	Racks  MachineCounts `json:"racks"`
	Total  Resources     `json:"total" doc:"What is used, and the free room on the agents that take tasks."`
	Used   Resources     `json:"used" doc:"By Berth's tasks and reservations on live agents."`

	Attention      []Attention `json:"attention"`
	AttentionTotal int         `json:"attention_total"`
	Brake          *Brake      `json:"brake,omitempty"`
	Strays         []Stray     `json:"strays"`
	StraysTotal    int         `json:"strays_total"`
	Damaged        []Damaged   `json:"damaged"`
	DamagedTotal   int         `json:"damaged_total"`
}

// MaxListed bounds the attention, strays and damaged lists of a Status.
const MaxListed = 100

// Replica is one Berth process.
type Replica struct {
	ID       string `json:"id"`
	URL      string `json:"url"`
	PID      int    `json:"pid"`
	Version  string `json:"version"`
	Leader   bool   `json:"leader"`
	CaughtUp bool   `json:"caught_up"`
	Lag      uint64 `json:"lag" doc:"Commits behind the leader."`
	Down     bool   `json:"down,omitempty" doc:"It does not answer. It is listed until it returns, a new replica takes its place, or it is forgotten."`
}

// Etcd describes the store.
type Etcd struct {
	Members    int   `json:"members"`
	Healthy    int   `json:"healthy"`
	Quorum     bool  `json:"quorum"`
	SizeBytes  int64 `json:"size_bytes"`
	QuotaBytes int64 `json:"quota_bytes"` // 0 if there is no limit, or it is not known
}

// Mesos describes the leader's subscription.
type Mesos struct {
	Connected     bool   `json:"connected"`
	Master        string `json:"master,omitempty"`
	FrameworkName string `json:"framework_name,omitempty"`
	Offers        int    `json:"offers" doc:"Held now."`
	Suppressed    bool   `json:"suppressed"`
	Reconciling   int    `json:"reconciling" doc:"Jobs with tasks that are not yet reconciled."`
}

// JobCounts tallies jobs by state.
type JobCounts struct {
	Total     int `json:"total"`
	Pending   int `json:"pending"`
	Running   int `json:"running"`
	Finished  int `json:"finished"`
	Failed    int `json:"failed"`
	Stopped   int `json:"stopped"`
	Suspended int `json:"suspended"`
}

// Brake holds Berth back until it is resumed.
type Brake struct {
	Cause    string    `json:"cause" enum:"pause,restore,mass_loss"`
	Actor    string    `json:"actor,omitempty"`
	Reason   string    `json:"reason,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	OnResume []Held    `json:"on_resume" doc:"What resuming would do."`
}

// Held is what resuming would do to one job.
type Held struct {
	Job            string   `json:"job"`
	Launch         int      `json:"launch"`
	Kill           []string `json:"kill,omitempty" doc:"Task IDs."`
	UnknownVersion int      `json:"unknown_version,omitempty" doc:"After a restore: the adopted tasks that match no kept version."`
	MayRepeat      []string `json:"may_repeat,omitempty" doc:"After a restore: the batch work that is still to start, and may have run since the backup."`
}

// Stray is a task that Mesos reports and the store knows nothing of. It is left alone.
type Stray struct {
	Task  string `json:"task"`
	Agent string `json:"agent"`
}

// Damaged is a stored record that cannot be decoded.
type Damaged struct {
	Key   string `json:"key"`
	Cause string `json:"cause"`
}

// Handover answers a resignation or a crash.
type Handover struct {
	Previous string `json:"previous"`
	Leader   string `json:"leader" doc:"Empty if no successor leads yet."`
}

// EventQuery selects events. They come oldest first.
type EventQuery struct {
	Page
	Tail int    `query:"tail" minimum:"1" doc:"Start with the last so many that match. Default: all that are kept. A cursor overrides it."`
	Job  string `query:"job"`
	Host string `query:"host" doc:"A host name, or an agent's ID: the events of that host and of the tasks on it."`
	Rack string `query:"rack" doc:"The events of that rack, of its hosts and of the tasks on them."`
	Type string `query:"type" doc:"A type, such as rack.decommission, or its first part."`
}

// EventsMissed is the type of the event that stands for those which were dropped before a client came back for them.
const EventsMissed = "events.missed"

// Event is one entry of the log. Its Seq, in decimal, is the cursor for what follows it.
type Event struct {
	Seq            uint64    `json:"seq"`
	At             time.Time `json:"at,omitzero"`
	Type           string    `json:"type"`
	Message        string    `json:"message"`
	Actor          string    `json:"actor,omitempty"`
	Reason         string    `json:"reason,omitempty"`
	Job            string    `json:"job,omitempty"`
	Task           string    `json:"task,omitempty"`
	Host           string    `json:"host,omitempty"`
	Rack           string    `json:"rack,omitempty"`
	TakeoverMillis int64     `json:"takeover_ms,omitempty" doc:"For leader.elected: how long there was no leader."`
}
