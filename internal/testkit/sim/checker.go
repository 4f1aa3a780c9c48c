package sim

import (
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// checker follows what etcd has applied, group by group, and checks each group as it lands.
type checker struct {
	*world
	state *state.State
	// published is the leader's own copy of the state, unless a commit is only partly stored.
	published *state.State
	writer    *leader
	restored  bool // from a backup
	// clockError is the most by which any core's time has been wrong. Checks of a duration allow for it.
	clockError time.Duration
	// workingTime counts the time in which Berth could act. hinderedAt is its value at the last hindrance.
	workingTime, hinderedAt time.Duration

	commandedAt time.Duration // when the last command was stored

	// These are never pruned.
	lastLaunch    map[state.Slot]*launchRecord
	tasks         map[string]*state.Task
	launches      map[string]*launchRecord
	tasksIn       map[state.Slot][]string
	started       map[state.Slot][]*process
	jobs          map[state.JobKey]*jobHistory
	receipts      map[string]time.Duration // when each command was first carried out
	previews      map[string]preview
	ticks         map[tick]int32 // the run of each scheduled time
	asked         map[request]bool
	inverseOffers map[string]*agent
	lastOnVolumes map[instanceName]*process
	destroyed     map[string]bool // the volumes of the commands that took effect
	abandoned     []state.Target  // the drains that were to abandon volumes
}

// launchRecord is a task as the core launched it.
type launchRecord struct {
	task  *state.Task
	stage *job.Stage
	// surges says that an earlier task of its instance was still in service.
	surges bool
	// refused says that the master answered the launch with an error.
	refused bool
	at      time.Duration
	// dropped counts this launch and those before it that the master has dropped in a row. The first was at droppedSince.
	dropped      int
	droppedSince time.Duration
	previous     *launchRecord // of its instance
}

// request is a command that took effect, with the job that it named.
type request struct {
	verb scheduler.JobVerb
	job  string
}

func newChecker(w *world) *checker {
	return &checker{
		world: w, state: state.New(), hinderedAt: -forever,
		tasks: map[string]*state.Task{}, launches: map[string]*launchRecord{}, tasksIn: map[state.Slot][]string{},
		started: map[state.Slot][]*process{}, jobs: map[state.JobKey]*jobHistory{}, receipts: map[string]time.Duration{},
		lastLaunch: map[state.Slot]*launchRecord{}, lastOnVolumes: map[instanceName]*process{}, destroyed: map[string]bool{},
		previews: map[string]preview{}, ticks: map[tick]int32{}, asked: map[request]bool{}, inverseOffers: map[string]*agent{},
	}
}

// slack is how much shorter than it should be a duration may turn out, if two leaders measured its ends.
func (c *checker) slack() time.Duration { return 2*c.clockError + 2*time.Millisecond }

func (c *checker) commit(from *leader, groups [][]state.Change) {
	if from.deposed() {
		c.fail("P4", "%s writes after it was deposed", from)
	}
	c.writer, c.published = from, nil
	for _, group := range groups {
		c.log("etcd", group)
		c.apply(group)
	}
	if c.hindered() {
		c.noteHindrance()
	}
}

// apply checks each change against the record before it, and the state after its whole group.
func (c *checker) apply(group []state.Change) {
	before := make([]state.Record, len(group))
	if c.Features && !c.restored {
		defer c.checkCanaries(c.countCanaries())
	}
	var receipt *state.Receipt
	for i, change := range group {
		switch record := change.Record.(type) {
		case *state.Task:
			before[i] = c.state.Task(record.ID)
		case *state.Job:
			before[i] = c.state.JobByKey(record.Key)
		case *state.Run:
			before[i] = c.state.Run(record.Job, record.Number)
		case *state.Agent:
			before[i] = c.state.Agent(record.ID)
		case *state.Intent:
			before[i] = c.state.Intent(record.Target)
		case *state.Control:
			if record.Brake != nil {
				c.coverage["brakes: "+string(record.Brake.Cause)]++
			}
		case *state.Receipt:
			if !change.Delete {
				receipt = record
			}
		}
		c.state.Apply(change)
	}
	var command *scheduler.Command
	if receipt != nil {
		command, c.commandedAt = c.operator.commands[receipt.ID], c.now
		c.checkReceipt(receipt, command, group)
	}
	for i, change := range group {
		c.checkVersionsKept(change)
		if r, ok := change.Record.(*state.Reservation); ok {
			c.checkReservation(r)
		}
		if !c.restored {
			c.checkChange(before[i], change, command)
		} else if old, ok := before[i].(*state.Task); ok {
			c.checkRestoredTask(old, change)
		}
	}
}

// checkChange takes the command that made the change, or nil.
func (c *checker) checkChange(before state.Record, change state.Change, command *scheduler.Command) {
	switch old := before.(type) {
	case *state.Task:
		c.checkTask(old, change)
	case *state.Job:
		if !change.Delete {
			c.checkJob(old, change.Record.(*state.Job), command)
		}
	case *state.Run:
		if !change.Delete {
			c.checkRun(old, change.Record.(*state.Run))
		}
	case *state.Agent:
		c.checkAgent(change.Record.(*state.Agent))
	case *state.Intent:
		c.checkIntent(old, change, command != nil)
	}
}

// checkJob checks that without a command, nothing that an operator asked of a job changes.
func (c *checker) checkJob(old, j *state.Job, command *scheduler.Command) {
	if !j.Kind.Finishes() {
		c.checkDeploy(old, j, command)
	}
	if command != nil {
		return
	}
	if old == nil || old.Stopped != j.Stopped || old.Deleted != j.Deleted {
		c.fail("P1", "%s changes without a command", j.Key.Name)
	}
	if rollsBack := failsNow(old, j) && j.Deploy.State == state.RollingBack; !rollsBack && (old.Version != j.Version || old.Instances != j.Instances && j.Kind != job.System) {
		c.fail("P1", "%s changes its version or count without a command or a rollback", j.Key.Name)
	}
	if old.Deploy.OnCanaries() && j.Deploy.State == state.Deploying && !j.Deploy.OnCanaries() {
		c.checkPromotion(old)
	}
	c.checkTicks(old, j)
}

// checkDecoded checks that a new leader reads from the bytes just what the old ones committed.
func (c *checker) checkDecoded(decoded *state.State) {
	for _, committed := range []*state.State{c.state, c.published} {
		if committed == nil {
			continue
		}
		if !reflect.DeepEqual(decoded.Control(), committed.Control()) || decoded.TotalCounts() != committed.TotalCounts() {
			c.fail("P2", "the decoded control record or counts differ from those committed")
		}
		compare(c, decoded.AllJobs(), committed.AllJobs())
		compare(c, decoded.AllRuns(), committed.AllRuns())
		compare(c, decoded.TasksFrom(state.TaskID{}), committed.TasksFrom(state.TaskID{}))
		compare(c, decoded.Reservations(state.ReservationID{}), committed.Reservations(state.ReservationID{}))
		compare(c, decoded.Agents(""), committed.Agents(""))
		compare(c, decoded.Intents(), committed.Intents())
	}
	compare(c, decoded.Events(0), c.state.Events(0))
	for j := range decoded.AllJobs() {
		compare(c, decoded.Versions(j.Key), c.state.Versions(j.Key))
	}
}

func compare[R any](c *checker, decoded, committed iter.Seq[*R]) {
	got, want := slices.Collect(decoded), slices.Collect(committed)
	if len(got) != len(want) {
		c.fail("P2", "%d records of type %T are decoded, and %d were committed", len(got), got, len(want))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			c.fail("P2", "%+v is decoded, and %+v was committed", got[i], want[i])
		}
	}
}
