// Package failure sorts the ways in which a request fails, in terms that belong to no protocol.
package failure

import (
	"errors"
	"fmt"
	"strings"
	"time"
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
	TooMany                     // the token, or this replica, is past a limit for now; nothing was done
	TooLarge                    // the body is past its limit
	TooEarly                    // the task has not started
	AgentFailed                 // the task's agent cannot be read
	Unsupported                 // this replica is not set up for it
	Unavailable                 // another replica, or a later try, may succeed; a write may have taken effect
)

type failure struct {
	kind    Kind
	message string
	wait    time.Duration
}

func (f *failure) Error() string { return f.message }

// Errorf returns an error of this kind. Its message is for the user, and names the cause.
func (k Kind) Errorf(format string, args ...any) error {
	return &failure{kind: k, message: Clip(fmt.Sprintf(format, args...))}
}

// RetryIn returns a TooMany error that tells how long to wait.
func RetryIn(wait time.Duration, format string, args ...any) error {
	return &failure{TooMany, fmt.Sprintf(format, args...), wait}
}

// RetryAfter returns the wait of an error that RetryIn made, and zero for any other.
func RetryAfter(err error) time.Duration {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.wait
	}
	return 0
}

// maxMessage is in bytes.
const maxMessage = 4000

// Clip cuts the middle out of a message that quotes too much. The cause is at one end or the other.
func Clip(message string) string {
	if len(message) <= maxMessage {
		return message
	}
	return strings.ToValidUTF8(message[:maxMessage/2]+" ... "+message[len(message)-maxMessage/2:], "")
}

// KindOf returns the kind of an error that Errorf made, and Internal for any other.
func KindOf(err error) Kind {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.kind
	}
	return Internal
}
