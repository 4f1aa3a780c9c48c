// Package failure sorts the ways in which a request fails, in terms that belong to no protocol.
package failure

import (
	"errors"
	"fmt"
)

// Kind tells a caller what to do about a failure.
type Kind int

// The kinds of failure.
const (
	Internal        Kind = iota // a fault of Berth's own
	BadInput                    // the request is malformed
	Unauthenticated             // there is no valid token
	Forbidden                   // by the token's role or prefix, or by the operator's policy
	NotFound                    // there is no such thing
	Conflict                    // it is not possible in the present state
	Stale                       // the job no longer has the tag that was required
	Full                        // the store, or a limit on jobs or runs, leaves no room
	TooMany                     // the token has too many streams open
	TooEarly                    // the task has not started
	AgentFailed                 // the task's agent cannot be read
	Unsupported                 // this replica is not set up for it
	Unavailable                 // another replica, or a later try, may succeed; a write may have taken effect
)

type failure struct {
	kind    Kind
	message string
}

func (f *failure) Error() string { return f.message }

// Errorf returns an error of this kind. Its message is for the user, and names the cause.
func (k Kind) Errorf(format string, args ...any) error {
	return &failure{k, fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of an error that Errorf made, and Internal for any other.
func KindOf(err error) Kind {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.kind
	}
	return Internal
}
