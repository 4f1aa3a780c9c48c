package local

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

var lenient = protojson.UnmarshalOptions{DiscardUnknown: true}

// line is one line of a transcript of a real Mesos cluster.
type line struct {
	T        float64
	Dir, Who string
	N        int
	Req      string
	Headers  map[string]string
	Body     json.RawMessage
	Raw      *string
	Protobuf string
	Status   int
	Text     string
	Flags    []string
	Acked    bool
	Trimmed  bool
}

// replay makes a transcript's calls on a simulated cluster, and demands the recorded replies and events. It moves the
// cluster's clock and starts its allocations, so that nothing depends on timing.
type replay struct {
	t       *testing.T
	cluster *Cluster
	now     time.Duration
	lines   []line
	at      int
	ids     map[string]string // ours, by the recorded ones
	clients map[string]*replayClient
	hosts   map[string]string // our agent IDs, by the transcript's name for the process
	dirs    map[string]string // and by its work directory
}

type replayClient struct {
	scheduler
	response *http.Response
}

// The transcripts are those in testdata, and the larger set in BERTH_MESOS_TRANSCRIPTS or beside the repository.
func TestTranscriptsOfRealMesosReplay(t *testing.T) {
	more := cmp.Or(os.Getenv("BERTH_MESOS_TRANSCRIPTS"), "../../../shared/mesos/transcripts")
	files := map[string]string{}
	for _, file := range append(must(filepath.Glob(more+"/*.jsonl")), must(filepath.Glob("testdata/*.jsonl"))...) {
		files[strings.TrimSuffix(filepath.Base(file), ".jsonl")] = file
	}
	if len(files) == 0 {
		t.Fatal("no transcripts")
	}
	for name, file := range files {
		t.Run(name, func(t *testing.T) {
			if why := notReplayed[name]; why != "" {
				t.Skip(why)
			}
			newReplay(t, file).run(differences[name])
		})
	}
}

func newReplay(t *testing.T, file string) *replay {
	r := &replay{t: t, ids: map[string]string{}, clients: map[string]*replayClient{}, hosts: map[string]string{}, dirs: map[string]string{}}
	for text := range bytes.Lines(must(os.ReadFile(file))) {
		var l line
		check(t, json.Unmarshal(text, &l))
		r.lines = append(r.lines, l)
	}
	r.cluster = start(t, Config{Simulate: true, Hosts: []Agent{}, AllocationDelay: never, Heartbeat: never, UpdateRetry: 10 * time.Second})
	r.cluster.locked(func() { r.cluster.agenda.now = func() time.Duration { return r.now } })
	return r
}

func (r *replay) run(except difference) {
	for r.at = range r.lines {
		l := r.lines[r.at]
		if except.name != "" && l.T > except.after && (l.Who == except.name || l.Dir == "event" && bytes.Contains(l.Body, []byte(`"`+except.name+`"`))) {
			r.forgetIfEnded(except.name)
			continue
		}
		r.cluster.locked(func() {
			r.now = seconds(l.T)
			r.cluster.agenda.runDue()
		})
		switch l.Dir {
		case "note":
			r.note(l)
		case "call":
			r.call(l)
		case "event":
			r.event(l)
		}
	}
	for who, client := range r.clients {
		for _, event := range r.pending(client) {
			if event.Update != nil && taskOf(event) != except.name && !r.repeats(event) || event.Error != nil || event.Rescind != nil || event.Failure != nil {
				r.t.Errorf("%s got an event that real Mesos did not send: %v", who, event)
			}
		}
	}
}

// forgetIfEnded stands in for the acknowledgements of a task that is left out.
func (r *replay) forgetIfEnded(id string) {
	r.cluster.locked(func() {
		for _, f := range r.cluster.frameworks {
			if t := f.tasks[id]; t != nil && terminal(t.state) {
				r.cluster.discard(t, t.state)
			}
		}
	})
}

func (r *replay) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("line %d, t=%v: %s", r.at+1, r.lines[r.at].T, fmt.Sprintf(format, args...))
}

