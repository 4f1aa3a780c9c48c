package scheduler_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const db = "name: db, volumes: [{name: data, size: 10}], placement: {rack_sensitive: true}"

// places gives the host of each of a job's running instances.
func (w *world) places(name string) map[int32]string {
	hosts := map[int32]string{}
	for _, task := range w.tasks(name, state.Running) {
		hosts[task.ID.Instance] = task.Host
	}
	return hosts
}

func (w *world) drainVolumes(policy state.VolumePolicy, targets ...state.Target) {
	w.Helper()
	cmd := machines(scheduler.Decommission, targets...)
	cmd.Machine.Volumes = policy
	w.do(cmd)
	w.pass(time.Minute)
}

func destroy(ids ...string) scheduler.Command {
	return scheduler.Command{Destroy: &scheduler.DestroyVolumes{Volumes: ids}}
}

func (w *world) wantRefused(cmd scheduler.Command, words string) {
	w.Helper()
	if refusal := w.try(cmd).Refusal; refusal == nil || !strings.Contains(refusal.Message, words) {
		w.Fatalf("got the refusal %v, want %q", refusal, words)
	}
}

func (w *world) phases() (phases []state.ReservationPhase) {
	for r := range w.state.Reservations(state.ReservationID{}) {
		phases = append(phases, r.Phase)
	}
	slices.Sort(phases)
	return phases
}

func TestAnInstanceKeepsItsVolumeThroughEverythingButADestroy(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put(db + ", instances: 3")
	places, volumes := w.places("db"), w.volumes()
	w.want("volumes", len(volumes), 3)
	for what, do := range map[string]func(){
		"a crash":   func() { w.exitAll("db", protocol.Failed) },
		"a restart": func() { w.keepServing("db", 2); w.act(scheduler.Restart, "db") },
		"a stop":    func() { w.act(scheduler.Stop, "db"); w.act(scheduler.Start, "db") },
		"scaling": func() {
			w.scale("db", 1)
			w.want("kept", w.places("db"), map[int32]string{0: places[0]})
			w.scale("db", 3)
		},
		"a deletion": func() { w.act(scheduler.Delete, "db"); w.put(db + ", instances: 3") },
	} {
		do()
		w.failover()
		w.pass(time.Minute)
		w.always = nil
		w.want("after "+what, []any{w.places("db"), w.volumes()}, []any{places, volumes})
	}
	w.wantRefused(destroy(volumes[2]), "is in use")
	w.scale("db", 2)
	w.do(destroy(volumes[2]))
	w.want("after the destroy", []any{w.volumes(), w.reservedCPUs(), w.phases()}, []any{volumes[:2], 2 * resource.Unit, "[current current destroyed]"})
}

func TestAReservationFollowsTheSpecAndTheOldTaskStaysWhereThereIsNoRoom(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(db)
	for _, cpus := range []resource.Milli{3, 2} {
		w.put(db + ", resources: {mem: 100, cpus: " + (cpus * resource.Unit).String() + "}")
		w.pass(time.Minute)
		w.want("reserved", []any{w.reservedCPUs(), w.state.Job("db").Deploy.State}, []any{cpus * resource.Unit, state.Deployed})
	}
	w.put("name: web, instances: 2")
	w.keepServing("db", 1)
	larger := db + ", resources: {mem: 100, cpus: 3}"
	w.want("the preview", w.ask(scheduler.Query{Put: w.spec(larger)}).Put.Unfit[0].Reason, placement.VolumePinned)
	w.put(larger)
	w.wantWaiting("db", placement.VolumePinned, "lacks cpus: 1 cpu needed beyond its reservation, 0 cpus free")
}

func TestOtherWorkCannotTakeTheRoomOfAStoppedInstance(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(db)
	w.act(scheduler.Stop, "db")
	w.want("the preview fits", len(w.ask(scheduler.Query{Put: w.spec("name: web, instances: 4")}).Put.Unfit), 1)
	w.put("name: web, instances: 4")
	w.act(scheduler.Start, "db")
	w.want("running", []int{w.alive("db"), w.alive("web")}, []int{1, 3})
}

