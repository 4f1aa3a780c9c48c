package api

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

const db = `{instances: 2, command: serve, resources: {cpus: 1, mem: 64}, volumes: [{name: data, size: 1GiB}],
  placement: {agents: separate}, deploy: {min_healthy: 0s}}`

func (f *fixture) volumes(query v1.VolumeQuery) []v1.Volume {
	f.t.Helper()
	return must(client.All(f.ctx, f.Volumes, query))(f.t)
}

func (f *fixture) volumeStates(job string) []v1.VolumeState {
	f.t.Helper()
	return each(f.volumes(v1.VolumeQuery{Job: job}), func(v v1.Volume) v1.VolumeState { return v.State })
}

func destroying(id string) string { return fmt.Sprintf(`{"volumes": [%q]}`, id) }

func TestAVolumeIsKeptUntilItIsDestroyed(t *testing.T) {
	f := start(t)
	f.put("db", db)
	second := f.volumes(v1.VolumeQuery{Job: "db"})[1]
	task := f.tasks(v1.TaskQuery{Job: "db"})[1]
	same(t, []any{second.Job, second.Instance, second.Name, second.Host, second.Size, second.State, second.Task, task.Volumes},
		[]any{"db", 1, "data", task.Host, 1024.0, v1.VolumeInUse, task.ID, []string{second.ID}})
	f.send("deploy", "POST /v1/volumes/destroy", destroying(second.ID)).is(409, "is in use")

	const kept = "the data of 1 volume is kept"
	f.send("deploy", "POST /v1/jobs/db/scale?dry_run=true", `{"instances": 1}`).is(200, kept)
	f.send("deploy", "POST /v1/jobs/db/scale", `{"instances": 1}`).is(200, kept)
	f.pass(2 * time.Second)
	f.send("read", "GET /v1/volumes?state=idle", "").is(200, second.ID, "its job is scaled down")
	agent := must(f.Agent(f.ctx, second.Host))(t)
	same(t, []any{agent.Tasks, agent.Used}, []any{0, v1.Resources{CPUs: 1, Mem: 64, Disk: 1024}})
	same(t, must(f.Client.Status(f.ctx))(t).Used, v1.Resources{CPUs: 2, Mem: 128, Disk: 2048})
	f.send("deploy", "POST /v1/jobs/db/restart", "").is(200).lacks("is kept")
	f.send("deploy", "POST /v1/jobs/db/stop", "").is(200, "the data of 2 volumes is kept")
	f.send("deploy", "DELETE /v1/jobs/db", "").is(200, "the data of 2 volumes is kept")
	f.pass(2 * time.Second)
	same(t, f.volumeStates("db"), []v1.VolumeState{v1.VolumeIdle, v1.VolumeIdle})

	f.with(func() { f.refusesRelease = true })
	for range 2 {
		f.send("deploy", "POST /v1/volumes/destroy", destroying(second.ID), v1.IdempotencyHeader, "k").is(200, `"changed":true`, `"state":"destroying"`)
	}
	f.send("deploy", "POST /v1/volumes/destroy", destroying(second.ID)).is(200, `"changed":false`)
	f.pass(4 * time.Minute)
	f.needsAfter(0)
	f.pass(2 * time.Minute)
	f.needsAfter(0, "destroy_stalled db")
	f.with(func() { f.refusesRelease = false })
	f.passWithOffers(time.Minute)
	f.send("read", "GET /v1/volumes/"+second.ID, "").is(200, `"state":"destroyed"`)
	same(t, []any{f.volumeStates("db"), must(f.Agent(f.ctx, second.Host))(t).Used}, []any{[]v1.VolumeState{v1.VolumeIdle}, v1.Resources{}})
	f.needsAfter(0)
}

func TestVolumesArePagedSearchedAndConfinedToAPrefix(t *testing.T) {
	f := start(t)
	for _, name := range []string{"db10", "db2", "team-db"} {
		f.put(name, `{instances: 2, command: x, resources: {cpus: 0.1, mem: 32}, volumes: [{name: wal, size: 64}, {name: data, size: 64}]}`)
	}
	names := func(q v1.VolumeQuery) string {
		return fmt.Sprint(each(f.volumes(q), func(v v1.Volume) string { return fmt.Sprintf("%s/%d/%s", v.Job, v.Instance, v.Name) }))
	}
	same(t, names(v1.VolumeQuery{Page: v1.Page{Limit: 1}, Search: "WAL"}), "[db2/0/wal db2/1/wal db10/0/wal db10/1/wal team-db/0/wal team-db/1/wal]")
	same(t, names(v1.VolumeQuery{Page: v1.Page{Limit: 3}, Job: "db2"}), "[db2/0/data db2/0/wal db2/1/data db2/1/wal]")
	same(t, len(f.volumes(v1.VolumeQuery{Rack: "r1"}))+len(f.volumes(v1.VolumeQuery{Host: "agent-3"}))+len(f.volumes(v1.VolumeQuery{Host: "agent-4"})), 12)
	f.send("read", "GET /v1/volumes?after=x", "").is(400, "is not a cursor")
	f.send("read", "GET /v1/volumes?job=none", "").is(200, `"items":[]`)
	f.send("team", "GET /v1/volumes", "").is(200, "team-db").lacks(`"db`)
	f.send("team", "GET /v1/volumes?job=db2", "").is(403)

	f.send("admin", "DELETE /v1/jobs/db2", "").is(200)
	f.send("admin", "DELETE /v1/jobs/team-db", "").is(200)
	f.pass(2 * time.Second)
	own, other := f.volumes(v1.VolumeQuery{Job: "team-db"})[0], f.volumes(v1.VolumeQuery{Job: "db2"})[0]
	f.send("team", "POST /v1/volumes/destroy", destroying(own.ID)).is(409, own.Siblings[0])
	_, err := f.as("team").DestroyVolumes(f.ctx, v1.DestroyRequest{Volumes: []string{own.ID, own.Siblings[0], other.ID, other.Siblings[0]}})
	same(t, client.HasStatus(err, 403), true)
	same(t, len(f.volumes(v1.VolumeQuery{State: v1.VolumeIdle})), 8)
}

