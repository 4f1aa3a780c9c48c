package job

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
)

func scheduled(schedule, zone string) *Spec { return &Spec{Schedule: schedule, TimeZone: zone} }

func at(t testing.TB, text string) time.Time {
	t.Helper()
	parsed, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// Lord Howe changes by half an hour, and Santiago at midnight.
var changingZones = []string{"Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "America/Santiago"}

func TestNextFindsTheScheduledTime(t *testing.T) {
	for _, c := range [][4]string{
		{"30 2 * * *", "", "2027-01-01T02:30:00Z", "2027-01-02T02:30:00Z"},
		{"30 2 * * *", "", "2027-01-01T02:29:59.9Z", "2027-01-01T02:30:00Z"},
		{"*/10 * * * * *", "", "2027-01-01T00:00:01Z", "2027-01-01T00:00:10Z"},
		{"@Daily", "Asia/Kolkata", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00+05:30"},
		{"0 9 * JAN MON-FRI", "", "2027-01-01T10:00:00Z", "2027-01-04T09:00:00Z"},
		{"0 0 * * 7", "", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"},
		{"0 0 13 * fri", "", "2027-01-09T00:00:00Z", "2027-01-13T00:00:00Z"},
		{"0 0 L * *", "", "2027-02-01T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"0 0 29 2 *", "Europe/Berlin", "2096-03-01T00:00:00Z", "2104-02-29T00:00:00+01:00"},
		{"0 0 * 2 MON#5", "Europe/Berlin", "2072-03-01T00:00:00Z", "2112-02-29T00:00:00+01:00"},
		{"@every 90m", "", "2027-01-01T00:10:00Z", "2027-01-01T01:30:00Z"},
		{"30 2 * * *", "Europe/Berlin", "2027-03-27T12:00:00Z", "2027-03-28T03:00:00+02:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-30T12:00:00Z", "2027-10-31T02:30:00+02:00"},
		{"30 2 * * *", "Europe/Berlin", "2027-10-31T02:10:00+01:00", "2027-11-01T02:30:00+01:00"},
		{"*/20 2 * * *", "Europe/Berlin", "2027-10-31T02:40:00+02:00", "2027-10-31T02:00:00+01:00"},
	} {
		if got := scheduled(c[0], c[1]).Next(at(t, c[2])); !got.Equal(at(t, c[3])) {
			t.Errorf("%q gave %v", c, got)
		}
	}
	same(t, new(Spec).Next(time.Now()), time.Time{})
}

func TestADailyJobRunsOnceEachCalendarDay(t *testing.T) {
	for _, name := range changingZones {
		zone, _ := loadZone(name)
		for _, schedule := range []string{"30 2 * * *", "0 2 * * *", "0 3 * * *", "45 1 * * *", "@daily", "30 23 * * *"} {
			// Zone files list changes up to 2037 at most; later ones come from a rule.
			for _, year := range []int{2027, 2040} {
				next := time.Date(year, 1, 1, 0, 0, -1, 0, zone)
				for day := range 370 {
					next = scheduled(schedule, name).Next(next)
					if want := time.Date(year, 1, 1+day, 12, 0, 0, 0, zone); next.In(zone).Format(time.DateOnly) != want.Format(time.DateOnly) {
						t.Fatalf("%q in %s: got %v, want the day of %v", schedule, name, next.In(zone), want)
					}
				}
			}
		}
	}
}

func TestFrequentJobsHaveNoGapOrBurstWhenTheClocksChange(t *testing.T) {
	for schedule, step := range map[string]time.Duration{"* * * * *": time.Minute, "@hourly": time.Hour} {
		for _, start := range []string{"2027-03-27T22:00:00Z", "2027-10-30T22:00:00Z"} {
			for last := at(t, start); last.Sub(at(t, start)) < 6*time.Hour; last = last.Add(step) {
				if next := scheduled(schedule, "Europe/Berlin").Next(last); next.Sub(last) != step {
					t.Fatalf("%q: %v follows %v", schedule, next, last)
				}
			}
		}
	}
}

func TestALeaderThatTakesOverBetweenTwoTimesFindsTheSameNextOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := scheduled(
			rapid.SampledFrom([]string{"30 2 * * *", "0,30 1-3 * * *", "*/7 * * * *", "@hourly", "@daily", "@every 7m"}).Draw(t, "schedule"),
			rapid.SampledFrom(changingZones).Draw(t, "zone"))
		zone, _ := loadZone(spec.TimeZone)
		_, change := time.Date(2027, rapid.SampledFrom([]time.Month{1, 7}).Draw(t, "month"), 1, 0, 0, 0, 0, zone).ZoneBounds()
		from := change.Add(time.Duration(rapid.IntRange(-7200, 7200).Draw(t, "seconds")) * time.Second)
		next := spec.Next(from)
		if !next.After(from) {
			t.Fatalf("%v is not after %v", next, from)
		}
		between := next.Add(-time.Duration(rapid.Int64Range(1, int64(next.Sub(from))).Draw(t, "before")))
		if again := spec.Next(between); !again.Equal(next) {
			t.Fatalf("from %v it is %v, but from %v it is %v", from, next, between, again)
		}
	})
}

func TestAScheduleThatNamesOnlySkippedTimesIsRefusedAndAStoredOneNeverFires(t *testing.T) {
	for zone, schedule := range map[string]string{
		"America/New_York": "*/15 2 * 3 SUN#2", "Europe/Berlin": "* * 2 * 3 SUN#L", "Australia/Sydney": "* 2 * 10 SUN#1",
	} {
		cost.Limit{}.Check(t, len(schedule), func() {
			_, err := Parse([]byte(batch + "schedule: '" + schedule + "'\ntime_zone: " + zone))
			refused(t, err, "can never fire: the clocks of "+zone+" skip every time that it names")
			same(t, scheduled(schedule, zone).Next(at(t, "2027-01-01T00:00:00Z")), time.Time{})
		})
	}
}

func FuzzSchedule(f *testing.F) {
	for i, schedule := range []string{"*/15 2 * 3 SUN#2", "30 2 * * *", "0 0 * 2 MON#5", "0 0 31W,L-30 2 *", "* * 22-2 LW NOV-FEB ?", "@every 90s", "@weekly", ""} {
		f.Add(schedule, uint8(i), uint32(1_800_000_000))
	}
	zones := append([]string{"America/New_York", "UTC", "Africa/Casablanca", "Pacific/Apia", "Antarctica/Troll", "Europe/Dublin"}, changingZones...)
	f.Fuzz(func(t *testing.T, schedule string, zone uint8, seconds uint32) {
		spec, from := scheduled(schedule, zones[int(zone)%len(zones)]), time.Unix(int64(seconds), 0)
		var next time.Time
		cost.Limit{PerByte: 100}.Check(t, len(schedule), func() { next = spec.Next(from) })
		if next.IsZero() {
			return
		}
		if !next.After(from) {
			t.Fatalf("%v is not after %v", next, from)
		}
		for _, between := range []time.Time{from.Add(next.Sub(from) / 2), next.Add(-time.Second)} {
			if again := spec.Sealed().Next(between); !again.Equal(next) {
				t.Fatalf("from %v it is %v, but from %v it is %v", from, next, between, again)
			}
		}
	})
}
