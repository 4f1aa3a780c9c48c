package backend

import (
	"fmt"
	"testing"
	"time"
)

func TestEverySignOutHoldsThoughOnlySoManyAreKept(t *testing.T) {
	now := time.Now()
	session := func(i int) Session { return Session{fmt.Sprint("s", i), now.Unix() + int64(i)} }
	var ended SignOuts
	for i := range 3 * maxSignOuts {
		ended = ended.With(session(i), now)
	}
	for i := range 3 * maxSignOuts {
		if !ended.Has(session(i)) {
			t.Errorf("session %d is back", i)
		}
	}
	if recent := (Session{"other", session(2 * maxSignOuts).Until}); len(ended.Sessions) != maxSignOuts || ended.Has(recent) {
		t.Errorf("%d are kept, with the floor %d", len(ended.Sessions), ended.Floor)
	}
	if later := ended.With(session(3*86400), now.Add(48*time.Hour)); len(later.Sessions) != 1 {
		t.Errorf("two days later, %d are kept", len(later.Sessions))
	}
}
