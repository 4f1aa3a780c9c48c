package mesos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	pb "github.com/berth-scheduler/berth/pkg/mesos/mesospb"
)

const (
	// headStart is how long the last leader is asked alone.
	headStart = 20 * time.Millisecond
	// askAgainAfter is how often a search asks again those that have said no, while it waits for a slow one.
	askAgainAfter = 200 * time.Millisecond
	// searchTimeout lets a busy leader answer.
	searchTimeout = 10 * time.Second
	// maxRedirects bounds the masters that redirects may add to one search.
	maxRedirects = 8
)

var errNoAnswer = errors.New("no answer")

// search looks for the leading master. It asks all masters at once, so that one that is frozen or cut off delays nothing.
// Only the goroutine of findLeader touches its fields.
type search struct {
	client *Client
	ctx    context.Context

	// results brings what each piece of background work has found, as a function that records it.
	results chan func()
	running int

	failures  map[url.URL]error // the latest of each master; errNoAnswer while it is being asked for the first time
	asking    map[url.URL]bool
	resolved  map[url.URL]bool
	redirects int
	listing   bool
	listErr   error

	leader url.URL
	info   *pb.MasterInfo
	found  bool
}

// findLeader returns the first master that answers as the leader. It fails once all have said no, or after searchTimeout.
func (c *Client) findLeader(ctx context.Context) (url.URL, *pb.MasterInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	s := &search{
		client: c, ctx: ctx, results: make(chan func()),
		failures: map[url.URL]error{}, asking: map[url.URL]bool{}, resolved: map[url.URL]bool{},
	}
	if last := c.leader.Load(); last != nil {
		s.ask(*last)
		s.collect(headStart)
	}
	for !s.found && ctx.Err() == nil {
		s.askAll()
		if s.collect(askAgainAfter); s.running == 0 {
			break
		}
	}
	if !s.found {
		return url.URL{}, nil, s.failure()
	}
	c.leader.Store(&s.leader)
	return s.leader, s.info, nil
}

func (s *search) inBackground(work func() (record func())) {
	s.running++
	go func() {
		select {
		case s.results <- work():
		case <-s.ctx.Done():
		}
	}()
}

// collect records results until the leader is found, nothing runs, or the time is up.
func (s *search) collect(limit time.Duration) {
	for up := time.After(limit); !s.found && s.running > 0; s.running-- {
		select {
		case record := <-s.results:
			record()
		case <-up:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *search) askAll() {
	for master, slow := range s.asking {
		if slow && !s.resolved[master] {
			s.resolved[master] = true
			s.askEachAddress(master)
		}
	}
	for _, master := range slices.Concat(s.client.masters.known(), slices.Collect(maps.Keys(s.failures))) {
		s.ask(master)
	}
	if s.listing {
		return
	}
	s.listing = true
	s.inBackground(func() func() {
		err := s.client.masters.refresh(s.ctx)
		return func() {
			s.listing, s.listErr = false, err
			s.askNew(s.client.masters.known()...)
		}
	})
}

// askEachAddress gets past a frozen master whose DNS name also covers the others. Under https only the name will do.
func (s *search) askEachAddress(master url.URL) {
	if master.Scheme != "http" {
		return
	}
	s.inBackground(func() func() {
		addresses := addressesOf(s.ctx, master)
		return func() {
			if len(addresses) > 1 {
				s.askNew(addresses...)
			}
		}
	})
}

func (s *search) askNew(masters ...url.URL) {
	for _, master := range masters {
		if s.failures[master] == nil {
			s.ask(master)
		}
	}
}

func (s *search) ask(master url.URL) {
	if s.asking[master] {
		return
	}
	s.asking[master] = true
	if s.failures[master] == nil {
		s.failures[master] = errNoAnswer
	}
	s.inBackground(func() func() {
		answer, err := s.client.askMaster(s.ctx, master, pb.MasterCall_GET_MASTER)
		if err == nil {
			return func() { s.leader, s.info, s.found = master, answer.GetGetMaster().GetMasterInfo(), true }
		}
		next, err := s.client.follow(s.ctx, master, err)
		return func() {
			if s.ctx.Err() == nil {
				s.asking[master], s.failures[master] = false, err
			}
			if next != nil && s.failures[*next] == nil && s.redirects < maxRedirects {
				s.redirects++
				s.ask(*next)
			}
		}
	})
}

// failure names the masters in a fixed order, so that the same trouble gives the same words.
func (s *search) failure() error {
	var causes []string
	for master, err := range s.failures {
		causes = append(causes, fmt.Sprintf("%s: %v", master.String(), err))
	}
	slices.Sort(causes)
	if s.listErr != nil {
		causes = append(causes, s.listErr.Error())
	} else if len(causes) == 0 {
		causes = append(causes, fmt.Sprintf("%v: %v", s.client.masters.zooKeeper, errNoAnswer))
	}
	return fmt.Errorf("no leading Mesos master answered (%s)", strings.Join(causes, "; "))
}

// follow returns the master that a refusal redirects to, if it may be asked, and what to say of the refusal.
// Mesos names no scheme, so the scheme never changes.
func (c *Client) follow(ctx context.Context, from url.URL, refused error) (*url.URL, error) {
	r, ok := errors.AsType[*refusal](refused)
	if !ok || r.status != http.StatusTemporaryRedirect {
		return nil, refused
	}
	parsed, err := url.Parse(r.location)
	if err != nil || parsed.Host == "" {
		return nil, fmt.Errorf("it redirects to %q, which names no master", r.location)
	}
	to, known := url.URL{Scheme: from.Scheme, Host: strings.ToLower(parsed.Host)}, c.masters.known()
	refused = fmt.Errorf("it redirects to %s", to.String())
	if i := slices.IndexFunc(known, func(m url.URL) bool { return m.Host == to.Host }); i >= 0 {
		return new(known[i]), refused
	}
	if c.masters.zooKeeper != nil {
		return nil, refused // ZooKeeper lists the leader, perhaps under another name
	}
	if c.authorization == "" {
		return &to, refused
	}
	if address, ok := sharedAddress(ctx, to, known); ok {
		if to.Scheme == "http" {
			to.Host = address // no certificate vouches for the name, so a second lookup must not decide
		}
		return &to, refused
	}
	return nil, fmt.Errorf("%w, and credentials go only to configured masters: add that URL to --mesos", refused)
}

// sharedAddress finds an IP and port that the target shares with a known master, as when one DNS name covers them all.
func sharedAddress(ctx context.Context, target url.URL, known []url.URL) (string, bool) {
	addresses := addressesOf(ctx, target)
	for _, master := range known {
		if master.Path = ""; master.Scheme != target.Scheme || master.Port() != target.Port() {
			continue
		}
		for _, address := range addressesOf(ctx, master) {
			if slices.Contains(addresses, address) {
				return address.Host, true
			}
		}
	}
	return "", false
}
