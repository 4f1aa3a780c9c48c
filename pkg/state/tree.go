package state

import (
	"cmp"
	"iter"

	"github.com/tidwall/btree"
)

// tree is an ordered, copy-on-write set.
type tree[T any] struct{ *btree.BTreeG[T] }

// Small nodes keep down what the first write after each snapshot copies.
const treeDegree = 8

func newTree[T any](less func(a, b T) bool) tree[T] {
	return tree[T]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true, Degree: treeDegree})}
}

func newMap[K cmp.Ordered, V any]() btree.Map[K, V] { return *btree.NewMap[K, V](treeDegree) }

func (t tree[T]) copy() tree[T] { return tree[T]{t.Copy()} }

// find returns the item equal to key, or the zero value.
func (t tree[T]) find(key T) T {
	item, _ := t.Get(key)
	return item
}

// span yields the items from first on, for as long as they are within.
func (t tree[T]) span(first T, within func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		t.Ascend(first, func(item T) bool { return within(item) && yield(item) })
	}
}

func valuesFrom[K cmp.Ordered, V any](m *btree.Map[K, V], first K) iter.Seq[V] {
	return func(yield func(V) bool) {
		m.Ascend(first, func(_ K, v V) bool { return yield(v) })
	}
}

func pairLess[A, B cmp.Ordered](a1, a2 A, b1, b2 B) bool {
	if a1 != a2 {
		return a1 < a2
	}
	return b1 < b2
}
