// Package share computes a value once for all who want it at about the same time.
package share

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

// Values shares values by key. The zero value is ready for use, and shares only a computation that is under way.
// Callers must not change a value.
type Values[V any] struct {
	// Keep is how long a value is also given to those who come later. Memory is bounded by what can be computed in that time.
	Keep time.Duration

	flights singleflight.Group
	kept    sync.Map
}

// result is abandoned if the caller who computed it left meanwhile, which may have cut it short.
type result[V any] struct {
	value     V
	abandoned bool
}

// Get returns the key's value. If nobody has it or is computing it, it calls compute on this goroutine.
// An error goes to those who waited, and is not kept.
func (s *Values[V]) Get(ctx context.Context, key string, compute func() (V, error)) (V, error) {
	for {
		shared, err, _ := s.flights.Do(key, func() (any, error) {
			if kept, found := s.kept.Load(key); found {
				return kept, nil
			}
			value, err := compute()
			r := result[V]{value, ctx.Err() != nil}
			if err == nil && !r.abandoned && s.Keep > 0 {
				s.kept.Store(key, r)
				time.AfterFunc(s.Keep, func() { s.kept.Delete(key) })
			}
			return r, err
		})
		r := shared.(result[V])
		if !r.abandoned || ctx.Err() != nil {
			return r.value, err
		}
	}
}
