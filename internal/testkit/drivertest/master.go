package drivertest

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/mesos"
	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

// Request is a scheduler call as it reached a Master.
type Request struct {
	*pb.SchedulerCall
	Header http.Header
	Body   []byte
}

// Master is a scripted master with no books: it says whatever a test needs, right or wrong.
// Set its exported fields before NewMaster.
type Master struct {
	TLS       bool
	Heartbeat time.Duration // that it promises, and does not keep
	// Intercept sees each scheduler call first, and reports whether it has answered.
	Intercept func(http.ResponseWriter, Request) bool
	// Operator gives the body of each operator answer. Without it they are empty.
	Operator func(pb.MasterCall_Type) *pb.MasterResponse

	t        testing.TB
	server   *httptest.Server
	requests chan Request
	records  chan []byte
	streams  atomic.Int32
}

// NewMaster starts m on loopback until the test ends.
func NewMaster(t testing.TB, m *Master) *Master {
	m.t, m.requests, m.records = t, make(chan Request, 1<<16), make(chan []byte)
	m.server = httptest.NewUnstartedServer(http.HandlerFunc(m.serve))
	m.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	if m.TLS {
		// Of Mesos's default ciphers, this is the first, and its default protocol.
		m.server.TLS = &tls.Config{CipherSuites: []uint16{tls.TLS_RSA_WITH_AES_128_CBC_SHA}, MaxVersion: tls.VersionTLS12}
		m.server.StartTLS()
	} else {
		m.server.Start()
	}
	t.Cleanup(m.server.Close)
	return m
}

// URL returns the master's address.
func (m *Master) URL() string { return m.server.URL }

// Config returns settings that reach this master.
func (m *Master) Config() mesos.Config {
	config := mesos.Config{Masters: []string{m.URL()}}
	if m.TLS {
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		config.TLS.RootCAs.AddCert(m.server.Certificate())
	}
	return config
}

// Next returns the next call that the master took.
func (m *Master) Next() Request {
	m.t.Helper()
	select {
	case request := <-m.requests:
		return request
	case <-time.After(Patience):
		m.t.Fatal("no call reached the master")
		return Request{}
	}
}

// Emit writes an event to the open stream.
func (m *Master) Emit(event *pb.SchedulerEvent) { m.EmitRecord(m.encode(event)) }

// EmitRecord writes any bytes to the open stream, as one record.
func (m *Master) EmitRecord(record []byte) {
	m.t.Helper()
	select {
	case m.records <- record:
	case <-time.After(Patience):
		m.t.Fatal("no stream is open")
	}
}

func (m *Master) encode(message interface{ MarshalVT() ([]byte, error) }) []byte {
	data, err := message.MarshalVT()
	if err != nil {
		m.t.Error(err)
	}
	return data
}

func (m *Master) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	if r.Method == http.MethodGet {
		return // such as /health
	}
	if !strings.HasSuffix(r.URL.Path, "/scheduler") {
		m.answerOperator(w, body)
		return
	}
	request := Request{&pb.SchedulerCall{}, r.Header, body}
	if err := request.UnmarshalVT(body); err != nil {
		m.t.Errorf("the master got a malformed call: %v", err)
	}
	if m.Intercept != nil && m.Intercept(w, request) {
		return
	}
	m.requests <- request
	if request.GetType() == pb.SchedulerCall_SUBSCRIBE {
		m.stream(w, r, request.FrameworkId)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
}

func (m *Master) stream(w http.ResponseWriter, r *http.Request, framework *pb.FrameworkID) {
	w.Header().Set("Mesos-Stream-Id", "stream-"+strconv.Itoa(int(m.streams.Add(1))))
	subscribed := &pb.SchedulerEvent_Subscribed{FrameworkId: framework, HeartbeatIntervalSeconds: new(m.Heartbeat.Seconds())}
	record := m.encode(&pb.SchedulerEvent{Type: pb.SchedulerEvent_SUBSCRIBED.Enum(), Subscribed: subscribed})
	for recordio.Write(w, record) == nil && http.NewResponseController(w).Flush() == nil {
		select {
		case record = <-m.records:
		case <-r.Context().Done():
			return
		}
	}
}

func (m *Master) answerOperator(w http.ResponseWriter, body []byte) {
	call := &pb.MasterCall{}
	if err := call.UnmarshalVT(body); err != nil {
		m.t.Errorf("the master got a malformed operator call: %v", err)
	}
	var answer []byte
	if m.Operator != nil {
		answer = m.encode(m.Operator(call.GetType()))
	}
	kind := pb.MasterResponse_Type(pb.MasterResponse_Type_value[call.GetType().String()])
	_, _ = w.Write(append(m.encode(&pb.MasterResponse{Type: &kind}), answer...)) // the client reports a short answer
}
