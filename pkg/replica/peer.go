package replica

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"github.com/berth-scheduler/berth/election"
	"github.com/berth-scheduler/berth/internal/base/heap"
)

const (
	// PeerPath starts the path of every request between replicas.
	PeerPath = "/replica/"

	leaderPath   = PeerPath + "leader"
	standingPath = PeerPath + "standing"
	clockPath    = PeerPath + "clock"

	// maxPeerRequest is above any job that the API accepts.
	maxPeerRequest   = 256 << 20
	largePeerRequest = 256 << 10
	maxSmallRequest  = 1 << 10
	maxPeerError     = 1 << 10
)

// PeerHandler serves the other replicas, under PeerPath. It does its own authentication,
// and one of its responses is an endless stream.
func (r *Replica) PeerHandler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+election.HeartbeatPath, r.election.ServeHeartbeats)
	mux.Handle("POST "+leaderPath, r.replicasOnly(r.oneLargeAtATime(peerRoute(r.serveIfLeading, maxPeerRequest))))
	mux.Handle("POST "+standingPath, r.replicasOnly(peerRoute(r.standing, maxSmallRequest)))
	mux.Handle("POST "+clockPath, peerRoute(r.tellClock, maxSmallRequest))
	return mux
}

func (r *Replica) replicasOnly(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if !r.election.Authentic(req) {
			http.Error(w, "only registered replicas may call this, at the URL that it advertises", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, req)
	}
}

// oneLargeAtATime keeps the leader's memory from growing with the number of standbys, each of which forwards one large spec at a time.
func (r *Replica) oneLargeAtATime(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if req.ContentLength > largePeerRequest {
			// A request whose body is unread does not end when its sender goes.
			ctx, cancel := r.etcd.WithTimeout(req.Context(), writePatience)
			defer cancel()
			if err := r.forwardedLarge.Acquire(ctx, 1); err != nil {
				http.Error(w, "the leader is busy with other large jobs", http.StatusServiceUnavailable)
				return
			}
			defer r.forwardedLarge.Release(1)
			defer heap.CollectAfter(int(req.ContentLength))
		}
		next.ServeHTTP(w, req)
	}
}

func peerRoute[In, Out any](serve func(context.Context, In) (Out, error), maxBytes int64) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		var in In
		// A decoder would double its buffer again and again.
		body := bytes.NewBuffer(make([]byte, 0, min(max(req.ContentLength, 0), maxBytes)+bytes.MinRead))
		_, err := body.ReadFrom(http.MaxBytesReader(w, req.Body, maxBytes))
		if err == nil {
			err = json.Unmarshal(body.Bytes(), &in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		out, err := serve(req.Context(), in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out) // a caller that misses the answer asks again
	}
}

func (r *Replica) callPeer(ctx context.Context, peer election.Replica, path string, in, out any) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, peer.URL+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	known, _ := r.election.Leader()
	r.election.Sign(req, known, peer)
	resp, err := r.peers.Do(req)
	if err != nil {
		return fmt.Errorf("replica %s does not answer: %w", peer.ID, err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return fmt.Errorf("replica %s broke off its answer: %w", peer.ID, err)
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("replica %s answered %s: %.*s", peer.ID, resp.Status, maxPeerError, bytes.TrimSpace(body))
	}
	return json.Unmarshal(body, out)
}
