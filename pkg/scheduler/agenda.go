package scheduler

import (
	"container/heap"

	"github.com/berth-scheduler/berth/pkg/state"
)

// agenda holds at most one time for each key. Keys that are due together come out in the order they were set.
type agenda[K comparable] struct {
	entries map[K]*appointment[K]
	order   appointments[K]
	serial  uint64
}

type appointment[K comparable] struct {
	key    K
	at     state.Time
	serial uint64
	index  int
}

// set replaces a key's time. state.Never removes the key.
func (a *agenda[K]) set(key K, at state.Time) {
	entry, known := a.entries[key]
	switch {
	case known && at == state.Never:
		heap.Remove(&a.order, entry.index)
		delete(a.entries, key)
	case known:
		entry.at = at
		heap.Fix(&a.order, entry.index)
	case at != state.Never:
		if a.entries == nil {
			a.entries = map[K]*appointment[K]{}
		}
		a.serial++
		entry = &appointment[K]{key: key, at: at, serial: a.serial}
		a.entries[key] = entry
		heap.Push(&a.order, entry)
	}
}

// by makes a key due no later than at.
func (a *agenda[K]) by(key K, at state.Time) {
	if entry, known := a.entries[key]; !known || at < entry.at {
		a.set(key, at)
	}
}

func (a *agenda[K]) has(key K) bool { return a.entries[key] != nil }

func (a *agenda[K]) next() state.Time {
	if len(a.order) == 0 {
		return state.Never
	}
	return a.order[0].at
}

// pop removes and returns the earliest key that is due.
func (a *agenda[K]) pop(now state.Time) (key K, due bool) {
	if len(a.order) == 0 || a.next() > now {
		return key, false
	}
	key = a.order[0].key
	a.set(key, state.Never)
	return key, true
}

type appointments[K comparable] []*appointment[K]

func (h appointments[K]) Len() int { return len(h) }

func (h appointments[K]) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	return h[i].serial < h[j].serial
}

func (h appointments[K]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *appointments[K]) Push(x any) {
	entry := x.(*appointment[K])
	entry.index = len(*h)
	*h = append(*h, entry)
}

func (h *appointments[K]) Pop() any {
	last := len(*h) - 1
	entry := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return entry
}
