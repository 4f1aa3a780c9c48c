package placement

import "container/heap"

// roster is a set with a repeatable order. Each member keeps its own position, counted from one.
type roster[T any] struct {
	items    []T
	position func(T) *int
}

func (r *roster[T]) has(item T) bool { return *r.position(item) > 0 }

func (r *roster[T]) add(item T) {
	if !r.has(item) {
		r.items = append(r.items, item)
		*r.position(item) = len(r.items)
	}
}

func (r *roster[T]) remove(item T) {
	if r.has(item) {
		r.Swap(*r.position(item)-1, len(r.items)-1)
		r.Pop()
	}
}

// The methods of heap.Interface, but for Less.

func (r *roster[T]) Len() int      { return len(r.items) }
func (r *roster[T]) Push(item any) { r.add(item.(T)) }

func (r *roster[T]) Swap(i, j int) {
	r.items[i], r.items[j] = r.items[j], r.items[i]
	*r.position(r.items[i]), *r.position(r.items[j]) = i+1, j+1
}

func (r *roster[T]) Pop() any {
	last := len(r.items) - 1
	item := r.items[last]
	clear(r.items[last:])
	r.items, *r.position(item) = r.items[:last], 0
	return item
}

// ranking is a roster that is kept as a heap.
type ranking[T any] struct {
	roster[T]
	before func(a, b T) bool
}

func newRanking[T any](position func(T) *int, before func(a, b T) bool) ranking[T] {
	return ranking[T]{roster[T]{position: position}, before}
}

func (r *ranking[T]) Less(i, j int) bool { return r.before(r.items[i], r.items[j]) }

func (r *ranking[T]) top() T { return r.items[0] }

// add adds an item, or moves one whose rank has changed.
func (r *ranking[T]) add(item T) {
	if r.has(item) {
		heap.Fix(r, *r.position(item)-1)
	} else {
		heap.Push(r, item)
	}
}

func (r *ranking[T]) remove(item T) {
	if r.has(item) {
		heap.Remove(r, *r.position(item)-1)
	}
}
