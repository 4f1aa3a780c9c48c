package mesos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
	"github.com/berth-scheduler/berth/pkg/mesos/recordio"
)

const (
	streamHeader = "Mesos-Stream-Id"

	subscribeTimeout = 10 * time.Second
	defaultHeartbeat = 15 * time.Second
	// silentHeartbeats lets two heartbeats go missing, with a margin for the second.
	silentHeartbeats = 2.5
	// maxEvent is far above one offer from each of 10,000 agents.
	maxEvent = 256 << 20
)

var errSilent = errors.New("the master has gone silent")

// subscription is an accepted SUBSCRIBE.
type subscription struct {
	framework string
	master    url.URL
	masterID  string // differs for each run of each master
	// address is the one behind the stream. A name may cover several masters, and only this one takes the stream's calls.
	address  string
	streamID string

	ctx context.Context
	end context.CancelCauseFunc

	body     io.ReadCloser
	records  *recordio.Reader
	patience time.Duration
	watchdog *time.Timer

	heard    atomic.Pointer[time.Time] // when the master last gave a sign of life
	watching sync.WaitGroup
}

func (c *Client) subscribe(ctx context.Context, attempt Attempt, checkFence func(context.Context) error) (*subscription, error) {
	master, info, err := c.findLeader(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(info.GetVersion()); err != nil {
		return nil, fmt.Errorf("%s: %w", master.String(), err)
	}
	call, err := attempt.Subscribe(checkFence(ctx))
	if err != nil {
		return nil, err
	}
	s := &subscription{framework: attempt.FrameworkID, master: master, masterID: info.GetId(), patience: subscribeTimeout}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.watchdog = time.AfterFunc(subscribeTimeout, func() { s.end(errSilent) })
	if err := s.open(c, attempt, call); err != nil {
		return nil, fmt.Errorf("%s: %w", master.String(), s.close(err))
	}
	return s, nil
}

func (s *subscription) open(c *Client, attempt Attempt, call *pb.SchedulerCall) error {
	// The master is watched from the start, since it may freeze before it answers.
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		address := info.Conn.RemoteAddr().String()
		if s.address == "" {
			s.watching.Go(func() { c.watchMaster(s, address) })
		}
		s.address = address
	}}
	response, err := c.post(httptrace.WithClientTrace(s.ctx, trace), s.master.String()+schedulerPath, call)
	if err != nil {
		return err
	}
	s.body, s.streamID = response.Body, response.Header.Get(streamHeader)
	s.records = recordio.NewReader(s, maxEvent)
	first, err := s.next()
	if err != nil {
		return err
	}
	subscribed, err := attempt.Accepted(first)
	if err != nil {
		return err
	}
	if s.streamID == "" {
		return errors.New("the answer lacks the header " + streamHeader)
	}
	interval := defaultHeartbeat.Seconds()
	if stated := subscribed.GetHeartbeatIntervalSeconds(); stated > 0 && stated < time.Hour.Seconds() {
		interval = stated
	}
	s.patience = time.Duration(silentHeartbeats * interval * float64(time.Second))
	return nil
}

// Read runs the watchdog only while it waits, so that a slow consumer does not pass for a silent master.
func (s *subscription) Read(p []byte) (int, error) {
	s.watchdog.Reset(s.patience)
	defer s.watchdog.Stop()
	n, err := s.body.Read(p)
	if n > 0 {
		s.hear()
	}
	return n, err
}

func (s *subscription) next() ([]byte, error) {
	record, err := s.records.Next()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the master closed the stream")
	} else if err != nil {
		return nil, fmt.Errorf("reading the stream: %w", err)
	}
	return record, nil
}

// close returns the first cause of the subscription's end, which may be earlier than the given one.
func (s *subscription) close(cause error) error {
	s.end(cause)
	s.watchdog.Stop()
	if s.body != nil {
		s.body.Close()
	}
	s.watching.Wait()
	return context.Cause(s.ctx)
}

func (c *Config) subscribeCall(framework string) *pb.SchedulerCall {
	info := &pb.FrameworkInfo{
		Id: &pb.FrameworkID{Value: &framework}, Name: &c.Name, User: &c.User, Roles: c.Roles,
		Principal: optional(c.Principal), WebuiUrl: optional(c.WebURL),
		Checkpoint: new(true), FailoverTimeout: new(c.FailoverTimeout.Seconds()),
	}
	for _, capability := range []pb.FrameworkInfo_Capability_Type{
		pb.FrameworkInfo_Capability_PARTITION_AWARE, pb.FrameworkInfo_Capability_TASK_KILLING_STATE,
		pb.FrameworkInfo_Capability_MULTI_ROLE, pb.FrameworkInfo_Capability_RESERVATION_REFINEMENT,
		pb.FrameworkInfo_Capability_REVOCABLE_RESOURCES, pb.FrameworkInfo_Capability_GPU_RESOURCES,
	} {
		info.Capabilities = append(info.Capabilities, &pb.FrameworkInfo_Capability{Type: &capability})
	}
	return &pb.SchedulerCall{Type: pb.SchedulerCall_SUBSCRIBE.Enum(), FrameworkId: info.Id, Subscribe: &pb.SchedulerCall_Subscribe{FrameworkInfo: info}}
}

// optional leaves an empty text out of a message.
func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
