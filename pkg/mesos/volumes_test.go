package mesos_test

import (
	"os"
	"reflect"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/drivertest"
	"github.com/berth-scheduler/berth/pkg/local"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

var agentWithDisk = drivertest.Agent{Resources: "cpus:4;mem:4096;disk:1000", PathDisk: 500}

func startReserving(t *testing.T, config mesos.Config) *drivertest.Framework {
	config.Roles = []string{"web"}
	return drivertest.Start(t, config)
}

// whole waits until one offer holds all of the agent, which has ended its last task's executor by then.
func whole(f *drivertest.Framework) protocol.Offer {
	return f.Offer(func(o protocol.Offer) bool {
		all := o.Pool.Amounts(false)
		for _, r := range o.Reserved {
			amounts, _ := r.Footprint()
			all = all.Plus(amounts)
		}
		return all == resource.Amounts{CPUs: 4000, Mem: 4096_000, Disk: 1000_000}
	})
}

// runReserved runs a task to its end, and returns its reservation and its output.
func runReserved(t *testing.T, f *drivertest.Framework, file string) (state.Reserved, string) {
	t.Helper()
	launch := drivertest.PlaceReserved(t, whole(f), file)
	f.Call(launch)
	a := launch.Tasks[0]
	for _, sidecar := range a.Stage.Sidecars {
		f.AwaitMember(a.Task, sidecar.Name, protocol.Finished)
	}
	f.Await(a.Task, protocol.Finished)
	return a.Reserving.Reserved, f.Read(f.Stdout(launch, 0))
}

func TestAVolumeKeepsItsDataWhileItsTasksChangeAndGoesOnlyWithARelease(t *testing.T) {
	drivertest.OnBoth(t, agentWithDisk, func(t *testing.T, config mesos.Config) {
		f := startReserving(t, config)
		empty := whole(f)
		f.Call(protocol.Decline{Offers: []string{empty.ID}})
		job := func(data, fields string) string {
			return "{name: db, volumes: [{name: wal, size: 200, disk: path}, {name: data, size: 100, container: " + data + "}], " + fields + "}"
		}
		var reserved state.Reserved
		for _, step := range []struct{ file, output string }{
			{job("data", "resources: {cpus: 1, mem: 64, disk: 10}, ports: 1, command: 'echo a >data/f; echo log >wal/f; cat data/f'"), "a\n"},
			{job(`"it's/db"`, `resources: {cpus: 0.5, mem: 128}, command: "echo b >>\"it's/db/f\"; cat */db/f wal/f"`), "a\nb\nlog\n"},
			{job("var/db", "resources: {cpus: 2, mem: 32}, args: [cat, var/db/f]"), "a\nb\n"},
			{job("var/db", "resources: {cpus: 1, mem: 32}, command: 'until [ -e wal/c ]; do sleep 0.05; done; cat var/db/f', "+
				"sidecars: [{name: writer, resources: {cpus: 0.1, mem: 32}, volumes: [{name: data}], command: 'echo c >>data/f; touch wal/c'}]"), "a\nb\nc\n"},
		} {
			var output string
			reserved, output = runReserved(t, f, step.file)
			contains(t, output, step.output)
			agent := f.Survey().Agents[0]
			same(t, []state.Reserved{reserved}, agent.Reserved)
			same(t, empty.Pool.Amounts(false), agent.Total)
			same(t, empty.Disks, agent.Disks)
		}

		offer := whole(f)
		same(t, []state.Reserved{reserved}, offer.Reserved)
		same(t, empty.Disks.Minus(reserved.Volumes[1].DiskSpace), offer.Disks)
		f.Call(protocol.Release{Offer: offer.ID, Agent: offer.Agent, Reserved: offer.Reserved})
		offer = whole(f)
		same(t, 0, len(offer.Reserved)+len(f.Survey().Agents[0].Reserved))
		same(t, empty.Disks, offer.Disks)
	})
}

func TestASurveyCountsAReservedTaskAndAnotherFrameworkCanUseNoneOfIt(t *testing.T) {
	drivertest.OnBoth(t, agentWithDisk, func(t *testing.T, config mesos.Config) {
		f := startReserving(t, config)
		launch := drivertest.PlaceReserved(t, whole(f), "{name: db, command: sleep 600, resources: {cpus: 1, mem: 64}, volumes: [{name: data, size: 100}]}")
		f.Call(launch, protocol.Suppress{})
		task := launch.Tasks[0].Task
		f.Await(task, protocol.Running)
		agent := f.Survey().Agents[0]
		same(t, task.Need, agent.Own[0].Need)
		same(t, task.Reservation, agent.Own[0].Reservation)
		same(t, task.Need, agent.Allocated)
		f.Call(protocol.Kill{TaskRef: ref(task)})
		f.Await(task, protocol.Killed)
		f.Close()

		config.Name = "other"
		other, rest := startReserving(t, config), resource.Amounts{CPUs: 3000, Mem: 4032_000, Disk: 900_000}
		offer := other.Offer(func(o protocol.Offer) bool { return o.Pool.Amounts(false).Covers(rest) })
		agent = other.Survey().Agents[0]
		same(t, [2]resource.Amounts{rest, rest}, [2]resource.Amounts{offer.Pool.Amounts(false), agent.Total})
		same(t, 0, len(offer.Reserved)+len(agent.Reserved))
	})
}

func TestAFailedCreateLeavesTheReservationAndItsTaskIsInvalid(t *testing.T) {
	agent := agentWithDisk
	agent.Withheld = "create_volumes"
	drivertest.OnBoth(t, agent, func(t *testing.T, config mesos.Config) {
		f := startReserving(t, config)
		launch := drivertest.PlaceReserved(t, whole(f), "{name: db, command: 'true', resources: {cpus: 1, mem: 64}, volumes: [{name: a, size: 100}, {name: b, size: 200, disk: path}]}")
		f.Call(launch)
		contains(t, f.Await(launch.Tasks[0].Task, protocol.Invalid).Message, "Total resources")
		left := launch.Tasks[0].Reserving.Reserved
		left.Amounts.Disk, left.Volumes = 100_000, []state.Volume{{DiskSpace: left.Volumes[1].DiskSpace}}
		offer := whole(f)
		same(t, []state.Reserved{left}, offer.Reserved)
		f.Call(protocol.Release{Offer: offer.ID, Agent: offer.Agent, Reserved: offer.Reserved})
		same(t, 0, len(whole(f).Reserved))
	})
}

func TestWithoutViewRolesASurveyShowsNoReservationAndTheCheckSaysSo(t *testing.T) {
	agent := agentWithDisk
	agent.Withheld = "view_roles"
	drivertest.OnBoth(t, agent, func(t *testing.T, config mesos.Config) {
		f := startReserving(t, config)
		runReserved(t, f, "{name: db, command: 'true', resources: {cpus: 1, mem: 64}, volumes: [{name: data, size: 100}]}")
		same(t, 0, len(f.Survey().Agents[0].Reserved))
		report, err := f.Client.Check(t.Context())
		if err != nil || len(report.Warnings) != 1 {
			t.Fatalf("the report is %+v, and the error %v", report, err)
		}
		contains(t, report.Warnings[0], "view_roles", "web")
	})
}

func TestATaskThatCannotBePutTogetherReservesNothing(t *testing.T) {
	cluster, config := drivertest.Local(t, local.Config{Agents: 1, Simulate: true})
	f := startReserving(t, config)
	launch := drivertest.PlaceReserved(t, f.Offer(), `{name: db, command: x, resources: {cpus: 1, mem: 64}, volumes: [{name: data, size: 100}],
  sidecars: [{name: backup, command: x, resources: {cpus: 1, mem: 64}, secrets: {KEY: absent}}]}`)
	f.Call(launch)
	contains(t, f.Await(launch.Tasks[0].Task, protocol.Invalid).Message, "sidecar backup", `"absent"`)
	f.Offer()
	same(t, 0, len(cluster.Reservations())+cluster.Counts().Launches)
}

func TestLocalVolumesOutliveTheirAgentAndTheClusterUntilTheyAreDestroyed(t *testing.T) {
	settings := local.Config{Dir: t.TempDir(), Hosts: []local.Agent{{Host: "agent-1", Resources: agentWithDisk.Resources, MountDisk: 300}}}
	const job = "{name: db, resources: {cpus: 1, mem: 64}, volumes: [{name: a, size: 10}, {name: b, size: 10, disk: mount}], command: 'printf a >>a/f; printf b >>b/f; cat a/f b/f'}"
	cluster, config := drivertest.Local(t, settings)
	reserved, _ := runReserved(t, startReserving(t, config), job)
	same(t, resource.Milli(300_000), reserved.Volumes[1].Size)
	if err := cluster.Close(); err != nil {
		t.Fatal(err)
	}
	cluster, config = drivertest.Local(t, settings)
	if _, err := cluster.ReplaceAgent("agent-1"); err != nil {
		t.Fatal(err)
	}
	f := startReserving(t, config)
	if again, output := runReserved(t, f, job); !reflect.DeepEqual(again, reserved) || output != "aabb" {
		t.Errorf("the second task had %+v, and printed %q", again, output)
	}
	held, offer := cluster.Reservations(), whole(f)
	f.Call(protocol.Release{Offer: offer.ID, Agent: offer.Agent, Reserved: offer.Reserved})
	same(t, 0, len(whole(f).Reserved))
	for _, r := range held {
		if files, _ := os.ReadDir(r.Dir); len(files) > 0 {
			t.Errorf("%s still holds %v", r.Dir, files)
		}
	}
}
