package spelling

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ErrTooLong is wrapped by the error for a duration that is well written, but past what a time.Duration holds.
var ErrTooLong = errors.New("is too long")

var (
	termPattern     = regexp.MustCompile(`^\+?([\d.,]+(?:e[+-]?\d+)?)([a-zµμ]*)`)
	clockPattern    = regexp.MustCompile(`^(\d+):([0-5]\d)(?::([0-5]\d))?$`)
	isoPattern      = regexp.MustCompile(`^p((?:[\d.,]+[wd])*)(?:t((?:[\d.,]+[hms])+))?$`) // ISO 8601, as Chronos writes it
	splitPattern    = regexp.MustCompile(`\d\s+\d`)                                        // without its space, "1 30s" would be 130s
	capitalMPattern = regexp.MustCompile(`^([\d.]+) ?M$`)

	conjunctions = strings.NewReplacer(", ", " ", " and ", " ")
)

var units = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Nanosecond:  "ns",
		time.Microsecond: "us µs μs",
		time.Millisecond: "ms msec msecs millis millisecond milliseconds",
		time.Second:      "s sec secs second seconds",
		time.Minute:      "m min mins minute minutes",
		time.Hour:        "h hr hrs hour hours",
		day:              "d day days",
		7 * day:          "w wk wks week weeks",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
		}
	}
	return units
}()

// TypedDuration is Duration for a value that somebody has just written in a file. A bare number is seconds there, as
// in Marathon and Kubernetes.
func TypedDuration(text string) (time.Duration, error) {
	if err := CheckMonths(text); err != nil {
		return 0, err
	}
	if _, unit, err := Amount(text); err == nil && unit == "" {
		text += "s"
	}
	return Duration(text)
}

// CheckMonths refuses 1M, which Duration takes for a minute.
func CheckMonths(text string) error {
	if parts := capitalMPattern.FindStringSubmatch(strings.TrimSpace(text)); parts != nil {
		return &TwoReadings{text, parts[1] + "m for minutes", "days for months, such as 30d"}
	}
	return nil
}

// Duration reads 1h30m, 1.5 days, 5 min, 01:30:00 and PT90M, in any case. Only zero needs no unit.
func Duration(text string) (time.Duration, error) {
	terms := strings.Join(strings.Fields(conjunctions.Replace(strings.ToLower(text))), "")
	if parts := clockPattern.FindStringSubmatch(terms); parts != nil {
		if parts[3] == "" {
			return 0, &TwoReadings{text, parts[1] + "h" + parts[2] + "m for hours and minutes", parts[1] + "m" + parts[2] + "s for minutes and seconds"}
		}
		terms = parts[1] + "h" + parts[2] + "m" + parts[3] + "s"
	} else if parts := isoPattern.FindStringSubmatch(terms); parts != nil {
		terms = parts[1] + parts[2]
	}
	total, err := sumTerms(terms)
	if splitPattern.MatchString(text) {
		err = strconv.ErrSyntax
	}
	if errors.Is(err, ErrTooLong) {
		return 0, fmt.Errorf("%.100q %w", text, err)
	} else if err != nil {
		return 0, Explain(err, "%.100q is not a duration such as 500ms, 30s, 5m, 2h or 7d", text)
	}
	return total, nil
}

func sumTerms(terms string) (total time.Duration, _ error) {
	for first := true; first || terms != ""; first = false {
		term := termPattern.FindStringSubmatch(terms)
		if term == nil || len(terms) > maxLength {
			return 0, strconv.ErrSyntax
		}
		terms = terms[len(term[0]):]
		number, _, err := Amount(term[1])
		unit, known := units[term[2]]
		switch {
		case err != nil:
			return 0, err
		case !known && term[0] != "0":
			return 0, strconv.ErrSyntax
		case float64(total)+number*float64(unit) > math.MaxInt64/2:
			return 0, ErrTooLong
		}
		// The standard library keeps every nanosecond of the spellings that it knows, which a float64 does not.
		part, err := time.ParseDuration(term[0])
		if err != nil {
			part = time.Duration(number * float64(unit))
		}
		total += part
	}
	return total, nil
}
