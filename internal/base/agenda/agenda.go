// Package agenda orders keys by the time, or the rank, at which each is due.
package agenda

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// Agenda holds at most one time for each key. Keys that are due together come out in the order
// in which they were added. The zero value is empty.
type Agenda[K comparable, T cmp.Ordered] struct {
	entries map[K]*entry[K, T]
	order   *btree.BTreeG[*entry[K, T]]
	added   uint64
}

type entry[K comparable, T cmp.Ordered] struct {
	key    K
	at     T
	serial uint64
}

func earlier[K comparable, T cmp.Ordered](a, b *entry[K, T]) bool {
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

// Set adds a key, or replaces its time.
func (a *Agenda[K, T]) Set(key K, at T) {
	e := a.entries[key]
	switch {
	case e != nil && e.at == at:
		return
	case e != nil:
		a.order.Delete(e)
		e.at = at
	default:
		if a.entries == nil {
			a.entries = map[K]*entry[K, T]{}
			a.order = btree.NewBTreeGOptions(earlier[K, T], btree.Options{NoLocks: true})
		}
		a.added++
		e = &entry[K, T]{key, at, a.added}
		a.entries[key] = e
	}
	a.order.Set(e)
}

// By makes a key due no later than at.
func (a *Agenda[K, T]) By(key K, at T) {
	if e := a.entries[key]; e == nil || at < e.at {
		a.Set(key, at)
	}
}

// Remove takes a key out, if it is there.
func (a *Agenda[K, T]) Remove(key K) {
	if e := a.entries[key]; e != nil {
		a.order.Delete(e)
		delete(a.entries, key)
	}
}

// Has reports whether the key is there.
func (a *Agenda[K, T]) Has(key K) bool { return a.entries[key] != nil }

// Len counts the keys.
func (a *Agenda[K, T]) Len() int { return len(a.entries) }

// First returns the earliest key with its time, if there is one.
func (a *Agenda[K, T]) First() (key K, at T, ok bool) {
	if len(a.entries) == 0 {
		return key, at, false
	}
	e, _ := a.order.Min()
	return e.key, e.at, true
}

// Next returns the earliest time, or limit if that is earlier or there is none.
func (a *Agenda[K, T]) Next(limit T) T {
	if _, at, ok := a.First(); ok {
		return min(at, limit)
	}
	return limit
}

// Pop removes and returns the earliest key, if it is due by now.
func (a *Agenda[K, T]) Pop(now T) (key K, due bool) {
	first, at, ok := a.First()
	if !ok || at > now {
		return key, false
	}
	a.order.PopMin()
	delete(a.entries, first)
	return first, true
}

// All yields the keys, earliest first. It must not be used across a change.
func (a *Agenda[K, T]) All() iter.Seq[K] {
	return func(yield func(K) bool) {
		if a.order != nil {
			a.order.Scan(func(e *entry[K, T]) bool { return yield(e.key) })
		}
	}
}
