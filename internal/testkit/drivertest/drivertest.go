// Package drivertest stands in for the core in tests of a mesos.Driver, against any master.
package drivertest

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/berth-scheduler/berth/pkg/mesos"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
)

// Patience is how long a test waits for anything, on however busy a machine.
const Patience = time.Minute

// Framework is a Driver whose events are kept until a test takes them.
type Framework struct {
	*mesos.Driver
	Client *mesos.Client
	ID     string

	t       testing.TB
	mu      sync.Mutex
	events  []protocol.Event
	arrived chan struct{}
	stream  protocol.Stream
}

// New returns a Framework that has not connected. A nil checkFence always passes. It closes when the test ends.
func New(t testing.TB, config mesos.Config, checkFence func(context.Context) error) *Framework {
	t.Helper()
	client, err := mesos.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	if checkFence == nil {
		checkFence = func(context.Context) error { return nil }
	}
	f := &Framework{Client: client, ID: client.Name() + "-id", t: t, arrived: make(chan struct{}, 1)}
	f.Driver = mesos.NewDriver(client, checkFence, f.record)
	t.Cleanup(func() {
		f.Close()
		client.Close()
	})
	return f
}

// Start returns a Framework that is subscribed.
func Start(t testing.TB, config mesos.Config) *Framework {
	t.Helper()
	f := New(t, config, nil)
	f.Call(protocol.Connect{FrameworkID: f.ID})
	Next[protocol.Subscribed](f)
	return f
}

func (f *Framework) record(event protocol.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if subscribed, ok := event.(protocol.Subscribed); ok {
		f.stream = subscribed.Stream
	}
	f.events = append(f.events, event)
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}

// Call sends calls on the latest stream.
func (f *Framework) Call(calls ...protocol.Call) {
	f.mu.Lock()
	stream := f.stream
	f.mu.Unlock()
	f.Send(stream, calls)
}

// Untaken returns the events that have arrived and that Next has not returned.
func (f *Framework) Untaken() []protocol.Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.events)
}

// Next takes the earliest event of type E that meets the conditions, waiting for one if need be.
func Next[E protocol.Event](f *Framework, conditions ...func(E) bool) E {
	f.t.Helper()
	deadline := time.After(Patience)
	for {
		event, found := take(f, conditions)
		if found {
			return event
		}
		select {
		case <-f.arrived:
		case <-deadline:
			f.t.Fatalf("no matching %T arrived; status %+v; other events %+v", event, f.Status(), f.Untaken())
		}
	}
}

func take[E protocol.Event](f *Framework, conditions []func(E) bool) (none E, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, untyped := range f.events {
		event, ok := untyped.(E)
		if ok && all(conditions, event) {
			f.events = slices.Delete(f.events, i, i+1)
			return event, true
		}
	}
	return none, false
}

// Eventually waits for a condition that no event announces.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}
