package sim

import (
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// operator gives commands, and sends each again until it is answered.
type operator struct {
	*world
	specs      []*job.Spec // as first submitted
	commands   map[string]*scheduler.Command
	replies    map[string]scheduler.Reply
	unanswered int
	// parked are the commands that wait for any leader to run.
	parked []*scheduler.Command
	killed map[string]bool // the tasks that it has asked to kill
	busyAt []time.Duration // when it gives commands
}

func newOperator(w *world) *operator {
	o := &operator{world: w, commands: map[string]*scheduler.Command{}, replies: map[string]scheduler.Reply{}, killed: map[string]bool{}}
	kinds := []job.Kind{job.Service, job.Service}
	actions := []func(){o.deploy, o.deploy, o.scale, o.drain, o.drain, o.activate}
	switch {
	case w.Mix == Operations, w.Mix == Faults && w.chance(0.25):
	case w.Mix == Outages:
		actions = []func(){o.deploy, o.deploy, o.deploy, o.scale}
	default:
		kinds = []job.Kind{pick(w, job.Service, job.Service, job.Batch), pick(w, job.Service, job.Batch, job.Batch, job.Workflow)}
		actions = append(actions, o.actOnJob, o.actOnJob, o.actOnJob, o.actOnJob, o.killTask, o.freeze, o.pause, o.confirmDeaths)
	}
	if w.Features {
		actions = append(actions, o.featureActions()...)
	}
	if w.chance(0.2) {
		kinds = append(kinds, pick(w, kinds...))
	}
	for i, kind := range kinds {
		makeSpec := map[job.Kind]func(string) job.Spec{job.Service: w.serviceSpec, job.Batch: w.batchSpec, job.Workflow: w.workflowSpec}[kind]
		draft := makeSpec(string(kind) + strconv.Itoa(i))
		if i == 0 && w.Mix == LargeJobs {
			enlarge(&draft, pick(w, largeJobs...))
		} else if i == 0 && w.chance(0.02) {
			enlarge(&draft, 36)
		}
		if w.Features && draft.Resources.Mem >= mebibytes(1) {
			w.addFeatures(&draft)
		}
		spec := w.normalized(draft)
		o.specs = append(o.specs, spec)
		w.plan(w.upTo(pick(w, time.Second, time.Second, faultPhase/2)), func() { o.put(spec) })
	}
	// Commands come in bursts, so that one often finds the last half done.
	at := time.Duration(0)
	for range 3 + w.random.IntN(14) {
		at = (at + w.upTo(pick(w, 50*time.Millisecond, 2*time.Second, faultPhase/2))) % faultPhase
		o.busyAt = append(o.busyAt, at)
		w.plan(at, pick(w, actions...))
	}
	if (w.Mix == Faults || w.Mix == Operations) && (w.chance(0.04) || w.fillHistory) {
		w.plan(w.upTo(faultPhase/2), o.fillHistory)
	}
	return o
}

func (o *operator) give(cmd scheduler.Command) {
	cmd.ID, cmd.Actor = "c"+strconv.Itoa(len(o.commands)), "operator"
	o.commands[cmd.ID] = &cmd
	o.coverage["commands"]++
	o.unanswered++
	o.retry(&cmd)
}

func (o *operator) retry(cmd *scheduler.Command) {
	if _, answered := o.replies[cmd.ID]; answered {
		return
	}
	if o.leader() == nil {
		o.parked = append(o.parked, cmd)
	} else {
		o.after(time.Second+o.upTo(time.Second), func() { o.retry(cmd) })
	}
	o.send(cmd)
}

func (o *operator) leaderStarted() {
	for _, cmd := range o.parked {
		o.after(o.upTo(time.Second), func() { o.retry(cmd) })
	}
	o.parked = nil
}

// send goes to the latest leader or the one before, which may not know yet that it is deposed.
func (o *operator) send(cmd *scheduler.Command) {
	if len(o.leaders) == 0 {
		return
	}
	l := o.leaders[len(o.leaders)-1]
	if earlier := o.leaders[max(len(o.leaders)-2, 0)]; !earlier.stopped && o.chance(0.5) {
		l = earlier
	}
	l.after(o.latency(), func() { l.submit(cmd) })
}

func (o *operator) answered(reply scheduler.Reply) {
	o.log("operator", "<-", reply)
	if _, stored := o.checker.receipts[reply.ID]; !stored {
		o.fail("P1", "%s is answered, and not stored", reply.ID)
	}
	if first, repeated := o.replies[reply.ID]; !repeated {
		o.replies[reply.ID] = reply
		o.unanswered--
	} else if !reflect.DeepEqual(first, reply) && o.checker.remembers(reply.ID) {
		o.fail("P1", "%s is answered %+v, and then %+v", reply.ID, first, reply)
	}
	if o.happens(commandRepeated) {
		o.after(o.upTo(10*time.Second), func() { o.send(o.commands[reply.ID]) })
	}
}

// original returns a job's spec as the operator first wrote it.
func (o *operator) original(name string) *job.Spec {
	return o.specs[slices.IndexFunc(o.specs, func(s *job.Spec) bool { return s.Name == name })]
}

func (o *operator) put(spec *job.Spec) {
	if o.planted.spec != nil {
		spec = new(*spec)
		o.planted.spec(spec)
	}
	o.give(scheduler.Command{Put: &scheduler.PutJob{Spec: spec}})
}

func (o *operator) deploy() {
	behaviour := serves
	if o.Mix != Outages && o.chance(0.6) {
		behaviour = pick(o.world, crashes, neverHealthy, exitsLate, unhealthyLate, oversized)
	}
	o.revise(pick(o.world, o.specs...), behaviour)
}

// revise submits a new version, in which a service behaves as given. Some change nothing that tasks would notice.
func (o *operator) revise(original *job.Spec, behaviour string) {
	spec, version := *original, strconv.Itoa(len(o.commands))
	spec.Instances = nil
	switch {
	case !o.calm && o.chance(0.15):
		spec.Priority = new(5)
	case !spec.Kind.Finishes():
		if spec.HasPersistentVolumes() && !o.calm {
			spec.Resources.CPUs = pick[job.Count](o.world, 100, 300, 500)
		}
		o.coverage["versions that "+behaviour]++
		spec.Args = []string{behaviour, "v" + version}
		if behaviour == oversized {
			spec.Resources.Mem = job.Size(2 * hostMem)
		}
		if !o.calm && o.chance(0.25) && spec.Kind != job.System {
			spec.Instances = new(1 + o.random.IntN(int(o.limit(spec.Name))))
		}
	default:
		spec.Env = map[string]string{"VERSION": version}
	}
	o.put(&spec)
}

// fillHistory gives one job more versions, runs or ended tasks than are kept.
func (o *operator) fillHistory() {
	spec := pick(o.world, o.specs...)
	once := func() { o.revise(spec, serves) }
	switch {
	case o.chance(0.5):
	case !spec.Kind.Finishes():
		once = o.killTask
	default:
		once = func() { o.act(spec.Name, scheduler.Trigger) }
	}
	gap := pick(o.world, 10*time.Millisecond, 500*time.Millisecond)
	for i := range keptVersions + 20 {
		o.after(time.Duration(i)*gap, once)
	}
}

func (o *operator) act(name string, verb scheduler.JobVerb) {
	action := &scheduler.JobAction{Name: name, Verb: verb}
	switch j := o.checker.state.Job(name); {
	case verb == scheduler.Scale:
		action.Instances = o.random.Int32N(o.limit(name) + 1)
	case j == nil || o.chance(0.5):
	case verb == scheduler.Rollback:
		action.Version = 1 + o.random.Int32N(j.Version)
	case verb == scheduler.Retry:
		action.Run, action.Latest = o.random.Int32N(j.LastRun+1), o.chance(0.3)
	}
	o.give(scheduler.Command{Job: action})
}

func (o *operator) limit(name string) int32 {
	if count := o.original(name).Instances; count != nil && *count > maxInstances {
		return int32(*count) * 5 / 4
	}
	return maxInstances
}

func (o *operator) scale() { o.act(pick(o.world, o.specs...).Name, scheduler.Scale) }

func (o *operator) actOnJob() {
	spec := pick(o.world, o.specs...)
	verbs := []scheduler.JobVerb{scheduler.Stop, scheduler.Stop, scheduler.Delete, scheduler.Rollback, scheduler.Trigger, scheduler.Trigger, scheduler.Retry, scheduler.Retry}
	if !spec.Kind.Finishes() {
		verbs = append(verbs[:4], scheduler.Restart, scheduler.Restart, scheduler.Rebalance, scheduler.Rebalance)
	}
	verb := pick(o.world, verbs...)
	o.act(spec.Name, verb)
	switch verb {
	case scheduler.Stop:
		o.undo(func() { o.act(spec.Name, scheduler.Start) })
	case scheduler.Delete:
		o.undo(func() { o.put(spec) })
	}
}

// undo mostly takes a command back, at once or after a while.
func (o *operator) undo(do func()) {
	if wait := o.upTo(pick(o.world, 20*time.Millisecond, 2*time.Second, 15*time.Second)); o.chance(0.7) && o.now+wait < o.calmAt() {
		o.after(wait, do)
	}
}

func (o *operator) killTask() {
	var live []string
	for task := range o.checker.state.TasksFrom(state.TaskID{}) {
		if !task.State.Ended() {
			live = append(live, task.ID.String())
		}
	}
	if len(live) > 0 {
		id := pick(o.world, live...)
		o.killed[id] = true
		o.give(scheduler.Command{Kill: &scheduler.KillTask{ID: id}})
	}
}

func (o *operator) target() state.Target {
	h := o.busyHost()
	return pick(o.world, state.Target{Scope: state.HostScope, Name: h.name}, state.Target{Scope: state.RackScope, Name: h.rack})
}

func (o *operator) actOn(target state.Target, action scheduler.MachineAction) {
	action.Targets = []state.Target{target}
	o.give(scheduler.Command{Machine: &action})
}

func (o *operator) drain() {
	target, action := o.target(), scheduler.MachineAction{Verb: scheduler.Decommission}
	if o.chance(0.4) {
		action.Deadline, action.KillAtDeadline = time.Millisecond+o.upTo(8*time.Second), o.chance(0.6)
	}
	if o.Features {
		action.Volumes = pick(o.world, "", state.StopInPlace, state.StopInPlace, state.AbandonVolumes)
	}
	o.actOn(target, action)
	if o.chance(0.5) {
		o.undo(func() {
			o.actOn(target, scheduler.MachineAction{Verb: scheduler.Activate})
			// The drain may have left services uneven.
			o.undo(func() { o.act(pick(o.world, o.specs...).Name, scheduler.Rebalance) })
		})
	}
}

func (o *operator) freeze() { o.actOn(o.target(), scheduler.MachineAction{Verb: scheduler.Freeze}) }

func (o *operator) activate() {
	intents := slices.DeleteFunc(slices.Collect(o.checker.state.Intents()), func(i *state.Intent) bool { return i.Target.Scope == state.MaintenanceScope })
	if len(intents) > 0 {
		o.actOn(pick(o.world, intents...).Target, scheduler.MachineAction{Verb: scheduler.Activate})
	}
}

func (o *operator) pause() {
	o.give(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
	o.undo(o.resume)
}

func (o *operator) resume() { o.give(scheduler.Command{Brake: &scheduler.SetBrake{}}) }

// confirmDeaths names the lost agents that will truly never return.
func (o *operator) confirmDeaths() {
	for _, a := range o.master.agents {
		if stored := o.checker.state.Agent(a.id); a.retired && stored != nil && stored.Liveness == state.Missing {
			o.actOn(state.Target{Scope: state.HostScope, Name: a.id}, scheduler.MachineAction{Verb: scheduler.MarkGone})
		}
	}
}