var recordedID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-[FOS]?\d+)?|[A-Za-z0-9+/]{22}==`)

func (r *replay) translate(text string) string {
	return recordedID.ReplaceAllStringFunc(text, func(id string) string { return cmp.Or(r.ids[id], id) })
}

func (r *replay) call(l line) {
	i := slices.IndexFunc(r.lines, func(reply line) bool { return reply.Dir == "reply" && reply.N == l.N })
	method, target, _ := strings.Cut(cmp.Or(l.Req, "POST :5050/api/v1/scheduler"), " ")
	path, toMaster := strings.CutPrefix(target, ":5050")
	if i < 0 || !toMaster || !strings.HasPrefix(path, "/api/v1") || notImplemented.MatchString(path+string(l.Body)) {
		return
	}
	want := r.lines[i]
	response := r.cluster.do(r.request(l, method, path))
	if streamID := response.Header.Get(streamIDHeader); streamID != "" && want.Status == http.StatusOK {
		r.ids[want.Headers[streamIDHeader]] = streamID
		r.clients[l.Who] = &replayClient{scheduler{t: r.t, cluster: r.cluster, streamID: streamID, events: readEvents(r.t, response)}, response}
		return
	}
	status, body := statusAndBody(response)
	if status != want.Status || status != http.StatusMethodNotAllowed && opening(string(body)) != opening(want.Text) && want.Text != "" {
		r.fail("got %d %s, want %d %s", status, body, want.Status, want.Text)
	}
	if want.Body != nil && !want.Trimmed {
		r.compareResponses(body, []byte(r.translate(string(want.Body))))
	}
}

func (r *replay) request(l line, method, path string) *http.Request {
	// Real commands take a moment, which shows in the offers.
	body := []byte(strings.ReplaceAll(r.translate(string(l.Body)), `{"value":"true"}`, `{"value":"sleep 0.5"}`))
	if l.Raw != nil {
		body = []byte(*l.Raw)
	} else if l.Protobuf != "" {
		var call pb.SchedulerCall
		check(r.t, call.UnmarshalVT(must(base64.StdEncoding.DecodeString(l.Protobuf))))
		check(r.t, lenient.Unmarshal([]byte(r.translate(protojson.Format(&call))), &call))
		body = must(call.MarshalVT())
	}
	request := must(http.NewRequest(method, r.cluster.URL()+path, bytes.NewReader(body)))
	if l.Headers == nil {
		l.Headers = map[string]string{"Content-Type": "application/json", "Accept": "application/json"}
		if client := r.clients[l.Who]; client != nil && !bytes.Contains(body, []byte(`"SUBSCRIBE"`)) {
			l.Headers[streamIDHeader] = client.streamID
		}
	}
	for name, value := range l.Headers {
		request.Header.Set(name, r.translate(value))
	}
	return request
}

// pending returns the events that the cluster has sent to the client so far, and that no line has matched.
func (r *replay) pending(client *replayClient) []*pb.SchedulerEvent {
	r.cluster.locked(func() {
		for _, f := range r.cluster.frameworks {
			if f.streamID == client.streamID {
				f.send(&pb.SchedulerEvent{}) // marks the end
			}
		}
	})
	for event := range client.events {
		if event.Type == nil {
			break
		}
		client.skipped = append(client.skipped, event)
	}
	return client.skipped
}

func (r *replay) event(l line) {
	client, want := r.clients[l.Who], &pb.SchedulerEvent{}
	check(r.t, lenient.Unmarshal(l.Body, want))
	if want.Offers != nil {
		r.offers(client, want.Offers.Offers)
		return
	}
	r.provoke(client, want)
	id := want.Update.GetStatus().GetUuid()
	ours := r.ids[base64.StdEncoding.EncodeToString(id)]
	i := slices.IndexFunc(r.pending(client), func(got *pb.SchedulerEvent) bool {
		gotID := got.Update.GetStatus().GetUuid()
		return got.GetType() == want.GetType() && taskOf(got) == taskOf(want) && len(gotID) == len(id) &&
			(ours == "" && !r.repeats(got) || ours == base64.StdEncoding.EncodeToString(gotID))
	})
	if i < 0 && (ours != "" || want.GetType() == pb.SchedulerEvent_HEARTBEAT) {
		return // repeats are a matter of timing
	} else if i < 0 {
		r.fail("%s did not get %s", l.Who, gist(want))
	}
	got := client.skipped[i]
	client.skipped = slices.Delete(client.skipped, i, i+1)
	if gist(got) != r.translate(gist(want)) {
		r.fail("got\n%s\nwant\n%s", gist(got), r.translate(gist(want)))
	}
	r.learn(client, got, want)
	if l.Acked {
		client.acknowledge(got.Update.Status)
	}
}

// repeats reports whether the event is an update that has been matched before.
func (r *replay) repeats(event *pb.SchedulerEvent) bool {
	id := event.Update.GetStatus().GetUuid()
	return id != nil && slices.Contains(slices.Collect(maps.Values(r.ids)), base64.StdEncoding.EncodeToString(id))
}

// learn pairs the IDs in two events that match.
func (r *replay) learn(client *replayClient, got, want *pb.SchedulerEvent) {
	switch encode := base64.StdEncoding.EncodeToString; {
	case want.Subscribed != nil:
		client.id = got.Subscribed.FrameworkId
		r.ids[want.Subscribed.FrameworkId.GetValue()] = client.id.GetValue()
	case want.InverseOffers != nil:
		r.ids[want.InverseOffers.InverseOffers[0].Id.GetValue()] = got.InverseOffers.InverseOffers[0].Id.GetValue()
	case want.Update.GetStatus().GetUuid() != nil:
		r.ids[encode(want.Update.Status.Uuid)] = encode(got.Update.Status.Uuid)
	}
}

func (r *replay) offers(client *replayClient, recorded []*pb.Offer) {
	for _, want := range recorded {
		got := r.takeOffer(client, want)
		if got == nil {
			r.allocate(client, want)
			got = r.takeOffer(client, want)
		}
		if got == nil || offerGist(got) != offerGist(want) {
			r.fail("got the offer\n%s\nwant\n%s", offerGist(got), offerGist(want))
		}
		r.ids[want.Id.GetValue()], r.ids[want.AgentId.GetValue()] = got.Id.GetValue(), got.AgentId.GetValue()
	}
}

// allocate lets the client go first on the offer's agent, since the local master does not rank frameworks as Mesos does.
func (r *replay) allocate(client *replayClient, want *pb.Offer) {
	c := r.cluster
	c.locked(func() {
		a := c.agentsByHost[want.GetHostname()]
		a.turn = max(0, slices.IndexFunc(c.bidders, func(b bidder) bool { return b.framework.streamID == client.streamID }))
		if a.changed {
			c.allocate([]*agent{a})
		}
	})
}

func (r *replay) takeOffer(client *replayClient, like *pb.Offer) *pb.Offer {
	for _, event := range r.pending(client) {
		for i, offer := range event.Offers.GetOffers() {
			if offer.GetHostname() == like.GetHostname() && offer.AllocationInfo.GetRole() == like.AllocationInfo.GetRole() {
				event.Offers.Offers = slices.Delete(event.Offers.Offers, i, i+1)
				return offer
			}
		}
	}
	return nil
}
