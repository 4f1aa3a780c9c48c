package job

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

const (
	day         = 24 * time.Hour
	maxDuration = 3650 * day // keeps every deadline far from overflow
)

// String writes the duration as a job file would.
func (d Duration) String() string {
	if d == Forever {
		return "forever"
	}
	text := time.Duration(d).String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration with its units, such as 1h30m or 2 days, and "forever" or "never".
func (d *Duration) UnmarshalText(data []byte) error { return d.read(string(data), spelling.Duration) }

func (d *Duration) readTyped(text string) error { return d.read(text, spelling.TypedDuration) }

func (d *Duration) read(text string, parse func(string) (time.Duration, error)) error {
	switch fold(text) {
	case "forever", "never", "infinite", "infinity", "unlimited":
		*d = Forever
		return nil
	}
	switch length, err := parse(text); {
	case errors.Is(err, spelling.ErrTooLong) || length > maxDuration:
		return fmt.Errorf("%.100q is longer than the limit of %dd; write forever for no limit", text, maxDuration/day)
	case err != nil:
		return spelling.Explain(err, "%.100q is not a duration such as 500ms, 30s, 5m, 2h, 7d or forever", text)
	default:
		*d = Duration(length)
		return nil
	}
}

// String writes the policy as a job file would.
func (c CatchUp) String() string {
	switch {
	case c.Latest:
		return "latest"
	case c.Within == Forever:
		return "all"
	case c.Within == 0:
		return "none"
	}
	return c.Within.String()
}

// MarshalText implements encoding.TextMarshaler.
func (c CatchUp) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads latest, all (or yes), none (or no), or a duration.
func (c *CatchUp) UnmarshalText(data []byte) error {
	*c = CatchUp{}
	word := fold(string(data))
	switch yes, err := spelling.YesOrNo(word); {
	case word == "latest":
		c.Latest = true
	case word == "all" || yes:
		c.Within = Forever
	case word == "none" || word == "never" || err == nil:
	default:
		if err := c.Within.UnmarshalText(data); err != nil {
			return spelling.Explain(err, "%.100q is not latest, all, none or a duration such as 2h", data)
		}
	}
	return nil
}

func (c *CatchUp) readTyped(text string) error {
	if number, err := spelling.Whole(text); err == nil && number > 0 {
		return &spelling.TwoReadings{Text: text, First: "latest or all for a number of runs", Second: fmt.Sprintf("%ds for an age", number)}
	}
	return cmp.Or(spelling.CheckMonths(text), c.UnmarshalText([]byte(text)))
}
