package drill

import (
	"context"
	"errors"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

const (
	// reportPatience is how long Berth may take to report a fault, or its end. It is less than two missed heartbeats take.
	reportPatience = 30 * time.Second
	// outagePatience is how long the status is asked for while no replica runs.
	outagePatience = 300 * time.Millisecond
)

// observer gathers what Berth reports of a fault, as evidence for P10.
type observer struct {
	client   *client.Client
	timeline *timeline
	reports  *[]observation
	// idle makes it gather nothing and wait for nothing, in a soak.
	idle bool
}

// await has ask fill in the observation until its check passes. If it never does, the last answer is the evidence.
func (o observer) await(ctx context.Context, seen observation, ask func(context.Context)) {
	if o.idle {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, reportPatience)
	defer cancel()
	*o.reports = append(*o.reports, seen)
	_ = await(ctx, "Berth's report is right", func(ctx context.Context) error { // the verdict says what is wrong with it
		ask(ctx)
		var v Verdict
		finding := seen.check(&v)
		if v.Outcome == Violated {
			return errors.New(v.Detail)
		}
		o.timeline.note(time.Now(), "%s", finding)
		return nil
	})
}

// ask keeps the previous answer when it gets none, since the last request may be cut short.
func (a *statusAnswer) ask(ctx context.Context, api *client.Client) {
	var status v1.Status
	if status, a.err = api.Status(ctx); a.err == nil {
		a.status = &status
	}
}

// expectListed is called while a fault holds, and returns once the status lists its symptom, or has had its time.
func (o observer) expectListed(ctx context.Context, want symptom) *listing {
	l := &listing{want: want}
	o.await(ctx, l, func(ctx context.Context) { l.ask(ctx, o.client) })
	return l
}

// expectClear is called once the fault is over, and returns when the status lists no more than c allows, or has had its time.
func (o observer) expectClear(ctx context.Context, c clearing) {
	o.await(ctx, &c, func(ctx context.Context) { c.ask(ctx, o.client) })
}

// expectNoStatus is called while no replica runs. It has a client of its own, since the rig's would wait for their return.
func (t *trial) expectNoStatus(ctx context.Context) error {
	api, err := client.New(client.Config{Addrs: t.URLs(), Token: t.Token, Patience: outagePatience})
	if err != nil {
		return err
	}
	defer api.Close()
	s := &unavailability{}
	t.observer().await(ctx, s, func(ctx context.Context) { s.ask(ctx, api) })
	return nil
}

// beforeOrder is called before the leader is ordered to resign or crash, so that an earlier event cannot pass for that order's.
func (o observer) beforeOrder(ctx context.Context, eventType, leader string) (*attribution, error) {
	identity, err := o.client.Identity(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := o.lastEvent(ctx, eventType)
	return &attribution{eventType: eventType, leader: leader, actor: identity.Name, after: earlier.Seq}, err
}

// expectAttributed returns once the event log has the order, or has had its time.
func (o observer) expectAttributed(ctx context.Context, a *attribution) {
	o.await(ctx, a, func(ctx context.Context) {
		var event v1.Event
		if event, a.err = o.lastEvent(ctx, a.eventType); a.err == nil {
			a.event = event
		}
	})
}

// lastEvent returns the zero value if the log has none of the type.
func (o observer) lastEvent(ctx context.Context, eventType string) (v1.Event, error) {
	events, err := o.client.Events(ctx, v1.EventQuery{Type: eventType, Tail: 1})
	if len(events.Items) == 0 {
		return v1.Event{}, err
	}
	return events.Items[len(events.Items)-1], err
}
