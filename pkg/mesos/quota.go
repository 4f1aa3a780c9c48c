package mesos

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/pkg/placement"
	"github.com/berth-scheduler/berth/pkg/resource"
)

const (
	// A master visits every agent for each role that it lists. So a reading that took longer than cheapReading
	// is reused until quotaReuse times its cost has passed.
	cheapReading = 100 * time.Millisecond
	quotaReuse   = 10
	quotaTimeout = 10 * time.Second
)

type quotaReading struct {
	quotas []placement.Quota
	until  time.Time
}

// readQuotas returns the limits on the framework's roles; the allocator applies none of an ancestor's. They only explain why tasks wait, so a
// master that does not tell is no error: one before 1.9 lists no limits, and any hides the roles that its ACLs forbid.
func (c *Client) readQuotas(ctx context.Context, master url.URL) (reading quotaReading) {
	began := time.Now()
	roles, err := c.listRoles(ctx, master)
	if err != nil {
		c.config.Logger.Debug("cannot read the roles' quotas", "master", master.String(), "cause", err)
	}
	for _, role := range roles {
		if quota := role.quota(); len(quota.Limited) > 0 && slices.Contains(c.config.Roles, role.Name) {
			reading.quotas = append(reading.quotas, quota)
		}
	}
	if cost := time.Since(began); cost > cheapReading {
		reading.until = began.Add(quotaReuse * cost)
	}
	return reading
}

// listedRole is an entry of /roles. The operator API lacks these figures: its GET_ROLES adds offers to what is used.
type listedRole struct {
	Name      string
	Allocated map[resource.Kind]float64
	Quota     struct{ Limit map[resource.Kind]float64 }
}

func (c *Client) listRoles(ctx context.Context, master url.URL) ([]listedRole, error) {
	ctx, cancel := context.WithTimeout(ctx, quotaTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, master.String()+"/roles", nil)
	if err != nil {
		return nil, err
	}
	request.Header = c.header()
	request.Header.Set("Accept", "application/json")
	response, err := roundTrip(c.http, request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct{ Roles []listedRole }
	if err := json.NewDecoder(http.MaxBytesReader(nil, response.Body, maxAnswer)).Decode(&answer); err != nil {
		return nil, fmt.Errorf("reading the answer: %w", err)
	}
	return answer.Roles, nil
}

// quota takes what is allocated as used. Mesos also charges the role's idle reservations, but tasks can still have those.
func (r *listedRole) quota() placement.Quota {
	quota := placement.Quota{Role: r.Name}
	for _, kind := range kinds {
		if limit, limited := r.Quota.Limit[kind]; limited && kind != resource.Ports {
			quota.Limited = append(quota.Limited, kind)
			quota.Limit = quota.Limit.With(kind, toMilli(limit))
			quota.Used = quota.Used.With(kind, toMilli(r.Allocated[kind]))
		}
	}
	return quota
}
