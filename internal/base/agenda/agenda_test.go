package agenda

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestKeysComeOutByTimeAndThenInTheOrderOfAdding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var a Agenda[int, int]
		var added []int
		times := map[int]int{}
		remove := func(key int) {
			added = slices.DeleteFunc(added, func(k int) bool { return k == key })
			delete(times, key)
		}
		want := func() []int {
			return slices.SortedStableFunc(slices.Values(added), func(x, y int) int { return times[x] - times[y] })
		}
		for range 50 {
			key, at := rapid.IntRange(0, 9).Draw(t, "key"), rapid.IntRange(0, 4).Draw(t, "at")
			old, known := times[key]
			switch op := rapid.IntRange(0, 3).Draw(t, "op"); {
			case op == 0:
				a.Remove(key)
				remove(key)
			case op == 1:
				got, due := a.Pop(at)
				if order := want(); due != (len(order) > 0 && times[order[0]] <= at) || due && got != order[0] {
					t.Fatalf("Pop(%d) = %d, %t of %v", at, got, due, times)
				} else if due {
					remove(got)
				}
			case !known:
				a.By(key, at)
				added, times[key] = append(added, key), at
			case op == 2:
				a.By(key, at)
				times[key] = min(old, at)
			default:
				a.Set(key, at)
				times[key] = at
			}
			if got := slices.Collect(a.All()); !slices.Equal(got, want()) || a.Len() != len(added) {
				t.Fatalf("order %v, want %v", got, want())
			}
		}
	})
}
