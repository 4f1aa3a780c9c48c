package backend

import (
	"cmp"
	"slices"
	"time"
)

// maxSignOuts bounds what one token can have stored.
const maxSignOuts = 100

// Session names one sign-in to the dashboard. Nothing in it helps to sign in.
type Session struct {
	ID string `json:"id"`
	// Until is when it ends by itself, in seconds since 1970.
	Until int64 `json:"until"`
}

// SignOuts are the sessions of one token that were ended early. The zero value has none.
type SignOuts struct {
	Sessions []Session `json:"sessions"`
	// Floor stands for the oldest, for which there was no room: every session that lasts no longer than this has ended.
	Floor int64 `json:"floor,omitempty"`
}

// Has reports whether a session has been ended.
func (s SignOuts) Has(session Session) bool {
	return session.Until <= s.Floor || slices.Contains(s.Sessions, session)
}

// With returns a copy that has one more session. Those that expired a day ago, and so by every replica's clock, are dropped.
func (s SignOuts) With(session Session, now time.Time) SignOuts {
	expired := now.Add(-24 * time.Hour).Unix()
	s.Sessions = slices.DeleteFunc(slices.Concat(s.Sessions, []Session{session}), func(o Session) bool { return o.Until < expired })
	slices.SortStableFunc(s.Sessions, func(a, b Session) int { return cmp.Compare(a.Until, b.Until) })
	if extra := len(s.Sessions) - maxSignOuts; extra > 0 {
		s.Floor, s.Sessions = max(s.Floor, s.Sessions[extra-1].Until), s.Sessions[extra:]
	}
	return s
}
