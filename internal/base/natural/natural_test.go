package natural

import (
	"cmp"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNumbersCountWhereverTheyStand(t *testing.T) {
	names := []string{"", "ip-10-0-2-9", "ip-10-0-2-10", "ip-10-0-10-1", "r", "r01", "r1", "r1a", "r2", "r10", "r99999999999999999999999", "ra"}
	for i, a := range names {
		for j, b := range names {
			if got := Compare(a, b); got != cmp.Compare(i, j) {
				t.Errorf("Compare(%q, %q) = %d", a, b, got)
			}
		}
	}
}

func TestTheOrderIsTotal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfDistinct(rapid.StringMatching(`[-a019]{0,5}`), rapid.ID).Draw(t, "names")
		slices.SortFunc(names, Compare)
		for i, a := range names {
			for _, b := range names[i+1:] {
				if Compare(a, b) >= 0 || Compare(b, a) <= 0 {
					t.Fatalf("%q and %q are out of order", a, b)
				}
			}
		}
	})
}
