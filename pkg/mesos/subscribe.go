package mesos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"net/url"
	"strings"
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
	// address is the one behind the stream. A name may cover several masters, and only this one takes the stream's calls.
	address  string
	streamID string

	ctx context.Context
	end context.CancelCauseFunc

	body     io.ReadCloser
	records  *recordio.Reader
	patience time.Duration
	watchdog *time.Timer
}

func (c *Client) subscribe(ctx context.Context, framework string, checkFence func(context.Context) error) (s *subscription, err error) {
	err = c.onLeader(ctx, func(master url.URL) error {
		if err := checkFence(ctx); err != nil {
			return finalError{fmt.Errorf("this replica cannot confirm that it leads: %w", err)}
		}
		s = &subscription{framework: framework, master: master, patience: subscribeTimeout}
		s.ctx, s.end = context.WithCancelCause(ctx)
		s.watchdog = time.AfterFunc(subscribeTimeout, func() { s.end(errSilent) })
		if err := s.open(c); err != nil {
			return s.close(err)
		}
		return nil
	})
	return s, err
}

func (s *subscription) open(c *Client) error {
	trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { s.address = info.Conn.RemoteAddr().String() }}
	response, err := c.post(httptrace.WithClientTrace(s.ctx, trace), s.master.String()+schedulerPath, c.config.subscribeCall(s.framework))
	if err != nil {
		return err
	}
	s.body, s.streamID = response.Body, response.Header.Get(streamHeader)
	s.records = recordio.NewReader(s, maxEvent)
	first, err := s.next()
	switch id := first.GetSubscribed().GetFrameworkId().GetValue(); {
	case err != nil:
		return err
	case first.GetType() != pb.SchedulerEvent_SUBSCRIBED:
		return fmt.Errorf("the first event is %v, not SUBSCRIBED", first.GetType())
	case id != s.framework:
		return fmt.Errorf("the master subscribed framework %q, not %q", id, s.framework)
	case s.streamID == "":
		return errors.New("the answer lacks the header " + streamHeader)
	}
	interval := defaultHeartbeat.Seconds()
	if stated := first.Subscribed.GetHeartbeatIntervalSeconds(); stated > 0 && stated < time.Hour.Seconds() {
		interval = stated
	}
	s.patience = time.Duration(silentHeartbeats * interval * float64(time.Second))
	return nil
}

// Read runs the watchdog only while it waits, so that a slow consumer does not pass for a silent master.
func (s *subscription) Read(p []byte) (int, error) {
	s.watchdog.Reset(s.patience)
	defer s.watchdog.Stop()
	return s.body.Read(p)
}

// next returns an ERROR event as an error, since the master ends the stream after one.
func (s *subscription) next() (*pb.SchedulerEvent, error) {
	record, err := s.records.Next()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the master closed the stream")
	} else if err != nil {
		return nil, fmt.Errorf("reading the stream: %w", err)
	}
	event := &pb.SchedulerEvent{}
	if err := event.UnmarshalVT(record); err != nil {
		return nil, fmt.Errorf("an event of %d bytes is malformed: %w", len(record), err)
	}
	if event.GetType() != pb.SchedulerEvent_ERROR {
		return event, nil
	}
	text := event.GetError().GetMessage()
	if strings.Contains(text, "Framework has been removed") || strings.HasSuffix(text, "Framework removed") {
		return nil, finalError{fmt.Errorf("%w (%s), by a teardown or after its failover timeout, and has killed its tasks. "+
			"Mesos never takes the ID back: start Berth on an empty etcd prefix and submit the jobs again", ErrRemoved, s.framework)}
	}
	return nil, fmt.Errorf("the master says %q", clip(text))
}

// close returns the first cause of the subscription's end, which may be earlier than the given one.
func (s *subscription) close(cause error) error {
	s.end(cause)
	s.watchdog.Stop()
	if s.body != nil {
		s.body.Close()
	}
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
