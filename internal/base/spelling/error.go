package spelling

import (
	"errors"
	"fmt"
)

// TwoReadings is the error for text that people mean in two ways. Each reading says how to write it.
type TwoReadings struct{ Text, First, Second string }

func (e *TwoReadings) Error() string {
	return fmt.Sprintf("%.100q can be read in two ways: write %s, or %s", e.Text, e.First, e.Second)
}

// Explain returns an error that says what a caller expected, unless err names two readings, which says more.
func Explain(err error, format string, args ...any) error {
	if two, ok := errors.AsType[*TwoReadings](err); ok {
		return two
	}
	return fmt.Errorf(format, args...)
}
