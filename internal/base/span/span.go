// Package span writes times and lengths of time for people.
package span

import (
	"cmp"
	"fmt"
	"sync"
	"time"
)

// Of gives a length of time in its two largest units, such as 45s, 1m30s, 10m or 363d11h. The rest is dropped.
func Of(d time.Duration) string {
	const day = 24 * time.Hour
	both := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if rest := d % large / small; rest > 0 {
			return fmt.Sprintf("%d%s%d%s", d/large, largeName, rest, smallName)
		}
		return fmt.Sprintf("%d%s", d/large, largeName)
	}
	switch {
	case d >= day:
		return both(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return both(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return both(time.Minute, "m", time.Second, "s")
	}
	return fmt.Sprintf("%ds", max(d, 0)/time.Second)
}

// zones keeps each zone that was found, because loading one reads a file.
var zones sync.Map

// Zone returns the time zone with this exact name.
func Zone(name string) (*time.Location, error) {
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// Clock gives a time as the clocks of a named zone show it, such as "Tue 2027-01-05 02:30 CET".
// An empty or unknown name gives UTC, which the text then names.
func Clock(t time.Time, zone string) string {
	location, _ := Zone(zone)
	t = t.In(cmp.Or(location, time.UTC))
	if t.Second() != 0 {
		return t.Format("Mon 2006-01-02 15:04:05 MST")
	}
	return t.Format("Mon 2006-01-02 15:04 MST")
}
