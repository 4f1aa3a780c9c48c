package drivertest

import (
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// SampleOffer returns a large offer, for masters that keep no books.
func SampleOffer() protocol.Offer {
	const plenty = 1 << 20 * resource.Unit
	pool := resource.NewPool(resource.Amounts{CPUs: plenty, Mem: plenty, Disk: plenty}, resource.Amounts{}, resource.PortSet{{First: 31000, Last: 32000}})
	return protocol.Offer{
		Offer: placement.Offer{ID: "offer-1", Agent: "agent-id", Role: "*", Pool: pool},
		From:  state.Agent{ID: "agent-id", Host: "host-1", Rack: "r1"},
	}
}

// Place puts the first n instances of a job file's last stage on an offer, all in one executor if it names one.
func Place(t testing.TB, offer protocol.Offer, file string, n int) protocol.Launch {
	t.Helper()
	specs, err := job.Parse([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return PlaceSpec(t, offer, specs[0], n)
}

// PlaceSpec is Place for a normalized spec.
func PlaceSpec(t testing.TB, offer protocol.Offer, spec *job.Spec, n int) protocol.Launch {
	t.Helper()
	stages := spec.Stages()
	stage, pool := stages[len(stages)-1], resource.Merge(offer.Pool)
	launch := placement.Launch{Agent: &offer.From, Role: offer.Role, Offers: []string{offer.ID}}
	var executor *placement.Executor
	if stage.Executor != nil {
		executor = &placement.Executor{ID: uuid.NewString()}
		executor.Takes, executor.Ports = takeFrom(t, pool, stage.Executor.Resources.Amounts(), stage.Executor.Ports, stage.Revocable)
	}
	for i := range n {
		slot := state.Slot{StageKey: state.StageKey{Job: state.JobKey{Name: spec.Name}}, Instance: int32(i)}
		task := &state.Task{ID: state.TaskID{Slot: slot, Attempt: 1, Launch: uuid.New()}, Need: stage.Need, Agent: offer.Agent, Host: offer.From.Host}
		assignment := placement.Assignment{Task: task, Stage: stage, Executor: executor}
		assignment.Takes, assignment.Ports = takeFrom(t, pool, stage.Need, stage.Ports, stage.Revocable)
		if executor != nil {
			task.Executor = executor.ID
		}
		launch.Tasks = append(launch.Tasks, assignment)
	}
	return protocol.Launch{Launch: launch}
}

func takeFrom(t testing.TB, pool resource.Pool, need resource.Amounts, ports job.Ports, revocable bool) (resource.Pool, []uint16) {
	t.Helper()
	request := resource.Request{Amounts: need, Revocable: revocable}
	for _, port := range ports {
		request.Ports = append(request.Ports, port.Host)
	}
	if !pool.Fits(request) {
		t.Fatalf("%+v does not fit %+v", request, pool)
	}
	return pool.Take(request)
}

// Offer revives offers, and returns the first that meets the conditions. It hands the others back.
func (f *Framework) Offer(conditions ...func(protocol.Offer) bool) protocol.Offer {
	f.t.Helper()
	f.Call(protocol.Revive{})
	for {
		offers := Next[protocol.Offered](f).Offers
		wanted := slices.IndexFunc(offers, func(o protocol.Offer) bool { return all(conditions, o) })
		for i, offer := range offers {
			if i != wanted {
				f.Call(protocol.Decline{Offers: []string{offer.ID}})
			}
		}
		if wanted >= 0 {
			return offers[wanted]
		}
	}
}

// Run launches n instances of a job file on the next offer.
func (f *Framework) Run(file string, n int) protocol.Launch {
	f.t.Helper()
	launch := Place(f.t, f.Offer(), file, n)
	f.Call(launch)
	return launch
}

// Await acknowledges a task's updates until one is in the phase and meets the conditions. Any other end fails the test.
func (f *Framework) Await(task *state.Task, phase protocol.Phase, conditions ...func(*protocol.Update) bool) *protocol.Update {
	f.t.Helper()
	return f.AwaitMember(task, "", phase, conditions...)
}

// AwaitMember is Await for one of the task's sidecars.
func (f *Framework) AwaitMember(task *state.Task, sidecar string, phase protocol.Phase, conditions ...func(*protocol.Update) bool) *protocol.Update {
	f.t.Helper()
	for {
		update := f.update(task.ID.Member(sidecar))
		if update.Phase == phase && all(conditions, update) {
			return update
		}
		if update.Phase >= protocol.Finished {
			f.t.Fatalf("the task ended with %+v while phase %d was awaited", update, phase)
		}
	}
}

// Update acknowledges and returns a task's next update.
func (f *Framework) Update(task *state.Task) *protocol.Update {
	f.t.Helper()
	return f.update(task.ID.String())
}

func (f *Framework) update(id string) *protocol.Update {
	f.t.Helper()
	update := Next(f, func(u *protocol.Update) bool { return u.Task == id })
	if update.UUID != nil {
		f.Call(protocol.Acknowledge{TaskRef: protocol.TaskRef{Task: id, Agent: update.Agent}, UUID: update.UUID})
	}
	return update
}

// Stdout returns the request for the output of a launch's task.
func (f *Framework) Stdout(launch protocol.Launch, i int) mesos.LogRequest {
	a := launch.Tasks[i]
	return mesos.LogRequest{FrameworkID: f.ID, Task: a.Task, Agent: launch.Agent, CustomExecutor: a.Stage.HasCustomExecutor(), File: "stdout"}
}

// Read returns what ReadLog gives, and fails the test on an error.
func (f *Framework) Read(request mesos.LogRequest) string {
	f.t.Helper()
	chunk, err := f.Client.ReadLog(f.t.Context(), request)
	if err != nil {
		f.t.Fatal(err)
	}
	return string(chunk.Data)
}

func all[T any](conditions []func(T) bool, value T) bool {
	return !slices.ContainsFunc(conditions, func(holds func(T) bool) bool { return !holds(value) })
}
