package spelling

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// maxLength is far more than any amount needs, and keeps the work on a wrong one small.
const maxLength = 100

var (
	amountPattern = regexp.MustCompile(`^([+-]?[\d.,_]*\d(?:\.|[eE][+-]?\d+)?)[\s\p{Zs}]*([a-zA-Z%]*)$`)
	// One separator before three digits marks thousands in some countries, and decimals in others.
	oneGroupPattern = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	groupsPattern   = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
)

// Amount splits text such as 1.5 GB into its number and its unit, which may be empty.
func Amount(text string) (number float64, unit string, err error) {
	text = strings.TrimSpace(text)
	if number, err = strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
		return number, "", nil
	}
	if len(text) <= maxLength {
		if parts := amountPattern.FindStringSubmatch(text); parts != nil {
			digits, unit := strings.ReplaceAll(parts[1], "_", ""), parts[2]
			switch {
			case strings.Contains(digits, ",") && oneGroupPattern.MatchString(digits):
				return 0, "", thousandsOrDecimals(text, digits, unit)
			case groupsPattern.MatchString(digits):
				digits = strings.ReplaceAll(digits, ",", "")
			}
			if number, err = strconv.ParseFloat(strings.Replace(digits, ",", ".", 1), 64); err == nil {
				return number, unit, nil
			}
		}
	}
	return 0, "", fmt.Errorf("%.100q is not a number", text)
}

func thousandsOrDecimals(text, digits, unit string) error {
	whole, rest := digits[:len(digits)-4], digits[len(digits)-3:]
	decimal := strings.TrimSuffix(whole+"."+strings.TrimRight(rest, "0"), ".")
	return &TwoReadings{text, whole + rest + unit + " if it marks thousands", decimal + unit + " if it marks decimals"}
}

// Whole also reads 3.0 and 1e3, which programs that write JSON produce.
func Whole(text string) (int, error) {
	if strings.Contains(text, ".") && oneGroupPattern.MatchString(text) {
		return 0, thousandsOrDecimals(text, text, "")
	}
	number, unit, err := Amount(text)
	if err != nil || unit != "" || number != math.Trunc(number) || math.Abs(number) > math.MaxInt32 {
		return 0, Explain(err, "%.100q is not a whole number of at most nine digits", text)
	}
	return int(number), nil
}

// Fraction reads 0.2 or 20%.
func Fraction(text string) (float64, error) {
	number, unit, err := Amount(text)
	switch {
	case err == nil && unit == "":
		return number, nil
	case err == nil && unit == "%":
		return number / 100, nil
	}
	return 0, Explain(err, "%.100q is not a number such as 0.2 or 20%%", text)
}

var sizeUnitPattern = regexp.MustCompile(`^([kmgtp]i?b?|(kilo|kibi|mega|mebi|giga|gibi|tera|tebi|peta|pebi)bytes?|(meg|gig)s?|b|bytes?)$`)

// Bytes reads a size. As in Mesos, every unit is a power of 1024. A number without one counts in steps of bare bytes.
func Bytes(text string, bare float64) (float64, error) {
	number, unit, err := Amount(text)
	if err == nil && unit == "" {
		return number * bare, nil
	}
	unit = strings.ToLower(unit)
	if err != nil || !sizeUnitPattern.MatchString(unit) {
		return 0, Explain(err, "%.100q is not a size such as 256MiB or 2GiB", text)
	}
	return math.Trunc(math.Ldexp(number, 10*strings.IndexByte("bkmgtp", unit[0]))), nil
}

// YesOrNo reads a switch.
func YesOrNo(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "enabled", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "disabled", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.100q is not true or false", text)
}
