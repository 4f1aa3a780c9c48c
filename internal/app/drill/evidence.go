package drill

import (
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/mesos"
)

// evidence is all that the verdicts of one drill rest on. It holds orders and etcd revisions and no
// durations, so a slow machine cannot change a verdict.
type evidence struct {
	// What the drill did.
	writes    []write
	ticks     []time.Time     // the scheduled times that passed
	lost      map[string]bool // IDs of the agents that it took away
	moved     bool            // it ordered the service to move
	survived  bool            // a leader was deposed and lived on
	closures  []closure
	rollback  *rollback  // nil unless it restored etcd
	poisoning *poisoning // nil unless it poisoned jobs

	// What the task processes, the wire to Mesos, the master and etcd showed.
	starts        []start
	traffic       []message
	before, after []mesos.Task
	terms         []term

	// What Berth's API showed.
	versions                    map[string]int // by job
	pendingBefore, pendingAfter []v1.Task
	waiting                     []v1.Waiting
	volumesBefore, volumesAfter *volumeFacts // with the master's side
	// What it reported of the fault, and afterwards.
	reports []observation
}

// write is an acknowledged request that starts one run.
type write struct {
	job        string
	run, tasks int
}

// closure is a time, in etcd revisions, in which a freeze or decommission of hosts was certainly in force.
type closure struct {
	hosts       []string
	from, until int64
}

// start is a task process's own word that it began.
type start struct {
	task      string
	scheduled time.Time // zero unless a schedule started it
}

// term is one value of the leader key.
type term struct {
	leader string
	until  int64 // the revision that ended it, or zero
	seen   time.Time
	cause  string
}

type messageKind string

const (
	launch  messageKind = "launch"
	kill    messageKind = "kill"
	ackEnd  messageKind = "acknowledgement of the end"
	running messageKind = "running" // from the master, like ended
	ended   messageKind = "ended"
)

// message is something that passed between a replica and the master, about one task.
type message struct {
	kind                 messageKind
	replica, task, agent string
	// committed is the revision that stored the decision behind a call, or zero if none did.
	committed int64
	// Of a launch: its host, and what its whole ACCEPT asked for and had been offered.
	host           string
	asked, offered holding
}

func (e *evidence) messages(kind messageKind) (found []message) {
	for _, m := range e.traffic {
		if m.kind == kind {
			found = append(found, m)
		}
	}
	return found
}
