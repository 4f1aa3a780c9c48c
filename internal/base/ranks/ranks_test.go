package ranks_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/base/ranks"
)

func TestSortIsAStableSort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(rapid.IntRange(0, 99)).Draw(t, "items")
		got := ranks.Sort(items, func(n int) int { return n / 10 })
		if slices.SortStableFunc(items, func(a, b int) int { return a/10 - b/10 }); !slices.Equal(got, items) {
			t.Fatalf("got %v, want %v", got, items)
		}
	})
}

func TestDealTakesTheGroupsInTurn(t *testing.T) {
	got := ranks.Deal([]string{"a1", "a2", "a3", "b1", "c1", "b2"}, func(s string) string { return s[:1] })
	if want := []string{"a1", "b1", "c1", "a2", "b2", "a3"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
