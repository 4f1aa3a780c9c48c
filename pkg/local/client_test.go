package local

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/local/internal/ledger"
	"github.com/berth-scheduler/berth/pkg/local/internal/wire"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

const patience = time.Minute

// Short names for the states.
const (
	starting  = pb.TaskState_TASK_STARTING
	running   = pb.TaskState_TASK_RUNNING
	finished  = pb.TaskState_TASK_FINISHED
	failed    = pb.TaskState_TASK_FAILED
	wasKilled = pb.TaskState_TASK_KILLED
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, config Config) *Cluster {
	t.Helper()
	config.UpdateRetry = cmp.Or(config.UpdateRetry, time.Hour) // so that a slow machine brings no repeats
	c, err := Start(config)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func await(t testing.TB, c *Cluster, ready func(Counts) bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	check(t, c.Wait(ctx, ready))
}

func eventually(t testing.TB, what string, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ready(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never: ", what)
		}
	}
}

var testClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}

func protobufRequest(url string, call wire.Message) *http.Request {
	request := must(http.NewRequest(http.MethodPost, url, bytes.NewReader(must(call.MarshalVT()))))
	request.Header.Set("Content-Type", string(wire.Protobuf))
	request.Header.Set("Accept", string(wire.Protobuf))
	return request
}

func (c *Cluster) do(request *http.Request) *http.Response {
	request.SetBasicAuth(c.Credentials())
	return must(testClient.Do(request))
}

