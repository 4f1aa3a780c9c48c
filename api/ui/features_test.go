package ui_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler"
	"github.com/berth-scheduler/berth/pkg/state"
)

// features is what addFeatures puts into a fixture's world.
type features struct {
	inUse, idle state.ReservationID
	task        *state.Task // of db, with a sidecar that fails its check
}

// addFeatures adds db, which has volumes, a sidecar and a canary that waits, and a system job with a task on a frozen host.
func addFeatures(f *fixture) (added features) {
	w := &world{State: f.stored.Load().Snapshot(), t: f.t, now: state.At(time.Now())}
	const spec = `{name: db, command: %s, resources: {cpus: 1, mem: 4GiB}, ports: 1, deploy: {canary: 1, promote_after: 1h},
		volumes: [{name: data, size: 10GiB}, {name: wal, size: 1GiB}], placement: {rules: [{attribute: zone, spread: true}, {attribute: host, unlike: %q}]},
		sidecars: [{name: exporter, command: export, resources: {cpus: 0.1, mem: 64}, ports: 1, health: {tcp: true}}]}`
	db := *w.addJob(1, fmt.Sprintf(spec, "v1", hostile), fmt.Sprintf(spec, "v2", hostile))
	db.Deploy = &state.Deploy{State: state.Deploying, From: 1, To: 2, StartedAt: db.UpdatedAt, Canaries: 1, HeldAt: w.before(time.Minute)}
	w.put(&db)
	place := func(key state.JobKey, instance int32, version int32, host string) *state.Task {
		a := w.FindAgent(host + ".example.com")
		return &state.Task{
			ID: state.TaskID{Slot: state.Slot{StageKey: state.StageKey{Job: key}, Instance: instance}, Attempt: 1}, Version: version, State: state.Running,
			Agent: a.ID, Host: a.Host, Rack: a.Rack, CreatedAt: w.before(time.Hour), LaunchedAt: w.before(time.Hour), StartedAt: w.before(time.Hour),
		}
	}
	added.task = place(db.Key, 0, 2, "node-1")
	added.task.Reservation, added.task.Ports, added.task.Health = 7, []uint16{31000, 31001}, state.Unhealthy
	added.task.Group = &state.Group{Members: []state.Member{{State: state.Running}, {Name: "exporter", State: state.Running, Health: state.Unhealthy, Message: hostile}}}
	w.put(added.task)
	added.inUse, added.idle = added.task.ReservationID(), state.ReservationID{Job: "db", Instance: 1, UID: 8}
	root := func(name string, size resource.Milli) state.Volume {
		return state.Volume{Name: name, DiskSpace: resource.DiskSpace{Kind: resource.RootDisk, Size: size * 1024 * resource.Unit}}
	}
	for _, id := range []state.ReservationID{added.inUse, added.idle} {
		w.put(&state.Reservation{
			Reserved: state.Reserved{ID: id, Role: "berth", Label: db.CreatedAt, Amounts: resource.Amounts{CPUs: resource.Unit, Mem: 4096 * resource.Unit}, Volumes: []state.Volume{root("data", 10), root("wal", 1)}},
			Agent:    added.task.Agent, Host: added.task.Host, Rack: added.task.Rack, Phase: state.Current, Confirmed: true,
		})
	}
	shipper := w.addJob(1, "{name: shipper, kind: system, command: ship, resources: {cpus: 0.1, mem: 32}}")
	for i, host := range []string{"node-1", "node-3"} {
		task := place(shipper.Key, int32(i), 1, host)
		task.System, task.Released = true, host == "node-3"
		w.put(task)
	}
	f.stored.Store(w.State)
	return added
}

func (x features) pages() map[string]string {
	return map[string]string{
		"volumes": "/ui/volumes", "volume": "/ui/volumes/" + x.idle.Volume("data"), "destroy": "/ui/act/volumes/destroy?name=" + x.idle.Volume("data"),
		"canary": "/ui/jobs/db", "system": "/ui/jobs/shipper", "sidecars": "/ui/tasks/" + x.task.ID.String(), "agent-with-volumes": "/ui/agents/node-1",
		"drain-with-volumes": "/ui/act/agents/decommission?name=node-1", "abort": "/ui/act/jobs/abort?name=db",
	}
}

