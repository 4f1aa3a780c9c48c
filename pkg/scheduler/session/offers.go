package session

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/scheduler/protocol"
	"github.com/berth-scheduler/berth/pkg/state"
)

const (
	stepPlacements = 2500
	// An offer that no waiting task can use is kept this long, for a spread that needs others beside it.
	offerHold = 500 * time.Millisecond
	// Offers are kept this long after the last launch, so that a stream of small jobs does not revive for each.
	idleLinger = 20 * time.Millisecond
	// Work that waited through a failover arrives within this time of subscribing.
	subscribeLinger = 250 * time.Millisecond
	longFilter      = 5 * time.Minute

	reviveEvery = 200 * time.Millisecond
	reviveBurst = 5
	// While work waits, REVIVE is repeated, because one can be lost and filters can hide freed resources.
	firstReviveRepeat = time.Second
	maxReviveRepeat   = time.Minute
)

// offerPolicy decides when to ask for offers and when to hand them back.
type offerPolicy struct {
	due        state.Time
	suppressed bool
	idleAt     state.Time
	// outpaced is set when the last step left tasks unplaced for lack of time, not of room.
	outpaced bool

	revives    *rate.Limiter
	revivedFor uint64     // the placer's Demand.Changes at the last REVIVE
	repeatAt   state.Time // of the next REVIVE that nothing new asks for; zero before the first
	repeatWait time.Duration
}

func newOfferPolicy(now state.Time) offerPolicy {
	return offerPolicy{due: now, idleAt: now.Add(subscribeLinger), revives: rate.NewLimiter(rate.Every(reviveEvery), reviveBurst), repeatWait: firstReviveRepeat}
}

func (p *offerPolicy) mayReviveAt(now state.Time) state.Time {
	if lack := 1 - p.revives.TokensAt(now.Std()); lack > 0 {
		return now.Add(time.Duration(lack*float64(reviveEvery)) + time.Millisecond)
	}
	return now
}

// Suppressed reports whether Berth has asked for no offers.
func (s *Session) Suppressed() bool { return s.offers.suppressed }

func (s *Session) mayPlace() bool {
	return s.applier.MayKill() && s.applier.MayPlace() && s.now() >= s.launchAt
}

func (s *Session) place() {
	p, now, placed := &s.offers, s.now(), 0
	if p.outpaced = false; !s.mayPlace() {
		return
	}
	for _, launch := range s.placer.Place(now, stepPlacements) {
		s.applier.Call(s.applier.Launch(launch))
		for _, assigned := range launch.Tasks {
			s.reconciler.inFlight[assigned.Task.ID] = true
		}
		placed += len(launch.Tasks)
		p.outpaced, p.idleAt, p.repeatWait = placed >= stepPlacements, max(p.idleAt, now.Add(idleLinger)), firstReviveRepeat
		p.repeatAt = min(p.repeatAt, now.Add(firstReviveRepeat))
	}
}

func (s *Session) manageOffers(releases Releases) {
	p, now, paused := &s.offers, s.now(), s.state.Control().Brake.Pauses()
	demand := s.placer.Demand(now)
	wanted, changes := releases.OffersWanted()
	demand.Waiting, demand.Changes = demand.Waiting || wanted, demand.Changes+changes
	if p.due = state.Never; !paused && demand.Wake > now {
		p.due = demand.Wake
	}
	if p.repeatAt == 0 {
		s.revive(demand) // filters may be left from an earlier leader
	}
	if demand.Waiting && !paused {
		s.seekOffers(demand)
	} else {
		s.shedOffers()
	}
	s.decline(now.Add(-offerHold))
	if held, oldest := s.placer.Held(); held > 0 {
		p.due = min(p.due, oldest.Add(offerHold))
	}
}

func (s *Session) seekOffers(demand placement.Demand) {
	p, now := &s.offers, s.now()
	p.idleAt = max(p.idleAt, now.Add(idleLinger))
	at := p.repeatAt
	if p.suppressed || demand.Changes != p.revivedFor {
		at, p.repeatWait = now, firstReviveRepeat
	}
	if at = max(at, p.mayReviveAt(now)); at > now {
		p.due = min(p.due, at)
	} else if held, _ := s.placer.Held(); held == 0 || !demand.More || !s.mayPlace() {
		s.revive(demand)
		p.due = min(p.due, p.repeatAt)
	}
}

func (s *Session) revive(demand placement.Demand) {
	p := &s.offers
	s.applier.Call(protocol.Revive{})
	p.revives.ReserveN(s.now().Std(), 1)
	p.suppressed, p.revivedFor = false, demand.Changes
	p.repeatAt, p.repeatWait = s.now().Add(p.repeatWait), min(2*p.repeatWait, maxReviveRepeat)
}

// shedOffers suppresses only once a REVIVE is allowed, so that new work never waits for the rate limit.
func (s *Session) shedOffers() {
	p := &s.offers
	if !p.suppressed {
		if at := max(p.idleAt, p.mayReviveAt(s.now())); at > s.now() {
			p.due = min(p.due, at)
			return
		}
		p.suppressed = true
		s.applier.Call(protocol.Suppress{})
	}
	s.decline(state.Never)
}

func (s *Session) decline(heldSince state.Time) {
	if held, oldest := s.placer.Held(); held > 0 && oldest <= heldSince {
		s.applier.Call(protocol.Decline{Offers: s.placer.Release(heldSince), Refuse: longFilter})
	}
}
