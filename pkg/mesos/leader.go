package mesos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxRedirects bounds the masters that one search may add to the configured ones.
const maxRedirects = 8

// finalError ends the search for a leader, because no other master would do better.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// onLeader runs try on one master after another until it succeeds: the last leader, then whichever it redirects to,
// then the other configured ones. So a leader that its followers know by another name is still found.
func (c *Client) onLeader(ctx context.Context, try func(master url.URL) error) error {
	queue := append([]url.URL{*c.leader.Load()}, c.masters...)
	var tried []url.URL
	var failures []string
	for len(queue) > 0 && len(tried) < len(c.masters)+maxRedirects {
		master := queue[0]
		queue = queue[1:]
		if slices.Contains(tried, master) {
			continue
		}
		tried = append(tried, master)
		err := try(master)
		if err == nil {
			c.leader.Store(&master)
			return nil
		}
		if _, final := errors.AsType[finalError](err); final {
			return err
		}
		if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusTemporaryRedirect {
			if next, why := c.follow(ctx, master, r.location); why != nil {
				err = why
			} else {
				queue = slices.Insert(queue, 0, next)
			}
		}
		failures = append(failures, fmt.Sprintf("%s: %v", master.String(), err))
		if ctx.Err() != nil {
			break
		}
	}
	return fmt.Errorf("no leading Mesos master answered (%s)", strings.Join(failures, "; "))
}

// distrust makes the next search begin at another master, since a frozen one is slow to fail.
func (c *Client) distrust(master url.URL) {
	c.leader.Store(&c.masters[(slices.Index(c.masters, master)+1)%len(c.masters)])
}

// follow returns the master that a redirect leads to. Mesos names no scheme, so the scheme never changes.
func (c *Client) follow(ctx context.Context, from url.URL, location string) (url.URL, error) {
	parsed, err := url.Parse(location)
	if err != nil || parsed.Host == "" {
		return url.URL{}, fmt.Errorf("it redirects to %q, which names no master", location)
	}
	to := url.URL{Scheme: from.Scheme, Host: strings.ToLower(parsed.Host)}
	if i := slices.IndexFunc(c.masters, func(m url.URL) bool { return m.Host == to.Host }); i >= 0 {
		return c.masters[i], nil
	}
	if c.authorization == "" {
		return to, nil
	}
	if address, ok := c.configuredAddress(ctx, to); ok {
		if to.Scheme == "http" {
			to.Host = address // no certificate vouches for the name, so a second lookup must not decide
		}
		return to, nil
	}
	return url.URL{}, fmt.Errorf("it redirects to %s, and credentials go only to configured masters: add that URL to --mesos", to.String())
}

// configuredAddress finds an IP and port that the target shares with a configured master, as when one DNS name covers them all.
func (c *Client) configuredAddress(ctx context.Context, target url.URL) (string, bool) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	// A name that does not resolve has no address to share.
	lookUp := func(u url.URL) []string {
		ips, _ := net.DefaultResolver.LookupHost(ctx, u.Hostname())
		return ips
	}
	for _, master := range c.masters {
		if master.Scheme != target.Scheme || master.Port() != target.Port() {
			continue
		}
		known := lookUp(master)
		for _, ip := range lookUp(target) {
			if slices.Contains(known, ip) {
				return net.JoinHostPort(ip, target.Port()), true
			}
		}
	}
	return "", false
}