func onlyCommand(b browser, f *fixture) *scheduler.Command {
	b.t.Helper()
	commands := f.submitted()
	if len(commands) != 1 {
		b.t.Fatalf("submitted: %+v", commands)
	}
	return commands[0]
}

func idleVolumesAreDestroyedTogether(b browser, f *fixture) {
	x, address := addFeatures(f), serve(b.t, f)
	b.signIn(address+"/ui/volumes/"+x.inUse.Volume("data"), operator)
	b.assert("!document.querySelector('.heading .button')")
	b.follow("/ui/jobs/db")
	b.sees("#volumes", "its job is scaled down")
	b.follow("/ui/volumes/" + x.idle.Volume("wal"))
	b.keys(".heading .button", enter)
	b.sees("#doomed", "db #1 data")
	b.keys("[name=reason]", "unused"+enter)
	b.sees("#toast", "will be deleted")
	if got := onlyCommand(b, f).Destroy.Volumes; !slices.Equal(got, []string{x.idle.Volume("wal"), x.idle.Volume("data")}) {
		b.t.Errorf("destroyed: %q", got)
	}
}

func drainAsksAboutVolumes(b browser, f *fixture) {
	addFeatures(f)
	address := serve(b.t, f)
	b.signIn(address+"/ui/act/agents/decommission?name=node-5", operator)
	b.assert("!document.querySelector('[name=volumes]')")
	b.open(address + "/ui/act/racks/decommission?name=r1")
	b.keys("[name=volumes]", "sto")
	b.keys("[name=reason]", enter)
	b.sees("#toast", "has begun")
	if got := onlyCommand(b, f).Machine.Volumes; got != state.StopInPlace {
		b.t.Errorf("the policy is %q", got)
	}
	f.change(&state.Intent{Target: state.Target{Scope: state.RackScope, Name: "r1"}, Want: state.Decommission, Volumes: state.StopInPlace})
	b.sees("#volume-policy", "start again in place")
	b.follow("/ui/act/racks/volumes?name=r1")
	b.until("document.querySelector('[name=volumes]').value === 'stop'")
}

func canaryIsPromoted(b browser, f *fixture) {
	addFeatures(f)
	b.signIn(serve(b.t, f)+"/ui/jobs/db", operator)
	b.sees("#deploy", "is on 1 canary (of 1 instance), and waits to be promoted; if none fails, that happens in")
	b.sees("#deploy .row", "Abort")
	b.keys("#deploy .button", enter)
	b.sees("#preview", "would start")
	b.keys("[name=reason]", enter)
	b.sees("#toast", "will follow")
	if got := onlyCommand(b, f).Job.Verb; got != scheduler.Promote {
		b.t.Errorf("the verb is %q", got)
	}
}

func sidecarsAndSystemJobsShow(b browser, f *fixture) {
	x, address := addFeatures(f), serve(b.t, f)
	task := "/ui/tasks/" + x.task.ID.String()
	b.signIn(address+task, operator)
	b.sees("#members tbody tr:last-child", "unhealthy")
	b.sees("#log", "listening on port")
	b.follow(task + "?sidecar=exporter")
	b.sees("#log", "this is exporter")
	b.follow(task + "?sidecar=")
	b.sees("#log", "listening on port")

	b.open(address + "/ui/jobs/shipper")
	b.sees("#progress", "1 of 1 host healthy")
	b.sees("#out-of-service", "1 more task")
	b.assert("[...document.querySelectorAll('.heading .button')].map(e => e.dataset.key).join() === 'Restart,Stop,Delete' && !document.querySelector('a[href$=runs]')")

	run(b, chromedp.EmulateViewport(360, 740))
	defer run(b, chromedp.ResetViewport())
	for name, path := range x.pages() {
		b.open(address + path)
		b.assert(fmt.Sprintf("%q && document.documentElement.scrollWidth <= 360 && sections.scrollWidth <= sections.clientWidth && !document.getElementById('injected')", name))
	}
}
