package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

// AdminName is the name of the token that is not in the file.
const AdminName = "admin"

const followEvery = 2 * time.Second

// Tokens is the set of valid tokens. It is safe for concurrent use.
type Tokens struct {
	fixed   []entry
	file    string
	current atomic.Pointer[loaded]
	reload  sync.Mutex
}

type entry struct {
	Token
	digest [sha256.Size]byte
}

type loaded struct {
	entries []entry
	problem error
}

// New returns an admin token, the tokens in a file, or both. There must be at least one.
func New(adminSecret, file string) (*Tokens, error) {
	t := &Tokens{file: file}
	if secret := strings.TrimSpace(adminSecret); secret != "" {
		if err := checkSecret(secret); err != nil {
			return nil, fmt.Errorf("the admin token: %w", err)
		}
		t.fixed = []entry{{Token{Name: AdminName, Role: Admin}, sha256.Sum256([]byte(secret))}}
	}
	t.current.Store(&loaded{entries: t.fixed})
	if err := t.Reload(); err != nil {
		return nil, err
	}
	if len(t.current.Load().entries) == 0 {
		return nil, errors.New("the API needs a token: set BERTH_TOKEN, or name a file that lists some")
	}
	return t, nil
}

// Lookup returns the token of a secret, in a time that tells nothing of the valid ones.
func (t *Tokens) Lookup(secret string) (Token, bool) {
	digest, entries, found := sha256.Sum256([]byte(secret)), t.current.Load().entries, -1
	for i := range entries {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], entries[i].digest[:]), i, found)
	}
	if found < 0 || secret == "" {
		return Token{}, false
	}
	return entries[found].Token, true
}

// Reload reads the file again. If that fails, the tokens stay as they were.
func (t *Tokens) Reload() error {
	if t.file == "" {
		return nil
	}
	t.reload.Lock()
	defer t.reload.Unlock()
	var entries []entry
	text, err := os.ReadFile(t.file)
	if err == nil {
		entries, err = parseFile(text, t.fixed)
	}
	if err != nil {
		entries, err = t.current.Load().entries, fmt.Errorf("the token file %s: %w", t.file, err)
	}
	t.current.Store(&loaded{entries, err})
	return err
}

// Problem returns why the last reload failed, or nil.
func (t *Tokens) Problem() error { return t.current.Load().problem }

// Follow reloads the file every two seconds until the context ends, and logs what changes.
func (t *Tokens) Follow(ctx context.Context, log hclog.Logger) {
	ticks := time.Tick(followEvery)
	for t.file != "" {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		before := t.current.Load()
		if err := t.Reload(); err != nil {
			if before.problem == nil || before.problem.Error() != err.Error() {
				log.Error("the earlier tokens stay in force", "error", err)
			}
		} else if now := t.current.Load(); !slices.Equal(before.entries, now.entries) {
			log.Info("tokens reloaded", "count", len(now.entries))
		}
	}
}
