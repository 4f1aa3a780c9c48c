package mesos

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/resource"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

// recorded decodes the bodies of a transcript that go in one direction and whose type starts with kind.
func recorded[M any, P interface {
	*M
	proto.Message
}](t *testing.T, file, direction, kind string) (messages []P) {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for text := range bytes.Lines(data) {
		var line struct {
			Dir  string
			Body json.RawMessage
		}
		if err := json.Unmarshal(text, &line); err != nil {
			t.Fatal(err)
		}
		if line.Dir != direction || !bytes.HasPrefix(line.Body, []byte(`{"type":"`+kind)) {
			continue
		}
		message := P(new(M))
		if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(line.Body, message); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		messages = append(messages, message)
	}
	return messages
}

func translated(t *testing.T, event *pb.SchedulerEvent) (events []protocol.Event) {
	t.Helper()
	tr := translator{config: new(Config{}.withDefaults()), scheme: "http", emit: func(e protocol.Event) { events = append(events, e) }}
	tr.emitUpdate = func(u *protocol.Update, _ *pb.TaskStatus) { tr.emit(u) }
	if err := tr.translate(proto.CloneOf(event)); err != nil {
		t.Fatal(err)
	}
	return events
}

func TestAnOfferedPartIsClaimedJustAsItWasOfferedInEveryFormat(t *testing.T) {
	formats := map[bool]int{}
	for _, event := range recorded[pb.SchedulerEvent](t, "testdata/01-offer-formats.jsonl", "event", "OFFERS") {
		for i, offer := range translated(t, event)[0].(protocol.Offered).Offers {
			want := slices.DeleteFunc(event.Offers.Offers[i].Resources, func(r *pb.Resource) bool { return r.Disk != nil })
			got, err := claims{}.of(offer.Pool)
			if err != nil || !slices.EqualFunc(got, want, func(a, b *pb.Resource) bool { return proto.Equal(a, b) }) {
				t.Fatalf("claimed %v (%v) of %v", got, err, want)
			}
			for j, part := range offer.Pool {
				if part.Reserved {
					formats[want[j].Role == nil]++
				}
				if part.Revocable != (want[j].Revocable != nil) || part.Reserved != (len(want[j].Reservations) > 0 || want[j].GetRole() != "*") {
					t.Errorf("read %v as %+v", want[j], part)
				}
			}
		}
	}
	if len(formats) != 2 {
		t.Errorf("reserved parts by format: %v", formats)
	}
}

func TestOnlyPlainDiskCountsInAnOfferWithPersistentVolumes(t *testing.T) {
	disk := func(mib float64, info *pb.Resource_DiskInfo) *pb.Resource {
		return &pb.Resource{Name: new("disk"), Type: pb.Value_SCALAR.Enum(), Scalar: &pb.Value_Scalar{Value: &mib}, Role: new("web"), Disk: info}
	}
	volume := &pb.Resource_DiskInfo{Persistence: &pb.Resource_DiskInfo_Persistence{Id: new("data")}}
	shared := disk(2000, volume)
	shared.Shared = &pb.Resource_SharedInfo{}
	event := recorded[pb.SchedulerEvent](t, "testdata/01-offer-formats.jsonl", "event", "OFFERS")[0]
	event.Offers.Offers[0].Resources = []*pb.Resource{disk(1000, volume), disk(10, nil), shared}
	pool := translated(t, event)[0].(protocol.Offered).Offers[0].Pool
	if got := pool.Amounts(false); got != (resource.Amounts{Disk: 10 * resource.Unit}) {
		t.Errorf("the offer counts as %+v, want 10 MiB of disk", got)
	}
	if got, err := (claims{}).of(pool); err != nil || len(got) != 1 || !proto.Equal(got[0], disk(10, nil)) {
		t.Errorf("claimed %v (%v), want the plain disk alone", got, err)
	}
}

func surveyedInTranscript(t *testing.T, roles ...string) map[string]protocol.SurveyedAgent {
	config := Config{Roles: roles}.withDefaults()
	agents := map[string]protocol.SurveyedAgent{}
	for _, listed := range recorded[pb.MasterResponse](t, "testdata/10-operator.jsonl", "reply", "GET_AGENTS")[0].GetAgents.Agents {
		agent, err := config.surveyedAgent(listed, "framework", "http", false)
		if err != nil {
			t.Fatal(err)
		}
		agents[agent.Host] = agent
	}
	return agents
}

func TestAnOfferAndASurveyDescribeAnAgentAlike(t *testing.T) {
	surveyed := surveyedInTranscript(t, "web")
	event := recorded[pb.SchedulerEvent](t, "testdata/10-operator.jsonl", "event", "OFFERS")[0]
	for _, offer := range translated(t, event)[0].(protocol.Offered).Offers {
		agent := surveyed[offer.From.Host].Agent
		agent.Total, agent.Revocable, agent.Ports, agent.Disks = resource.Amounts{}, resource.Amounts{}, nil, nil
		if diff := cmp.Diff(agent, offer.From); diff != "" || offer.Role != "web" {
			t.Errorf("role %q, and %s", offer.Role, diff)
		}
	}
	odd := surveyed["10.1.2.3"].Agent
	want := state.Agent{
		ID: odd.ID, Host: "10.1.2.3", Rack: "7", IP: "127.0.0.1", URL: "http://127.0.0.1:5052",
		Attributes: map[string][]string{"rack": {"7"}, "padded": {"7"}, "version": {"1.1"}, "dup": {"a", "b"}, "big": {"12345678"}, "exp": {"1000"}},
		Total:      resource.Amounts{CPUs: 2000, Mem: 2048_000, Disk: 5000_000}, // without its MOUNT and PATH disks
		Ports:      resource.PortSet{{First: 31000, Last: 32000}},
		Disks: resource.Disks{
			{Kind: resource.MountDisk, Root: "/var/lib/mesos/mnt0", Size: 2000_000}, {Kind: resource.PathDisk, Root: "/var/lib/mesos/path0", Size: 3000_000},
		},
	}
	if diff := cmp.Diff(want, odd); diff != "" {
		t.Error(diff)
	}
}

