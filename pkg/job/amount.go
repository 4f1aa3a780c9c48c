package job

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/berth-scheduler/berth/internal/base/spelling"
	"github.com/berth-scheduler/berth/pkg/resource"
)

const (
	mib = Size(resource.Unit)
	gib = 1024 * mib

	// The sum of these over MaxInstances tasks still fits a resource.Milli.
	maxCount = Count(1_000_000 * resource.Unit)
	maxSize  = 1024 * 1024 * gib

	// Nobody counts the fraction of a MiB in a size below the first, or writes one from the second on in MiB.
	leastBareFraction = 128
	mostBareSize      = 32 << 20
)

var countUnits = regexp.MustCompile(`^(?i:(v?cpu|core|gpu)s?)?$`)

func formatMilli(m int64) string {
	return strconv.FormatFloat(float64(m)/float64(resource.Unit), 'f', -1, 64)
}

// toMilli rounds to the precision of Mesos, and fails outside the range or if nothing would be left.
func toMilli(value float64, limit int64) (int64, bool) {
	milli := math.Round(value * float64(resource.Unit))
	return int64(milli), value == 0 || (milli >= 1 && milli <= float64(limit))
}

func unquoted(data []byte) []byte { return bytes.Trim(data, `"`) }

// String writes the count as a decimal number.
func (c Count) String() string { return formatMilli(int64(c)) }

// MarshalJSON writes a number.
func (c Count) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalJSON reads a number or a string.
func (c *Count) UnmarshalJSON(data []byte) error { return c.UnmarshalText(unquoted(data)) }

// UnmarshalText reads a decimal number, rounded to thousandths, or a number of thousandths such as 500m.
func (c *Count) UnmarshalText(data []byte) error {
	value, unit, err := spelling.Amount(string(data))
	if unit == "m" || strings.HasPrefix(fold(unit), "milli") && countUnits.MatchString(unit[len("milli"):]) {
		value, unit = value/float64(resource.Unit), ""
	}
	milli, ok := toMilli(value, int64(maxCount))
	if err != nil || !ok || !countUnits.MatchString(unit) {
		return spelling.Explain(err, "%.100q is not a number from 0.001 to %s, such as 0.5 or 500m", data, maxCount)
	}
	*c = Count(milli)
	return nil
}

// String writes the size in GiB if that is a whole number, otherwise in MiB.
func (s Size) String() string {
	if s != 0 && s%gib == 0 {
		return strconv.FormatInt(int64(s/gib), 10) + "GiB"
	}
	return formatMilli(int64(s)) + "MiB"
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalJSON reads a number or a string.
func (s *Size) UnmarshalJSON(data []byte) error { return s.UnmarshalText(unquoted(data)) }

// UnmarshalText reads a number of MiB, or a number with a unit. As in Mesos, units are powers of 1024.
func (s *Size) UnmarshalText(data []byte) error {
	size, err := spelling.Bytes(string(data), units.MiB)
	milli, ok := toMilli(size/units.MiB, int64(maxSize))
	if err != nil || !ok {
		return spelling.Explain(err, "%.100q is not a size from 1KiB to 1PiB, such as 256MiB or 2GiB", data)
	}
	*s = Size(milli)
	return nil
}

// readTyped refuses the sizes that were probably written with another unit in mind.
func (s *Size) readTyped(text string) error {
	value, unit, _ := spelling.Amount(text)
	number := strconv.FormatFloat(value, 'f', -1, 64)
	var other string
	switch {
	case unit == "" && value > 0 && value < leastBareFraction && value != math.Trunc(value):
		other = number + "GiB for gibibytes"
	case unit == "" && value >= mostBareSize && value < math.MaxInt64:
		other = number + "B for bytes"
	default:
		return s.UnmarshalText([]byte(text))
	}
	return &spelling.TwoReadings{Text: text, First: other, Second: number + "MiB for mebibytes"}
}

// String writes the share as a job file would.
func (s Share) String() string {
	if s.Percent {
		return strconv.Itoa(s.Value) + "%"
	}
	return strconv.Itoa(s.Value)
}

// MarshalJSON writes a count as a number and a percentage as a string.
func (s Share) MarshalJSON() ([]byte, error) {
	if s.Percent {
		return strconv.AppendQuote(nil, s.String()), nil
	}
	return []byte(s.String()), nil
}

// UnmarshalJSON reads a number or a string.
func (s *Share) UnmarshalJSON(data []byte) error { return s.UnmarshalText(unquoted(data)) }

// UnmarshalText reads a whole number, with or without a percent sign.
func (s *Share) UnmarshalText(data []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(data)), "%")
	value, err := spelling.Whole(number)
	if err != nil {
		return spelling.Explain(err, "%.100q is not a whole number or a whole percentage such as 25%%", data)
	}
	*s = Share{Value: value, Percent: percent}
	return nil
}

// Resolve turns the budget into counts. A percentage rounds down for maxUnavailable and up for
// maxSurge. If both come to zero, one of them is 1, or nothing could ever move.
func (b *Budget) Resolve(instances int) (maxUnavailable, maxSurge int) {
	if b != nil {
		maxUnavailable, maxSurge = b.MaxUnavailable.of(instances, 0), b.MaxSurge.of(instances, 99)
	}
	switch {
	case maxUnavailable > 0 || maxSurge > 0:
	case b != nil && b.MaxSurge != nil && b.MaxSurge.Value == 0 && b.MaxUnavailable != nil && b.MaxUnavailable.Value > 0:
		maxUnavailable = 1 // whoever forbids a surge may depend on there never being one
	default:
		maxSurge = 1
	}
	return maxUnavailable, maxSurge
}

func (s *Share) of(instances, roundingHundredths int) int {
	switch {
	case s == nil:
		return 0
	case s.Percent:
		return (instances*s.Value + roundingHundredths) / 100
	}
	return s.Value
}