func TestASpecThatWouldPartAJobFromItsDataIsRefused(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(db)
	for _, volumes := range []string{"[]", "[{name: data, size: 20}]", "[{name: other, size: 10}]", "[{name: data, size: 10, disk: path}]"} {
		w.wantRefused(scheduler.Command{Put: &scheduler.PutJob{Spec: w.spec("name: db, volumes: " + volumes)}}, "cannot change")
	}
	w.put("name: db, volumes: [{name: data, size: 10, container: elsewhere}]")
	w.act(scheduler.Delete, "db")
	w.wantRefused(scheduler.Command{Put: &scheduler.PutJob{Spec: w.spec("name: db")}}, "has left data")
	w.do(destroy(w.volumes()...))
	w.put("name: db")
}

func TestVolumesGoOnTheirKindOfDisk(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.agent("a2").Disks = resource.Disks{{Kind: resource.MountDisk, Root: "/m", Size: 50 * resource.Unit}, {Kind: resource.PathDisk, Root: "/p", Size: 50 * resource.Unit}}
	w.pass(time.Minute)
	w.put("name: db, instances: 2, volumes: [{name: data, size: 10, disk: mount}, {name: log, size: 20, disk: path}]")
	w.want("places", w.places("db"), map[int32]string{0: "h2"})
	w.want("volumes", w.agent("a2").reserved[0].Volumes, "[{data {mount /m 50}} {log {path /p 20}}]")
	w.wantWaiting("db", placement.InsufficientDisk, "a free mount disk of 10MiB for the volume data")
	w.act(scheduler.Delete, "db")
	w.wantRefused(destroy(w.volumes()[0]), "destroyed together")
}

func TestAFailedOperationLeavesNothingReservedAndOneVolume(t *testing.T) {
	for _, failure := range []string{"reserve", "create", "lost"} {
		t.Run(failure, func(t *testing.T) {
			w := newWorld(t, "r1", "r2")
			if w.refuse = failure; failure == "lost" {
				w.dropOnce(protocol.Launch{})
			}
			w.put(db)
			w.failover()
			w.pass(20 * time.Second)
			w.refuse = ""
			w.pass(5 * time.Minute)
			w.want("in the end", []any{w.alive("db"), len(w.volumes()), w.reservedCPUs(), w.phases()}, []any{1, 1, resource.Unit, "[current]"})
		})
	}
}

func TestADestroyIsRepeatedUntilItHoldsAndNotWhilePaused(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(db)
	w.act(scheduler.Stop, "db")
	before := slices.Clone(w.agent("a1").reserved)
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{On: true}})
	w.do(destroy(w.volumes()...))
	w.want("while paused", len(w.volumes()), 1)
	w.refuse = "release"
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.want("while Mesos refuses", w.phases(), "[destroying]")
	w.refuse = ""
	w.failover()
	w.pass(time.Minute)
	w.want("destroyed", []any{w.volumes(), w.phases()}, "[[] [destroyed]]")
	w.agent("a1").reserved = before // the agent had never stored it
	w.pass(time.Minute)
	w.want("destroyed again", w.volumes(), "[]")
}

func TestAnInstanceWaitsForItsLostHostWhateverIDItReturnsWith(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(db + ", instances: 2")
	places, volumes := w.places("db"), w.volumes()
	w.cut("a1")
	w.pass(time.Hour)
	w.wantWaiting("db", placement.VolumePinned, "has its volumes on h1, which is lost")
	delete(w.processes, w.processesOf("db", func(p *process) bool { return p.on.lost })[0].task.ID.String())
	w.join("a3", "h1", "r1")
	w.agent("a3").reserved, w.agent("a1").reserved = w.agent("a1").reserved, nil
	w.pass(time.Minute)
	w.want("afterwards", []any{w.places("db"), w.volumes(), w.counts("db").Live()}, []any{places, volumes, 2})
}

