package spelling

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// check reads each spelling, separated by |. A result that starts with ! is a part of the error.
func check[T any](t *testing.T, read func(string) (T, error), results map[string]string) {
	t.Helper()
	for spellings, want := range results {
		for text := range strings.SplitSeq(spellings, "|") {
			got, err := read(text)
			if message, refused := strings.CutPrefix(want, "!"); refused && (err == nil || !strings.Contains(err.Error(), message)) ||
				!refused && (err != nil || fmt.Sprint(got) != want) {
				t.Errorf("%q gave %v, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestDurations(t *testing.T) {
	check(t, TypedDuration, map[string]string{
		"30|30.0| 30 s|30S|30 sec|30secs|30 Seconds|0.5m|0,5 min|30000ms|PT30S|00:00:30|30\u00a0s": "30s",
		"90m|1H30M|1.5h|1 hr 30 mins|1 hour, 30 minutes|1 hour and 30 minutes|PT1H30M|1:30:00":     "1h30m0s",
		"1w|7d|1 week|7days|P1W|P6DT24H|6d 24h":                                                    "168h0m0s",
		"0|0s|0 days":                                                                              "0s",
		"|s|-5|-5s|1h30|1 30|1 30s|5 months|1y|P1M|P|NaN|inf|soon":                                 "!is not a duration",
		"1M|1 M":          "!1m for minutes, or days for months",
		"1:30":            "!1h30m for hours and minutes, or 1m30s for",
		"1,500s":          "!1500 if it marks thousands, or 1.5 if",
		"1e30d|99999999h": "!too long",
	})
	check(t, Duration, map[string]string{"30": "!is not a duration", "1M": time.Minute.String()})
}

func TestSizes(t *testing.T) {
	inMiB := func(text string) (float64, error) {
		bytes, err := Bytes(text, 1<<20)
		return bytes / (1 << 20), err
	}
	check(t, inMiB, map[string]string{
		"1536|1_536|1536M|1536m|1536Mi|1536 megabytes|1.5G|1.5 GB|1,5 GB|1.5Gi|1.5 gib|1.5 gigs|1,572,864 KiB|1610612736B": "1536",
		"|GB|lots|1.5 GiBs|1.2.3G|2 cores|50%": "!is not a size",
		"1,536 MB":                             "!1536MB if it marks thousands, or 1.536MB if it marks decimals",
	})
}

func TestNumbersAndSwitches(t *testing.T) {
	check(t, Whole, map[string]string{
		"1000|1e3|1000.0|1_000|+1000|01000": "1000", "1,000,000": "1000000",
		"1,000|1.000":              "!1000 if it marks thousands, or 1 if it marks decimals",
		"|1.5|1,2,3|3x|1e10|three": "!is not a whole number",
	})
	check(t, Fraction, map[string]string{"0.2|.2|0,2|20%|20 %": "0.2", "a fifth|NaN": "!is not a number"})
	check(t, YesOrNo, map[string]string{"true|T|Yes|y|ON|1|enabled": "true", "False|f|no|N|off|0|disabled": "false", "|2|maybe": "!is not true or false"})
}

func TestOnlyACloseNameIsOffered(t *testing.T) {
	known := []string{"name", "secrets", "image", "cpus", "gpus", "instances", "kill_grace", "env", "ports"}
	check(t, func(wrong string) (string, error) { return Nearest(wrong, known), nil }, map[string]string{
		"naem|nam|names": "name", "cpu": "cpus", "instnces|Instance": "instances", "killGrase": "kill_grace", "secret": "secrets",
		"sidecars|namespace|imagePullPolicy|hosts|e|id|": "",
	})
}
