package resource

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func ports(ranges ...Range) Part { return Part{Kind: Ports, Ports: ranges} }

func TestTakeGivesExactlyTheRightParts(t *testing.T) {
	cpus := func(m Milli) Part { return Part{Kind: CPUs, Amount: m} }
	reserved := func(p Part) Part { p.Reserved, p.Origin = true, "web"; return p }
	revocable := func(p Part) Part { p.Revocable = true; return p }
	mem := func(m Milli) Part { return Part{Kind: Mem, Amount: m} }
	both := Amounts{CPUs: 1, Mem: 1}
	for _, c := range []struct {
		name    string
		pool    Pool
		request Request
		taken   Pool // nil if it does not fit
		ports   []uint16
	}{
		{"a range holds both its ends", Pool{ports(Range{31000, 31001})}, Request{Ports: []uint16{0, 0}}, Pool{ports(Range{31000, 31001})}, []uint16{31000, 31001}},
		{"ports come from several ranges", Pool{ports(Range{1, 1}, Range{3, 3}, Range{5, 5})}, Request{Ports: []uint16{0, 0}}, Pool{ports(Range{1, 1}, Range{3, 3})}, []uint16{1, 3}},
		{"no ports and no disk are named unless needed", Pool{cpus(5), {Kind: Disk, Amount: 5}, ports(Range{1, 9})}, Request{Amounts: Amounts{CPUs: 1}}, Pool{cpus(1)}, nil},
		{"tcp and udp share a number", Pool{ports(Range{8300, 8301})}, Request{Ports: []uint16{8300, 8301, 8301}}, Pool{ports(Range{8300, 8301})}, []uint16{8300, 8301, 8301}},
		{"any port is not one that is fixed later", Pool{ports(Range{65534, 65535})}, Request{Ports: []uint16{0, 65534}}, Pool{ports(Range{65534, 65535})}, []uint16{65535, 65534}},
		{"a fixed port is not also any port", Pool{ports(Range{80, 80})}, Request{Ports: []uint16{80, 0}}, nil, nil},
		{"port zero is never given out", Pool{ports(Range{0, 1})}, Request{Ports: []uint16{0, 0}}, nil, nil},
		{"a fixed port outside the offer does not fit", Pool{ports(Range{31000, 32000})}, Request{Ports: []uint16{9090}}, nil, nil},
		{"reserved ports go first", Pool{ports(Range{1, 5}), reserved(ports(Range{9, 9}))}, Request{Ports: []uint16{0, 0}}, Pool{reserved(ports(Range{9, 9})), ports(Range{1, 1})}, []uint16{9, 1}},
		{"reserved cpus go first when listed last", Pool{cpus(4000), reserved(cpus(1000))}, Request{Amounts: Amounts{CPUs: 4500}}, Pool{reserved(cpus(1000)), cpus(3500)}, nil},
		{"reserved cpus go first when listed first", Pool{reserved(cpus(1000)), cpus(4000)}, Request{Amounts: Amounts{CPUs: 4500}}, Pool{reserved(cpus(1000)), cpus(3500)}, nil},
		{"a revocable job takes revocable cpus and ordinary memory", Pool{cpus(5), revocable(cpus(5)), mem(5)}, Request{Amounts: both, Revocable: true}, Pool{revocable(cpus(1)), mem(1)}, nil},
		{"a revocable job takes revocable memory where there is some", Pool{revocable(cpus(5)), mem(5), revocable(mem(5))}, Request{Amounts: both, Revocable: true}, Pool{revocable(cpus(1)), revocable(mem(1))}, nil},
		{"a revocable job takes no ordinary cpus", Pool{cpus(5), mem(5)}, Request{Amounts: both, Revocable: true}, nil, nil},
		{"an ordinary job takes no revocable cpus", Pool{revocable(cpus(5)), cpus(1)}, Request{Amounts: Amounts{CPUs: 2}}, nil, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			pool := Merge(c.pool)
			if fits := pool.Fits(c.request); fits != (c.taken != nil) {
				t.Fatalf("fits: %v", fits)
			} else if !fits {
				return
			}
			if taken, numbers := pool.Take(c.request); !reflect.DeepEqual(taken, c.taken) || !slices.Equal(numbers, c.ports) {
				t.Errorf("got %+v %v, want %+v %v", taken, numbers, c.taken, c.ports)
			}
		})
	}
}