func TestAVolumeThatHasVanishedIsNotReplacedUntilItIsDestroyed(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(db)
	volumes := w.volumes()
	w.act(scheduler.Stop, "db")
	w.agent("a1").reserved, w.agent("a2").reserved = nil, nil
	w.act(scheduler.Start, "db")
	w.pass(time.Hour)
	w.wantWaiting("db", placement.VolumePinned, "no longer has them")
	w.do(destroy(volumes...))
	w.want("running", []int{w.alive("db"), len(w.volumes())}, []int{1, 1})
}

func TestADrainHoldsForVolumesUnlessItMayStopOrAbandonThem(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put(db + ", instances: 3")
	places, volumes := w.places("db"), w.volumes()
	w.keepServing("db", 2)
	preview := func(policy state.VolumePolicy) scheduler.Move {
		return w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}, Volumes: policy}).Drain[0]
	}
	w.want("the previews", []any{preview("").Why.Reason, preview(state.StopInPlace).Stops, preview(state.AbandonVolumes).Abandons}, "[VOLUME_PINNED true true]")
	w.drainVolumes("", rack("r1"))
	w.want("blocked", w.ask(scheduler.Query{Blocked: []state.Target{rack("r1")}}).Blocked[0][0].Reason, placement.VolumePinned)

	w.drainVolumes(state.StopInPlace, rack("r1"))
	w.want("stopped", []any{w.hostState("h1"), w.alive("db"), w.state.Intent(rack("r1")).Stopped}, []any{state.Decommissioned, 2, 1})
	w.drainVolumes(state.StopInPlace, rack("r2"))
	w.want("the second drain", w.hostState("h2"), state.Decommissioning)
	w.do(machines(scheduler.Activate, rack("r1"), rack("r2")))
	w.failover()
	w.pass(time.Minute)
	w.want("back in place", []any{w.places("db"), w.volumes()}, []any{places, volumes})

	w.drainVolumes(state.AbandonVolumes, rack("r1"))
	w.want("abandoned", []any{w.hostState("h1"), w.alive("db"), len(w.volumes()), w.reservedCPUs(), w.phases()},
		[]any{state.Decommissioned, 3, 4, 3 * resource.Unit, "[abandoned current current current]"})
}

func TestADrainStopsNoInstanceUnlessTheBudgetAllowsThemAll(t *testing.T) {
	w := newWorld(t, "r1", "r1")
	w.put(db + ", instances: 2")
	w.drainVolumes(state.StopInPlace, rack("r1"))
	w.want("running", w.alive("db"), 2)
	w.wantWaiting("db", placement.VolumePinned, "set budget.max_unavailable to 2")
	w.put(db + ", budget: {max_unavailable: 2}")
	w.want("with that budget", w.alive("db"), 0)
}

func TestADeployIsNotRolledBackWhileAnInstanceWaitsForItsHost(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(db + ", instances: 2")
	w.do(machines(scheduler.Freeze, host("h1")))
	w.put(db + ", env: {A: b}")
	w.pass(time.Hour)
	w.want("while it is frozen", []any{w.state.Job("db").Deploy.State, w.alive("db")}, []any{state.Deploying, 2})
	w.do(machines(scheduler.Activate, host("h1")))
	w.pass(time.Minute)
	w.want("afterwards", w.state.Job("db").Deploy.State, state.Deployed)
}

func TestARestoredStoreFindsTheVolumesThatWereMadeSinceItsBackup(t *testing.T) {
	w := newWorld(t, "r1", "r2", "r3")
	w.put(db)
	backup := maps.Clone(w.stored)
	w.scale("db", 3)
	places, volumes := w.places("db"), w.volumes()
	w.scale("db", 2)
	w.stored = backup
	w.lead(scheduler.Term{Restored: true})
	w.pass(time.Minute)
	w.scale("db", 3)
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.pass(time.Minute)
	w.want("afterwards", []any{w.places("db"), w.volumes()}, []any{places, volumes})
}

