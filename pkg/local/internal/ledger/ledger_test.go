package ledger

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func bagOf(t *testing.T, text string) Bag {
	t.Helper()
	resources, err := ParseResources(text)
	if err != nil {
		t.Fatal(err)
	}
	bag, err := Sum(resources)
	if err != nil {
		t.Fatal(err)
	}
	return bag
}

func spansFrom(set map[uint64]bool) (s spans) {
	for n := range set {
		s = s.union(spans{{n, n}})
	}
	return s
}

func TestSpansBehaveLikeSets(t *testing.T) {
	sets := rapid.MapOf(rapid.Uint64Range(0, 12), rapid.Just(true))
	rapid.Check(t, func(t *rapid.T) {
		a, b := sets.Draw(t, "a"), sets.Draw(t, "b")
		both := maps.Clone(a)
		maps.Copy(both, b)
		if got := spansFrom(a).union(spansFrom(b)); !slices.Equal(got, spansFrom(both)) {
			t.Fatalf("the union is %v", got)
		}
		if got := spansFrom(a).contains(spansFrom(b)); got != (len(both) == len(a)) {
			t.Fatalf("contains is %v", got)
		}
		maps.DeleteFunc(a, func(n uint64, _ bool) bool { return b[n] })
		if got := spansFrom(both).without(spansFrom(b)); !slices.Equal(got, spansFrom(a)) {
			t.Fatalf("the difference is %v", got)
		}
	})
}

const (
	dynamic = `[{"name":"cpus","type":"SCALAR","scalar":{"value":1},"reservations":[{"type":"DYNAMIC","role":"web","principal":"p"}]}]`
	mount   = `[{"name":"disk","type":"SCALAR","scalar":{"value":10},"disk":{"source":{"type":"MOUNT"}}}]`
)

func TestOnlyResourcesOfTheSameKindFit(t *testing.T) {
	for _, c := range []struct {
		have, want string
		fits       bool
	}{
		{"cpus:0.3", "cpus:0.1;cpus:0.1;cpus:0.1", true},
		{"cpus:1", "cpus:1.0006", false},
		{"cpus(web):1", "cpus:1", false},
		{dynamic, "cpus(web):1", false},
		{mount, "disk:10", false},
		{mount, mount, true},
		{mount, strings.Replace(mount, "10", "5", 1), false},
		{"ports:[1-2,4-5]", "ports:[2-4]", false},
	} {
		if got := bagOf(t, c.have).Contains(bagOf(t, c.want)); got != c.fits {
			t.Errorf("%s from %s: %v", c.want, c.have, got)
		}
	}
}

func TestABagSurvivesEveryFormat(t *testing.T) {
	bag := bagOf(t, "cpus:1;mem(web):2;ports:[1-2,4-5]")
	bag.Add(bagOf(t, dynamic))
	bag.Add(bagOf(t, mount))
	for _, format := range []Format{{Old: true}, {New: true}, {Old: true, New: true}} {
		if got, err := Sum(new(Writer).Resources(bag, format)); err != nil || !got.Contains(bag) || !bag.Contains(got) {
			t.Errorf("%+v: got %v, %v", format, got, err)
		}
	}
}

func TestARoleSeesItsOwnAndItsAncestorsReservations(t *testing.T) {
	bag := bagOf(t, "cpus:1;cpus(web):2;cpus(web/shop):4;cpus(we):8")
	for role, want := range map[string]int64{"*": 1000, "web": 3000, "web/shop": 7000} {
		if got := bag.OpenTo(role, false).Milli("cpus"); got != want {
			t.Errorf("%s sees %d", role, got)
		}
	}
}