func TestADrainSaysWhatItDoesWithVolumes(t *testing.T) {
	f := start(t)
	f.put("db", db)
	f.put("shipper", shipper)
	host := f.volumes(v1.VolumeQuery{})[0].Host
	decommission := func(options v1.MachineOptions) v1.AgentResult {
		return must(f.AgentAction(f.ctx, host, v1.Decommission, options))(t)
	}
	for policy, want := range map[v1.VolumePolicy]v1.DrainPreview{
		"":                {Stopping: 1, Unfit: 1, Pinned: 1},
		v1.StopInPlace:    {Fits: true, Stopping: 2},
		v1.AbandonVolumes: {Fits: true, Stopping: 1, Moving: 1, Abandoning: 1},
	} {
		got := *decommission(v1.MachineOptions{DryRun: true, Volumes: policy}).Preview
		got.Moves = nil
		same(t, got, want)
	}
	f.send("operate", "POST /v1/racks/r1/freeze", `{"volumes": "stop"}`).is(400, "are for decommission")
	f.send("operate", "POST /v1/racks/r1/decommission", `{"volumes": "destroy"}`).is(400, "abandon")

	decommission(v1.MachineOptions{})
	f.pass(2 * time.Second)
	same(t, each(must(f.Agent(f.ctx, host))(t).Drain.Blocked, func(b v1.Blocker) string { return b.Job + " " + b.Reason }), []string{"db VOLUME_PINNED"})
	f.send("read", "GET /v1/status", "").is(200, `"kind":"drain_blocked"`, "--volumes stop --dry-run")

	decommission(v1.MachineOptions{Volumes: v1.StopInPlace})
	f.pass(10 * time.Second)
	agent := must(f.Agent(f.ctx, host))(t)
	same(t, []any{agent.Drain.Moved, agent.Drain.Stopped, agent.Drain.Empty, agent.Intent.Volumes}, []any{0, 2, true, v1.StopInPlace})
	same(t, f.volumeStates("db"), []v1.VolumeState{v1.VolumeIdle, v1.VolumeInUse})

	decommission(v1.MachineOptions{Volumes: v1.AbandonVolumes})
	f.passWithOffers(10 * time.Second)
	same(t, []int{len(f.volumes(v1.VolumeQuery{State: v1.VolumeAbandoned, Host: host})), len(f.volumes(v1.VolumeQuery{State: v1.VolumeInUse}))}, []int{1, 2})
}

func TestAVolumeThatIsMissingOrOnALostHostNeedsAttention(t *testing.T) {
	f := start(t)
	f.put("db", db)
	volumes, tasks := f.volumes(v1.VolumeQuery{}), f.tasks(v1.TaskQuery{})
	f.with(func() { f.agent(tasks[0].Agent).Reserved = nil })
	f.end(tasks[0], protocol.Failed)
	f.lose(tasks[1].Agent)
	f.pass(2 * time.Minute)
	same(t, f.volumeStates("db"), []v1.VolumeState{v1.VolumeMissing, v1.VolumeHostLost})
	f.send("read", "GET /v1/status", "").is(200, `"kind":"volume_missing"`, `"kind":"volume_host_lost"`, "berth volume destroy "+volumes[0].ID, "berth volume destroy "+volumes[1].ID)
	f.send("read", "GET /metrics", "").is(200, `berth_volumes{state="missing"} 1`, `berth_volumes{state="in_use"} 0`)

	f.send("deploy", "POST /v1/volumes/destroy", destroying(volumes[1].ID)).is(200, "only if it returns")
	f.pass(6 * time.Minute)
	f.needsAfter(0, "volume_missing db", "agents_lost "+volumes[1].Rack, "waiting db")
	must(f.AgentAction(f.ctx, volumes[1].Host, v1.Gone, v1.MachineOptions{}))(t)
	f.pass(2 * time.Minute)
	f.send("read", "GET /v1/volumes/"+volumes[1].ID, "").is(200, `"state":"written_off"`)
}

func TestASizeThatIsLikelyMeantInGibibytesIsPointedOut(t *testing.T) {
	f := start(t)
	const tiny = `{command: x, resources: {cpus: 1, mem: 64}, volumes: [{name: data, size: 10}]}`
	f.send("deploy", "PUT /v1/jobs/a?dry_run=true", tiny).is(200, "write 10GiB")
	f.send("deploy", "PUT /v1/jobs/a", tiny).is(201, "write 10GiB")
	f.send("deploy", "PUT /v1/jobs/a", tiny).is(200).lacks("write 10GiB")
}
