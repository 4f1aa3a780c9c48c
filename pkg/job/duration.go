package job

import (
	"fmt"
	"strconv"
	"strings"
	"time"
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

// UnmarshalText reads Go's durations, a leading number of days, "forever" and "never".
func (d *Duration) UnmarshalText(data []byte) error {
	text := strings.ToLower(strings.Join(strings.Fields(string(data)), ""))
	if text == "forever" || text == "never" {
		*d = Forever
		return nil
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	count, daysErr := strconv.ParseFloat(days, 64)
	part, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || !(count >= 0) || part < 0 {
		return fmt.Errorf("%.100q is not a duration such as 500ms, 30s, 5m, 2h, 7d or forever", data)
	}
	if count*float64(day)+float64(part) > float64(maxDuration) {
		return fmt.Errorf("%.100q is longer than the limit of %dd; write forever for no limit", data, maxDuration/day)
	}
	*d = Duration(time.Duration(count*float64(day)) + part)
	return nil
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

// UnmarshalText reads latest, all (or true), none (or false), or a duration.
func (c *CatchUp) UnmarshalText(data []byte) error {
	*c = CatchUp{}
	switch fold(string(data)) {
	case "latest":
		c.Latest = true
	case "all", "true":
		c.Within = Forever
	case "none", "false", "never":
	default:
		if c.Within.UnmarshalText(data) != nil {
			return fmt.Errorf("%.100q is not latest, all, none or a duration such as 2h", data)
		}
	}
	return nil
}