func statusAndBody(response *http.Response) (int, []byte) {
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

func (c *Cluster) ask(t testing.TB, kind pb.MasterCall_Type) *pb.MasterResponse {
	t.Helper()
	_, body := statusAndBody(c.do(protobufRequest(c.URL()+"/api/v1", &pb.MasterCall{Type: &kind})))
	response := &pb.MasterResponse{}
	check(t, response.UnmarshalVT(body))
	return response
}

// scheduler is the least framework that the tests need.
type scheduler struct {
	t        testing.TB
	cluster  *Cluster
	id       *pb.FrameworkID
	streamID string
	events   chan *pb.SchedulerEvent
	skipped  []*pb.SchedulerEvent
}

func subscribe(t testing.TB, c *Cluster, id *pb.FrameworkID) *scheduler {
	info := &pb.FrameworkInfo{User: new("nobody"), Name: new("test"), Id: id, Roles: []string{"web"}, Checkpoint: new(true), FailoverTimeout: new(3600.0)}
	for _, capability := range []pb.FrameworkInfo_Capability_Type{
		pb.FrameworkInfo_Capability_MULTI_ROLE, pb.FrameworkInfo_Capability_PARTITION_AWARE, pb.FrameworkInfo_Capability_RESERVATION_REFINEMENT,
	} {
		info.Capabilities = append(info.Capabilities, &pb.FrameworkInfo_Capability{Type: &capability})
	}
	response := c.do(protobufRequest(c.URL()+"/api/v1/scheduler", &pb.SchedulerCall{
		Type: pb.SchedulerCall_SUBSCRIBE.Enum(), FrameworkId: id, Subscribe: &pb.SchedulerCall_Subscribe{FrameworkInfo: info},
	}))
	s := &scheduler{t: t, cluster: c, streamID: response.Header.Get(streamIDHeader), events: readEvents(t, response)}
	s.id = s.next(ofType(pb.SchedulerEvent_SUBSCRIBED)).Subscribed.FrameworkId
	return s
}

// readEvents closes its channel at the end of the stream.
func readEvents(t testing.TB, response *http.Response) chan *pb.SchedulerEvent {
	events, ctx := make(chan *pb.SchedulerEvent, 1024), t.Context()
	t.Cleanup(func() { response.Body.Close() })
	go func() {
		defer close(events)
		for reader := recordio.NewReader(response.Body, 1<<30); ; {
			record, err := reader.Next()
			if err != nil {
				return
			}
			event := &pb.SchedulerEvent{}
			if response.Header.Get("Content-Type") == string(wire.JSON) {
				err = lenient.Unmarshal(record, event)
			} else {
				err = event.UnmarshalVT(record)
			}
			select {
			case events <- must(event, err):
			case <-ctx.Done():
				return
			}
		}
	}()
	return events
}

func ofType(kind pb.SchedulerEvent_Type) func(*pb.SchedulerEvent) bool {
	return func(event *pb.SchedulerEvent) bool { return event.GetType() == kind }
}

func taskOf(event *pb.SchedulerEvent) string { return event.Update.GetStatus().GetTaskId().GetValue() }

// next returns the oldest event that matches, and keeps those that it passes over.
func (s *scheduler) next(match func(*pb.SchedulerEvent) bool) *pb.SchedulerEvent {
	s.t.Helper()
	for deadline := time.After(patience); ; {
		if i := slices.IndexFunc(s.skipped, match); i >= 0 {
			event := s.skipped[i]
			s.skipped = slices.Delete(s.skipped, i, i+1)
			return event
		}
		select {
		case event, open := <-s.events:
			if !open {
				s.t.Fatalf("the stream ended; passed over: %v", s.skipped)
			}
			s.skipped = append(s.skipped, event)
		case <-deadline:
			s.t.Fatalf("the event never came; passed over: %v", s.skipped)
		}
	}
}

func (s *scheduler) call(kind pb.SchedulerCall_Type, call *pb.SchedulerCall) {
	s.t.Helper()
	call.Type, call.FrameworkId = &kind, s.id
	request := protobufRequest(s.cluster.URL()+"/api/v1/scheduler", call)
	request.Header.Set(streamIDHeader, s.streamID)
	if status, body := statusAndBody(s.cluster.do(request)); status != http.StatusAccepted {
		s.t.Errorf("%v: %d %s", kind, status, body)
	}
}

func (s *scheduler) acknowledge(status *pb.TaskStatus) {
	if status.Uuid != nil {
		s.call(pb.SchedulerCall_ACKNOWLEDGE, &pb.SchedulerCall{
			Acknowledge: &pb.SchedulerCall_Acknowledge{AgentId: status.AgentId, TaskId: status.TaskId, Uuid: status.Uuid},
		})
	}
}

func (s *scheduler) update(id string) *pb.TaskStatus {
	s.t.Helper()
	return s.next(func(event *pb.SchedulerEvent) bool { return taskOf(event) == id }).Update.Status
}

// expect acknowledges the task's next updates, which must have the given states, and returns the last.
func (s *scheduler) expect(id string, states ...pb.TaskState) (status *pb.TaskStatus) {
	s.t.Helper()
	for _, want := range states {
		if status = s.update(id); status.GetState() != want {
			s.t.Fatalf("got %v, want %v", status, want)
		}
		s.acknowledge(status)
	}
	return status
}

func (s *scheduler) offer() *pb.Offer {
	s.t.Helper()
	return s.next(ofType(pb.SchedulerEvent_OFFERS)).Offers.Offers[0]
}

func (s *scheduler) accept(offer *pb.Offer, operations ...*pb.Operation) {
	for _, op := range operations {
		for _, info := range append(op.Launch.GetTaskInfos(), op.LaunchGroup.GetTaskGroup().GetTasks()...) {
			info.AgentId = offer.AgentId
		}
	}
	s.call(pb.SchedulerCall_ACCEPT, &pb.SchedulerCall{Accept: &pb.SchedulerCall_Accept{
		OfferIds: []*pb.OfferID{offer.Id}, Operations: operations, Filters: &pb.Filters{RefuseSeconds: new(0.0)},
	}})
}

func launchOf(tasks ...*pb.TaskInfo) *pb.Operation {
	return &pb.Operation{Type: pb.Operation_LAUNCH.Enum(), Launch: &pb.Operation_Launch{TaskInfos: tasks}}
}

// groupOf uses a default executor that is too large to fit twice on an agent.
func (s *scheduler) groupOf(executorID string, tasks ...*pb.TaskInfo) *pb.Operation {
	return &pb.Operation{Type: pb.Operation_LAUNCH_GROUP.Enum(), LaunchGroup: &pb.Operation_LaunchGroup{
		TaskGroup: &pb.TaskGroupInfo{Tasks: tasks},
		Executor: &pb.ExecutorInfo{
			Type: pb.ExecutorInfo_DEFAULT.Enum(), ExecutorId: &pb.ExecutorID{Value: &executorID}, FrameworkId: s.id,
			Resources: must(ledger.ParseResources("cpus:8;mem:32;disk:10")),
		},
	}}
}

// launch starts the tasks on the next offer, which it returns.
func (s *scheduler) launch(tasks ...*pb.TaskInfo) *pb.Offer {
	s.t.Helper()
	offer := s.offer()
	s.accept(offer, launchOf(tasks...))
	return offer
}

func (s *scheduler) kill(id string) {
	s.call(pb.SchedulerCall_KILL, &pb.SchedulerCall{Kill: &pb.SchedulerCall_Kill{TaskId: &pb.TaskID{Value: &id}}})
}

func (s *scheduler) reconcile(id string, agent *pb.AgentID) {
	s.call(pb.SchedulerCall_RECONCILE, &pb.SchedulerCall{Reconcile: &pb.SchedulerCall_Reconcile{
		Tasks: []*pb.SchedulerCall_Reconcile_Task{{TaskId: &pb.TaskID{Value: &id}, AgentId: agent}},
	}})
}

var small = must(ledger.ParseResources("cpus:0.1;mem:32"))

func shellTask(id, command string) *pb.TaskInfo {
	return &pb.TaskInfo{Name: &id, TaskId: &pb.TaskID{Value: &id}, Resources: small, Command: &pb.CommandInfo{Value: &command}}
}
