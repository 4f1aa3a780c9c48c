package resource

import (
	"strconv"
	"strings"
)

// String gives a plain number, such as 0.5.
func (m Milli) String() string {
	return strconv.FormatFloat(float64(m)/float64(Unit), 'f', -1, 64)
}

// Size gives an amount of memory or disk, such as 1.5 GiB. It never rounds, so that
// a need and what falls short of it do not read alike: 4095 MiB stays in MiB.
func (m Milli) Size() string {
	units := []string{"MiB", "GiB", "TiB"}
	for len(units) > 1 && m >= 1024*Unit && m%(1024*10) == 0 {
		m, units = m/1024, units[1:]
	}
	return m.String() + " " + units[0]
}

// Format gives an amount of this kind with its unit, such as 0.5 cpus or 1.5 GiB.
func (k Kind) Format(m Milli) string {
	switch {
	case k == Mem || k == Disk:
		return m.Size()
	case m == Unit:
		return "1 " + strings.TrimSuffix(string(k), "s")
	}
	return m.String() + " " + string(k)
}

// String lists the amounts that are not zero, such as "0.5 cpus, 256 MiB mem".
func (a Amounts) String() string {
	var words []string
	for _, kind := range Scalars {
		switch amount := a.Of(kind); {
		case amount == 0:
		case kind == Mem || kind == Disk:
			words = append(words, amount.Size()+" "+string(kind))
		default:
			words = append(words, kind.Format(amount))
		}
	}
	return list(words)
}

// String gives 31000-31099, or one number.
func (r Range) String() string {
	if r.First == r.Last {
		return strconv.Itoa(int(r.First))
	}
	return strconv.Itoa(int(r.First)) + "-" + strconv.Itoa(int(r.Last))
}

// String lists the ranges.
func (s PortSet) String() string {
	words := make([]string, len(s))
	for i, r := range s {
		words[i] = r.String()
	}
	return list(words)
}

func list(words []string) string {
	if len(words) == 0 {
		return "none"
	}
	return strings.Join(words, ", ")
}
