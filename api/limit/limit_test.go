package limit

import (
	"context"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-scheduler/berth/api/failure"
)

func admit(t *testing.T, l *Limiter, token string) *Request {
	t.Helper()
	r, err := l.Admit(token)
	allowed(t, err)
	return r
}

func allowed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused returns how long the error says to wait.
func refused(t *testing.T, err error) time.Duration {
	t.Helper()
	if failure.KindOf(err) != failure.TooMany || failure.RetryAfter(err) <= 0 {
		t.Fatalf("got %v", err)
	}
	return failure.RetryAfter(err)
}

func errorOf[T any](_ T, err error) error { return err }

func TestATokenPastItsRateIsToldWhenToReturnAndOthersGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Defaults(2))
		for range 20_000 {
			admit(t, l, "busy").End()
		}
		wait := refused(t, errorOf(l.Admit("busy")))
		admit(t, l, "other").End()
		time.Sleep(wait)
		admit(t, l, "busy").End()
	})
}

func TestAFullReplicaStillAdmitsATokenThatHasLittleOpen(t *testing.T) {
	l := New(Defaults(2))
	var last *Request
	for token, want := range []int{4000, 4000, 2300, 100} {
		open := 0
		for ; open <= want; open++ {
			r, err := l.Admit(string(rune('a' + token)))
			if err != nil {
				refused(t, err)
				break
			}
			last = r
		}
		if open != want {
			t.Errorf("token %d has %d open, not %d", token, open, want)
		}
	}
	last.End()
	admit(t, l, "d")
}

func TestTokensTakeTurnsHoweverManyRequestsOneHasWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Defaults(2))
		var order []string // guarded by the lane, which has room for one
		var requests sync.WaitGroup
		for _, token := range []string{"a", "a", "a", "a", "b", "b", "c"} {
			r := admit(t, l, token)
			requests.Go(func() {
				defer r.End()
				if err := r.Enter(t.Context(), Large); err != nil {
					t.Error(err)
				}
				order = append(order, token)
				time.Sleep(time.Second)
			})
			synctest.Wait()
		}
		if requests.Wait(); !slices.Equal(order, []string{"a", "b", "c", "a", "b", "a", "a"}) {
			t.Errorf("the order is %v", order)
		}
	})
}

func TestAWaitForATurnEndsWithThePatienceOrTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := New(Defaults(2)), time.Now()
		first, second := admit(t, l, "a"), admit(t, l, "a")
		allowed(t, first.Enter(t.Context(), Read))
		if refused(t, second.Enter(t.Context(), Read)); time.Since(start) != 2*time.Second {
			t.Errorf("it waited %v", time.Since(start))
		}
		gone, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := second.Enter(gone, Read); failure.KindOf(err) != failure.Unavailable || l.InLane(Read) != 1 {
			t.Errorf("got %v, with %d in the lane", err, l.InLane(Read))
		}
		first.End()
		allowed(t, second.Enter(t.Context(), Read))
	})
}

func TestATokenThatNeverStopsItsDryRunsGetsAQuarterOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, worked := New(Defaults(2)), time.Duration(0)
		for start := time.Now(); time.Since(start) < 10*time.Minute; {
			r := admit(t, l, "a")
			if err := r.Enter(t.Context(), Preview); err != nil {
				allowed(t, r.Enter(t.Context(), Write))
				time.Sleep(refused(t, err))
			} else {
				time.Sleep(time.Second)
				worked += time.Second
			}
			r.End()
		}
		if want := 10*time.Second + 10*time.Minute/4; (worked - want).Abs() > 2*time.Second {
			t.Errorf("it worked for %v, not %v", worked, want)
		}
	})
}

func TestLargeBodiesAndAnswersAreBoundAndSmallOnesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Defaults(2))
		for range 2 {
			r := admit(t, l, "a")
			allowed(t, r.Upload(32<<20))
			r.End()
		}
		late := admit(t, l, "a")
		wait := refused(t, late.Upload(32<<20))
		allowed(t, admit(t, l, "a").Upload(freeBytes))
		time.Sleep(wait + time.Millisecond)
		allowed(t, late.Upload(32<<20))
		late.End()

		whole := admit(t, l, "a")
		allowed(t, whole.Hold(1<<30))
		refused(t, admit(t, l, "a").Hold(9<<20))
		allowed(t, admit(t, l, "b").Hold(128<<20))
		allowed(t, admit(t, l, "c").Hold(8<<20))
		refused(t, admit(t, l, "c").Hold(Small+1))
		allowed(t, admit(t, l, "c").Hold(Small))
		time.AfterFunc(time.Second, whole.End)
		allowed(t, admit(t, l, "c").HoldShared(t.Context(), 1<<20))
	})
}

func TestLargeAnswersAreSentAtTheTokensRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := Defaults(2)
		config.Download = Rate{1 << 20, 1 << 20}
		l, start := New(config), time.Now()
		for _, size := range []int{3 << 20, Small} {
			if n, err := admit(t, l, "a").Paced(t.Context(), io.Discard).Write(make([]byte, size)); n != size || err != nil {
				t.Errorf("wrote %d of %d: %v", n, size, err)
			}
		}
		if took := time.Since(start); took != 2*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}
