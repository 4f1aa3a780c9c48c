// Package agenda orders keys by the time, or the rank, at which each is due.
package agenda

import (
	"iter"

	"github.com/tidwall/btree"
)

// Agenda holds at most one time for each key. Keys that are due together come out in the order
// in which they were added. The zero value is empty.
type Agenda[K comparable, T ~int | ~int64] struct {
	entries map[K]*entry[K]
	order   *btree.BTreeG[*position]
	added   uint64
}

// position has no type parameter, because each instance of the tree costs seconds to compile in every package that can reach it.
type position struct {
	at     int64
	serial uint64
	entry  any
}

type entry[K comparable] struct {
	position
	key K
}

func earlier(a, b *position) bool { return a.at < b.at || a.at == b.at && a.serial < b.serial }

// Set adds a key, or replaces its time.
func (a *Agenda[K, T]) Set(key K, at T) {
	e := a.entries[key]
	switch {
	case e != nil && e.at == int64(at):
		return
	case e != nil:
		a.order.Delete(&e.position)
		e.at = int64(at)
	default:
		if a.entries == nil {
			a.entries = map[K]*entry[K]{}
			a.order = btree.NewBTreeGOptions(earlier, btree.Options{NoLocks: true})
		}
		a.added++
		e = &entry[K]{key: key}
		e.position = position{int64(at), a.added, e}
		a.entries[key] = e
	}
	a.order.Set(&e.position)
}

// By makes a key due no later than at.
func (a *Agenda[K, T]) By(key K, at T) {
	if e := a.entries[key]; e == nil || int64(at) < e.at {
		a.Set(key, at)
	}
}

// Remove takes a key out, if it is there.
func (a *Agenda[K, T]) Remove(key K) {
	if e := a.entries[key]; e != nil {
		a.order.Delete(&e.position)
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
	p, _ := a.order.Min()
	return p.entry.(*entry[K]).key, T(p.at), true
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
			a.order.Scan(func(p *position) bool { return yield(p.entry.(*entry[K]).key) })
		}
	}
}
