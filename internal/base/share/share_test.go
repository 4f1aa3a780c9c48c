package share

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestAValueIsComputedOnceForAllWhoComeWhileItIsMadeOrKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		values, computed := Values[int]{Keep: time.Minute}, 0
		expect := func(key string, want int) {
			got, err := values.Get(t.Context(), key, func() (int, error) { time.Sleep(time.Second); computed++; return computed, nil })
			if got != want || err != nil {
				t.Errorf("%s is %d, %v; want %d", key, got, err, want)
			}
		}
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { expect("a", 1) })
		}
		callers.Wait()
		expect("b", 2)
		expect("a", 1)
		time.Sleep(time.Minute)
		expect("a", 3)
	})
}

func TestNeitherAnErrorNorALeaverSpoilsTheNextCallersValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		values := Values[string]{Keep: time.Minute}
		if _, err := values.Get(t.Context(), "a", func() (string, error) { return "", errors.ErrUnsupported }); err == nil {
			t.Error("the error is lost")
		}
		leaving, leave := context.WithTimeout(t.Context(), time.Second)
		defer leave()
		go func() {
			_, _ = values.Get(leaving, "a", func() (string, error) { <-leaving.Done(); return "a part", nil })
		}()
		synctest.Wait()
		if got, err := values.Get(t.Context(), "a", func() (string, error) { return "whole", nil }); got != "whole" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