func TestThreeTenthsHoldThreeTasksOfATenth(t *testing.T) {
	pool, tenth, fitted := NewPool(Amounts{CPUs: 300}, Amounts{}, nil), Request{Amounts: Amounts{CPUs: 100}}, 0
	for ; pool.Fits(tenth); fitted++ {
		pool.Take(tenth)
	}
	if fitted != 3 {
		t.Errorf("%d fitted", fitted)
	}
}

func TestWhatIsTakenAndWhatIsLeftMakeUpTheOffer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var offer Pool
		for i := range uint16(rapid.IntRange(1, 12).Draw(t, "parts")) {
			part := Part{Kind: rapid.SampledFrom([]Kind{CPUs, Mem, Ports}).Draw(t, "kind"), Origin: rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "origin")}
			part.Reserved, part.Revocable = part.Origin != "", rapid.Bool().Draw(t, "revocable")
			if n := rapid.Uint16Range(0, 5).Draw(t, "amount"); part.Kind == Ports {
				part.Ports = PortSet{{1 + 6*i, 1 + 6*i + n}}
			} else {
				part.Amount = Milli(n)
			}
			offer = append(offer, part)
		}
		pool, all := Merge(offer), Pool{}
		for range 8 {
			r := Request{
				Amounts:   Amounts{CPUs: Milli(rapid.IntRange(0, 3).Draw(t, "cpus")), Mem: Milli(rapid.IntRange(0, 3).Draw(t, "mem"))},
				Revocable: rapid.Bool().Draw(t, "revocable"),
				Ports:     rapid.SliceOfN(rapid.SampledFrom([]uint16{0, 0, 0, 1, 3, 8}), 0, 3).Draw(t, "ports"),
			}
			if !pool.Fits(r) {
				continue
			}
			taken, numbers := pool.Take(r)
			checkShare(t, r, taken, numbers)
			all = append(all, taken...)
		}
		if got, want := Merge(pool, all), Merge(offer); len(got) != len(want) || slices.ContainsFunc(got, func(p Part) bool {
			return !slices.ContainsFunc(want, func(o Part) bool { return reflect.DeepEqual(p, o) })
		}) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	})
}

func checkShare(t *rapid.T, r Request, taken Pool, numbers []uint16) {
	ordinary, lent := taken.Amounts(false), taken.Amounts(true)
	if ordinary.Plus(lent) != r.Amounts || ordinary.Max(lent) != r.Amounts || r.Revocable && ordinary.CPUs > 0 || !r.Revocable && lent != (Amounts{}) {
		t.Fatalf("%+v took %+v", r, taken)
	}
	if slices.ContainsFunc(taken, func(p Part) bool { return p.Amount == 0 && len(p.Ports) == 0 }) {
		t.Fatalf("an empty part in %+v", taken)
	}
	if claimed := taken.PortSet(); len(claimed.Without(numbers)) > 0 || !claimed.Satisfies(r.Ports) || !claimed.Satisfies(numbers) {
		t.Fatalf("%v claimed %v for %v", r.Ports, claimed, numbers)
	}
}

func TestAmountsReadAsPeopleWriteThem(t *testing.T) {
	for want, got := range map[string]any{
		"0.5 cpus":            CPUs.Format(500),
		"1 gpu":               GPUs.Format(Unit),
		"1.5 GiB":             Mem.Format(1536 * Unit),
		"4095 MiB":            Mem.Format(4095 * Unit),
		"2 TiB":               Disk.Format(2 << 20 * Unit),
		"0 MiB":               Mem.Format(0),
		"2 cpus, 256 MiB mem": Amounts{CPUs: 2 * Unit, Mem: 256 * Unit},
		"80, 31000-31099":     NewPortSet(Range{31050, 31099}, Range{80, 80}, Range{31000, 31049}),
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