func TestAnInstanceNamesTheStrayThatHoldsItsVolume(t *testing.T) {
	w := newWorld(t, "r1")
	backup := maps.Clone(w.stored)
	w.put(db)
	stray, volumes := w.tasks("db")[0].ID.String(), w.volumes()
	w.stored = backup
	w.lead(scheduler.Term{Restored: true})
	w.do(scheduler.Command{Brake: &scheduler.SetBrake{}})
	w.put(db)
	w.wantWaiting("db", placement.VolumePinned, "berth task kill "+stray)
	w.do(scheduler.Command{Kill: &scheduler.KillTask{ID: stray}})
	w.pass(time.Minute)
	w.want("afterwards", []any{w.counts("db").Running, w.volumes()}, []any{1, volumes})
}

func TestADamagedRecordOfAVolumeIsMendedFromMesos(t *testing.T) {
	w := newWorld(t, "r1", "r2")
	w.put(db)
	volumes := w.volumes()
	w.exitAll("db", protocol.Failed)
	w.pass(0)
	w.stored["reservation/"+strings.TrimSuffix(volumes[0], ".data")] = []byte("{")
	w.outage(time.Minute)
	w.pass(time.Minute)
	w.want("afterwards", []any{w.alive("db"), w.volumes()}, []any{1, volumes})
}

func TestADrainAbandonsOnlyTheVolumesOfInstancesThatItShows(t *testing.T) {
	w := newWorld(t, "r1", "r1", "r2")
	w.do(machines(scheduler.Freeze, rack("r2")))
	w.put("name: db, instances: 2, volumes: [{name: data, size: 10}], placement: {agents: separate}")
	w.do(machines(scheduler.Activate, rack("r2")))
	places, volumes := w.places("db"), w.volumes()
	w.scale("db", 1)
	w.drainVolumes(state.StopInPlace, host(places[0]))
	note := w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}, Volumes: state.AbandonVolumes}).DrainNote
	w.want(note, strings.Contains(note, "the volumes of 2 instances, such as db #"), true)
	w.drainVolumes(state.AbandonVolumes, rack("r1"))
	w.do(machines(scheduler.Activate, host(places[0])))
	w.scale("db", 2)
	w.pass(time.Minute)
	w.want("nothing starts empty", []any{w.alive("db"), w.volumes()}, []any{0, volumes})
	note = w.ask(scheduler.Query{Drain: []state.Target{rack("r1")}, Volumes: state.AbandonVolumes}).DrainNote
	w.want(note, strings.Contains(note, "2 instances that are down start on empty volumes at once"), true)
	w.drainVolumes(state.AbandonVolumes, rack("r1"))
	w.want("asked again", []int{w.alive("db"), len(w.volumes())}, []int{1, 3})
}

func TestAReservationStaysLargeEnoughForARollbackUntilTheDeployIsDone(t *testing.T) {
	w := newWorld(t, "r1")
	w.put(db + ", resources: {cpus: 3, mem: 100}")
	w.put("name: web, resources: {cpus: 2, mem: 100}")
	w.put(db + ", command: crash")
	w.pass(time.Minute)
	w.want("after a failure", []any{w.state.Job("db").Deploy.State, w.alive("db"), w.alive("web")}, "[rolled_back 1 0]")
	w.put(db + ", deploy: {canary: 1}")
	w.pass(time.Minute)
	w.want("beside a canary", w.alive("web"), 0)
	w.act(scheduler.Promote, "db")
	w.pass(time.Minute)
	w.want("afterwards", []any{w.reservedCPUs(), w.alive("web")}, []any{resource.Unit, 1})
}