func TestASurveyCountsOnlyWhatTheRolesCanBeOffered(t *testing.T) {
	for roles, cpus := range map[string]resource.Milli{"*": 4000, "web": 6000, "web/child": 6000, "webby": 4000, "web other": 7000} {
		agent := surveyedInTranscript(t, strings.Fields(roles)...)["node-1-a.dc-1.example.com"]
		if agent.Total.CPUs != cpus || agent.Revocable != (resource.Amounts{CPUs: 2000, Mem: 512_000}) {
			t.Errorf("roles %q: total %+v, revocable %+v", roles, agent.Total, agent.Revocable)
		}
	}
}

func TestAgentsWithoutTheRackAttributeShareTheDefaultRack(t *testing.T) {
	config := Config{RackAttribute: "zone", DefaultRack: "rest"}.withDefaults()
	for name, rack := range map[string]string{"zone": "z-1", "rack": "rest"} {
		attribute := &pb.Attribute{Name: &name, Type: pb.Value_TEXT.Enum(), Text: &pb.Value_Text{Value: new("z-1")}}
		if agent, err := config.describe("a", "h", []*pb.Attribute{attribute}, endpoint{}); err != nil || agent.Rack != rack {
			t.Errorf("attribute %q gave rack %q, %v", name, agent.Rack, err)
		}
	}
}

func TestEveryEventThatARealMasterSentIsUnderstood(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/mesos/transcripts/*.jsonl")
	own, _ := filepath.Glob("testdata/*.jsonl")
	for _, file := range append(files, own...) {
		for _, event := range recorded[pb.SchedulerEvent](t, file, "event", "") {
			status := event.GetUpdate().GetStatus()
			if status != nil && status.TaskId.GetValue() == "" {
				continue // the answer to a launch without an ID, which Berth never sends
			}
			got := translated(t, event)
			if status != nil {
				update := got[0].(*protocol.Update)
				if update.Task != status.TaskId.GetValue() || !bytes.Equal(update.UUID, status.Uuid) || (update.Health == state.Healthy) != status.GetHealthy() ||
					(update.Because == protocol.Reconciliation) != (status.GetReason() == pb.TaskStatus_REASON_RECONCILIATION) {
					t.Errorf("%s: read %v as %+v", file, status, update)
				}
			}
			if failure := event.Failure; failure != nil && (len(got) == 1) != (failure.ExecutorId == nil) {
				t.Errorf("%s: read %v as %v", file, failure, got)
			}
		}
	}
}

func TestEveryTaskStateHasAPhaseOfItsOwn(t *testing.T) {
	seen := map[protocol.Phase]bool{}
	for number := range pb.TaskState_name {
		update, err := readUpdate(&pb.TaskStatus{TaskId: taskID("t"), State: new(pb.TaskState(number))})
		if err != nil || seen[update.Phase] {
			t.Fatalf("state %d: %+v, %v", number, update, err)
		}
		seen[update.Phase] = true
	}
	if _, err := readUpdate(&pb.TaskStatus{TaskId: taskID("t"), State: new(pb.TaskState(99))}); err == nil {
		t.Error("a state from the future was guessed at")
	}
}

func TestAnyAmountSurvivesTheTripThroughMesos(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := resource.Part{Kind: resource.Mem, Amount: resource.Milli(rapid.Int64Range(1, 1e13).Draw(t, "thousandths"))}
		claimed, err := claim(part)
		if err != nil {
			t.Fatal(err)
		}
		if back, _, err := readPart(claimed); err != nil || back.Amount != part.Amount {
			t.Fatalf("%d came back as %d, %v", part.Amount, back.Amount, err)
		}
	})
}

func TestOfferedRangesGiveExactlyTheirValidPorts(t *testing.T) {
	number := rapid.OneOf(rapid.Uint64Range(0, 20), rapid.Uint64Range(65525, 65545))
	rapid.Check(t, func(t *rapid.T) {
		ranges := &pb.Value_Ranges{}
		for _, first := range rapid.SliceOf(number).Draw(t, "starts") {
			ranges.Range = append(ranges.Range, &pb.Value_Range{Begin: &first, End: new(first + rapid.Uint64Range(0, 5).Draw(t, "length"))})
		}
		ports, err := readPorts(ranges)
		port := number.Draw(t, "port")
		offered := slices.ContainsFunc(ranges.Range, func(r *pb.Value_Range) bool { return *r.Begin <= port && port <= *r.End })
		holders := slices.DeleteFunc(slices.Clone(ports), func(r resource.Range) bool { return port < uint64(r.First) || port > uint64(r.Last) })
		if err != nil || len(holders) > 1 || (len(holders) == 1) != (offered && port > 0 && port <= 65535) {
			t.Fatalf("port %d: read %v as %v, %v", port, ranges, ports, err)
		}
	})
}
