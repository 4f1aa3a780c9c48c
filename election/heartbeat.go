package election

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"
)

const (
	// HeartbeatPath is where each replica must serve ServeHeartbeats.
	HeartbeatPath = "/replica/heartbeats"

	// redials allows for a dying process that accepts a connection just before its listener closes.
	redials = 3
)

// ServeHeartbeats streams one byte for each heartbeat, for as long as this replica leads.
func (e *Election) ServeHeartbeats(w http.ResponseWriter, r *http.Request) {
	if !e.Authentic(r) {
		http.Error(w, "only replicas may listen to heartbeats", http.StatusUnauthorized)
		return
	}
	term := e.current().term
	if term == nil || !term.live() {
		http.Error(w, "this replica does not lead", http.StatusGone)
		return
	}
	stream := http.NewResponseController(w)
	_ = stream.SetReadDeadline(time.Time{}) // the server's limits are for ordinary requests
	w.Header().Set("Content-Type", "application/octet-stream")
	for {
		select {
		case <-term.nextBeat():
		case <-term.Done():
			return
		case <-r.Context().Done():
			return
		}
		_ = stream.SetWriteDeadline(time.Now().Add(e.etcd.Scaled(callTimeout)))
		if _, err := w.Write([]byte{'\n'}); err != nil || stream.Flush() != nil {
			return
		}
	}
}

var (
	errQuiet      = errors.New("no heartbeat came")
	errNotLeading = errors.New("the replica says that it does not lead")
)

// listen returns when the heartbeats have stopped, with their count. gone reports
// good reason to think that the leader has ended, rather than that it is slow or cut off.
func (s *standby) listen(ctx context.Context) (beats int, gone bool) {
	for failures := 0; failures < redials && ctx.Err() == nil; failures++ {
		heard, err := s.listenOnce(ctx)
		s.log.Debug("heartbeats stopped", "leader", s.leader.ID, "error", err)
		if beats += heard; heard > 0 {
			failures = 0
		}
		s.dead = ""
		switch {
		case errors.Is(err, errNotLeading):
			return beats, true
		case errors.Is(err, syscall.ECONNREFUSED):
			s.dead = s.leader.Instance
			return beats, beats > 0
		case errors.Is(err, errQuiet):
			return beats, false
		}
	}
	return beats, false
}

func (s *standby) listenOnce(ctx context.Context) (beats int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := s.etcd.Scaled(quietLimit)
	quiet := time.AfterFunc(limit, func() { cancel(errQuiet) })
	defer quiet.Stop()
	stream, err := s.openHeartbeats(ctx)
	if err == nil {
		defer stream.Close()
	}
	for buffer := make([]byte, 64); err == nil; quiet.Reset(limit) {
		var n int
		if n, err = stream.Read(buffer); n > 0 {
			beats, s.heard = beats+n, time.Now()
		}
	}
	if ctx.Err() != nil {
		return beats, context.Cause(ctx)
	}
	return beats, err
}

func (s *standby) openHeartbeats(ctx context.Context) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.leader.URL+HeartbeatPath, nil)
	if err != nil {
		return nil, err
	}
	s.Sign(req, s.leader, s.leader.Replica)
	resp, err := s.peers.Do(req)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode == http.StatusOK {
		return resp.Body, nil
	}
	resp.Body.Close()
	if resp.StatusCode == http.StatusGone {
		return nil, errNotLeading
	}
	return nil, fmt.Errorf("the leader answered %s", resp.Status)
}
