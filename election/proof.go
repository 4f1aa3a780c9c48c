package election

import (
	"context"
	"crypto/ed25519"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-scheduler/berth/internal/base/share"
)

// A replica proves itself to another with two things. The term's token shows that it follows the same election.
// A signature shows that it is a registered process: each makes a key when it starts, and registers only the public
// half. So reading etcd is not enough to pass for a replica, nothing has to be configured, and nothing is rotated.
//
// A signature is for one term and one recipient's URL. Whoever takes over a dead replica's address can use it nowhere.
//
// Replicas of a release without keys cannot sign. For as long as one is registered, the token alone is accepted.
const (
	proofHeader = "Berth-Replica"
	// rosterLife is how long a list of the replicas can vouch that one of them cannot sign.
	rosterLife  = time.Second
	rosterPause = 20 * time.Millisecond
)

var keyEncoding = base64.RawURLEncoding

// proofs is what a replica knows for signing and verifying.
type proofs struct {
	private ed25519.PrivateKey
	reads   share.Values[struct{}]

	mu sync.Mutex
	// keys holds the last registered key of each ID. One stays when its registration lapses, so that replicas know
	// each other through an outage of etcd.
	keys     map[string]string
	unsigned bool // a replica without a key was registered at readAt
	readAt   time.Time
	// Signing and verifying would cost more than the rest of a forwarded write, so both are done once a term.
	token    string
	signed   map[string]string // proofs by recipient
	verified map[string]bool   // by proof
}

// newProofs also returns the public key to register.
func newProofs() (*proofs, string) {
	public, private, _ := ed25519.GenerateKey(nil) // it fails only with a reader of the caller's
	return &proofs{private: private, keys: map[string]string{}}, keyEncoding.EncodeToString(public)
}

func statement(token, recipientURL string) []byte {
	return []byte("berth replica\x00" + token + "\x00" + recipientURL)
}

func (p *proofs) enterTerm(token string) {
	if p.signed == nil || p.token != token {
		p.token, p.signed, p.verified = token, map[string]string{}, map[string]bool{}
	}
}

func (p *proofs) sign(publicKey, token, recipientURL string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.enterTerm(token); p.signed[recipientURL] == "" {
		p.signed[recipientURL] = publicKey + " " + keyEncoding.EncodeToString(ed25519.Sign(p.private, statement(token, recipientURL)))
	}
	return p.signed[recipientURL]
}

func (p *proofs) accept(proof, token, ownURL string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if proof == "" {
		return p.unsigned && time.Since(p.readAt) < rosterLife
	}
	if p.enterTerm(token); p.verified[proof] {
		return true
	}
	key, signature, _ := strings.Cut(proof, " ")
	for _, registered := range p.keys {
		if registered != key {
			continue
		}
		public, _ := keyEncoding.DecodeString(key)
		signed, _ := keyEncoding.DecodeString(signature)
		if len(public) == ed25519.PublicKeySize && ed25519.Verify(public, statement(token, ownURL), signed) {
			p.verified[proof] = true
			return true
		}
	}
	return false
}

// learn takes the registry as it has just been read.
func (p *proofs) learn(registered []Replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsigned, p.readAt = slices.ContainsFunc(registered, func(r Replica) bool { return r.Key == "" }), time.Now()
	for _, r := range registered {
		p.keys[r.ID] = r.Key
	}
}

func (l Leader) credential() string { return "Replica " + l.Token }

// Sign marks a request to another replica as coming from this one, which knows that leader.
func (e *Election) Sign(r *http.Request, leader Leader, recipient Replica) {
	r.Header.Set("Authorization", leader.credential())
	r.Header.Set(proofHeader, e.proofs.sign(e.self.Key, leader.Token, recipient.URL))
}

// Authentic reports whether r was signed for this replica and the current leader. Since the sender may have learned
// of a new leader first, or have only just registered, it waits a moment before it says no.
func (e *Election) Authentic(r *http.Request) bool {
	ctx, cancel := e.etcd.WithTimeout(r.Context(), quietLimit)
	defer cancel()
	for {
		leader, changed := e.Leader()
		if leader.Token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(leader.credential())) == 1 {
			return e.awaitProof(ctx, r.Header.Get(proofHeader), leader.Token)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// awaitProof reads the registry again until it bears a proof out. However many ask, they share few reads.
func (e *Election) awaitProof(ctx context.Context, proof, token string) bool {
	for pause := time.Duration(0); !e.proofs.accept(proof, token, e.self.URL); pause = rosterPause {
		if !e.etcd.Pause(ctx, pause) {
			return false
		}
		_, _ = e.proofs.reads.Get(ctx, "", func() (struct{}, error) { // after an error, the next round tries again
			_, err := e.Replicas(ctx)
			return struct{}{}, err
		})
	}
	return true
}
