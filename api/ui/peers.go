package ui

import (
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/api/auth"
	v1 "github.com/berth-scheduler/berth/api/v1"
)

// A page whose replica has died goes on through the others. To be let in there it shows a pass: the proof
// that a replica served this session at the page's origin. No other site can read one, and it outlives its replica.
const passHeader = "Berth-Pass"

func passPurpose(origin string) string { return "dashboard origin " + origin }

func ownOrigin(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func issuePass(r *request) string {
	return auth.Seal(r.session.Secret, passPurpose(ownOrigin(r.Request)), time.Now().Add(sessionLife))
}

// admitPeer reports whether the request has a pass, and if so lets its page read the answer.
func (d *dashboard) admitPeer(w http.ResponseWriter, r *request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	if pass, valid := d.Tokens.Unseal(r.Header.Get(passHeader), passPurpose(origin)); !valid || pass.Secret != r.session.Secret {
		return false
	}
	allowOrigin(w, origin)
	w.Header().Set("Access-Control-Expose-Headers", strings.Join([]string{healthHeader, v1.LogOffsetHeader, v1.LogCompleteHeader}, ", "))
	return true
}

// preflight lets any page try its pass. A browser sends neither pass nor cookie yet, so the request that follows is what is judged.
func preflight(w http.ResponseWriter, r *http.Request) {
	allowOrigin(w, r.Header.Get("Origin"))
	w.Header().Set("Access-Control-Allow-Headers", passHeader)
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}

func allowOrigin(w http.ResponseWriter, origin string) {
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Allow-Credentials", "true")
	w.Header().Set("Vary", "Origin")
}

// otherReplicas returns the origins of the other replicas: the peers, to which the browser sends this page's cookie, and the rest.
func (d *dashboard) otherReplicas(r *http.Request) (peers, elsewhere []string) {
	own, err := url.Parse(ownOrigin(r))
	if err != nil {
		return nil, nil
	}
	status := d.Replicas(r.Context())
	for _, replica := range status.Replicas {
		other, err := url.Parse(replica.URL)
		if err != nil || replica.ID == status.Self {
			continue
		}
		if own.Hostname() == "localhost" && net.ParseIP(other.Hostname()).IsLoopback() {
			other.Host = net.JoinHostPort("localhost", other.Port())
		}
		if origin := other.Scheme + "://" + other.Host; other.Scheme == own.Scheme && other.Hostname() == own.Hostname() {
			peers = append(peers, origin)
		} else {
			elsewhere = append(elsewhere, origin)
		}
	}
	return peers, elsewhere
}

func securityPolicy(peers []string) string {
	return "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; " +
		"frame-ancestors 'none'; connect-src " + strings.Join(slices.Concat([]string{"'self'"}, peers), " ")
}
