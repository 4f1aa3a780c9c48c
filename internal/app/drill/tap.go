package drill

import (
	"bytes"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

const maxEvent = 64 << 20

// tap listens in between the replicas and the master, local or real. It notes each message before passing
// it on, so a cause always comes before its effect.
type tap struct {
	mu        sync.Mutex
	traffic   []message
	offers    map[string]*pb.Offer
	endings   map[string]bool // UUIDs of terminal updates
	executors map[string]bool // those already paid for, by agent and ID
}

func newTap() *tap {
	return &tap{offers: map[string]*pb.Offer{}, endings: map[string]bool{}, executors: map[string]bool{}}
}

// take returns the traffic since the last call.
func (t *tap) take() (traffic []message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	traffic, t.traffic = t.traffic, nil
	return traffic
}

// serve starts one replica's way to one master, and returns its address.
func (t *tap) serve(replica string, master *url.URL) (address string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	quiet := log.New(io.Discard, "", 0) // broken connections are the point of a drill
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(master) },
		Transport: transport, FlushInterval: -1, ErrorLog: quiet,
		ModifyResponse: func(response *http.Response) error {
			if response.Header.Get("Mesos-Stream-Id") != "" {
				response.Body = &tappedStream{Closer: response.Body, records: recordio.NewReader(response.Body, maxEvent), tap: t}
			}
			return nil
		},
	}
	server := &http.Server{ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		if call := (&pb.SchedulerCall{}); strings.HasSuffix(r.URL.Path, "/scheduler") && proto.Unmarshal(body, call) == nil {
			t.hearCall(replica, call)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }() // it ends with Close
	return listener.Addr().String(), func() { server.Close(); transport.CloseIdleConnections() }, nil
}

type tappedStream struct {
	io.Closer
	records *recordio.Reader
	tap     *tap
	unread  []byte
}

func (s *tappedStream) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		record, err := s.records.Next()
		if err != nil {
			return 0, err
		}
		event := &pb.SchedulerEvent{}
		if err := event.UnmarshalVT(record); err != nil {
			return 0, err
		}
		s.tap.hearEvent(event)
		s.unread = recordio.Append(nil, record)
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (t *tap) hearEvent(event *pb.SchedulerEvent) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, offer := range event.GetOffers().GetOffers() {
		t.offers[offer.GetId().GetValue()] = offer
	}
	status := event.GetUpdate().GetStatus()
	if status == nil {
		return
	}
	m := message{task: status.GetTaskId().GetValue(), agent: status.GetAgentId().GetValue()}
	switch status.GetState() {
	case pb.TaskState_TASK_RUNNING:
		m.kind = running
	case pb.TaskState_TASK_FINISHED, pb.TaskState_TASK_FAILED, pb.TaskState_TASK_KILLED:
		m.kind, t.endings[string(status.GetUuid())] = ended, true
	default:
		return
	}
	t.traffic = append(t.traffic, m)
}

func (t *tap) hearCall(replica string, call *pb.SchedulerCall) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch ack := call.GetAcknowledge(); call.GetType() {
	case pb.SchedulerCall_ACCEPT:
		t.hearAccept(replica, call.GetAccept())
	case pb.SchedulerCall_DECLINE:
		for _, id := range call.GetDecline().GetOfferIds() {
			delete(t.offers, id.GetValue())
		}
	case pb.SchedulerCall_KILL:
		t.traffic = append(t.traffic, message{kind: kill, replica: replica, task: call.GetKill().GetTaskId().GetValue(), agent: call.GetKill().GetAgentId().GetValue()})
	case pb.SchedulerCall_ACKNOWLEDGE:
		if t.endings[string(ack.GetUuid())] {
			t.traffic = append(t.traffic, message{kind: ackEnd, replica: replica, task: ack.GetTaskId().GetValue()})
		}
	}
}

func (t *tap) hearAccept(replica string, accept *pb.SchedulerCall_Accept) {
	m := message{kind: launch, replica: replica, asked: holding{}, offered: holding{}}
	for _, id := range accept.GetOfferIds() {
		if offer := t.offers[id.GetValue()]; offer != nil {
			m.host, m.agent = offer.GetHostname(), offer.GetAgentId().GetValue()
			m.offered.add(offer.GetResources())
			delete(t.offers, id.GetValue())
		}
	}
	for _, operation := range accept.GetOperations() {
		m.offered.convert(operation)
		group := operation.GetLaunchGroup()
		if executor := m.agent + "/" + group.GetExecutor().GetExecutorId().GetValue(); group != nil && !t.executors[executor] {
			t.executors[executor] = true
			m.asked.add(group.GetExecutor().GetResources())
		}
		for _, task := range append(operation.GetLaunch().GetTaskInfos(), group.GetTaskGroup().GetTasks()...) {
			m.task = task.GetTaskId().GetValue()
			m.asked.add(task.GetResources())
			t.traffic = append(t.traffic, m)
		}
	}
}
