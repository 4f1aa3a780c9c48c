package job

import (
	"archive/zip"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func parseScheduled(schedule string) (*Spec, error) {
	return ParseOne([]byte(batch+"schedule: '"+schedule+"'"), "")
}

func TestAScheduleWithOneReadingIsRead(t *testing.T) {
	for typed, want := range map[string]string{
		"*/60 * * * *": "0 * * * *", "0 */24 * * *": "0 0 * * *", "0-59/60 * * * * *": "0 * * * * *", "30/30 * * * *": "30 * * * *",
		"0 0 1 */12 *": "0 0 1 1 *", "0 9 * January Monday-Friday": "0 9 * Jan Mon-Fri", "0 9 * * FRIL": "0 9 * * FRI#L",
		"0 0 9 ? * MON *": "0 0 9 ? * MON", "0 0 12 * * ? *": "0 0 12 * * ?", "0 18 ? * MON-FRI *": "0 18 ? * MON-FRI",
		"daily": "@daily", "every 5 min": "@every 5 min",
		"0 0 9 * * 2": "", "0 9 * * 2": "", "0 0 12 * * ?": "", "0 0 9 ? * MON#2": "", "0 0 9 ? * 0": "", "0 0 9 ? * 1-7": "",
		"0 0 9 ? * */2": "", "*/45 * * * *": "", "0 0 L-3 mar *": "", "@Daily": "",
	} {
		if want == "" {
			want = typed
		}
		if spec, err := parseScheduled(typed); err != nil || spec.Schedule != want {
			t.Errorf("%q gave %v, %v; want %q", typed, spec, err, want)
		}
	}
}

func TestAScheduleWithTwoReadingsIsRefusedWithBoth(t *testing.T) {
	for typed, want := range map[string]string{
		"0 0 9 ? * 2":       `write "0 0 9 * * MON" if Sunday is day 1, as in Quartz, or "0 0 9 * * TUE" if Monday is, as in cron`,
		"0 0 9 ? * 2 *":     `"0 0 9 * * MON" if Sunday is day 1`,
		"0 9 ? * 1":         `"0 9 * * SUN" if Sunday is day 1, as in Quartz, or "0 9 * * MON"`,
		"0 0 9 ? * 2-4,7":   `"0 0 9 * * MON,TUE,WED,SAT" if Sunday is day 1, as in Quartz, or "0 0 9 * * SUN,TUE,WED,THU"`,
		"0 0 9 ? * 6#3":     `"0 0 9 * * FRI#3" if Sunday is day 1, as in Quartz, or "0 0 9 * * SAT#3"`,
		"0 0 9 ? * 6L":      `"0 0 9 * * FRI#L" if Sunday is day 1`,
		"0 0 9 ? * 2/2":     `"0 0 9 * * MON,WED,FRI" if Sunday is day 1`,
		"0 12 * * ? *":      `write "0 12 * * *" if the first field is minutes and the last the year, as for AWS, or "0 12 * * * *" if the first is seconds`,
		"0 12 ? * 2 *":      `"0 12 * * MON" if the first field is minutes`,
		"*/90 * * * *":      `write "@every 90m" as the schedule for that interval, or 0 in this field`,
		"@every 1M":         "1m for minutes, or days for months",
		"0 0 9 * * ? 2030":  "no field for the year",
		"0 9 * * ? 2030":    "no field for the year",
		"R/2027-01-01/PT2H": "ISO 8601",
	} {
		_, err := parseScheduled(typed)
		refused(t, err, want)
	}
}

func TestAStoredScheduleKeepsItsTimesAndIsShownInAFormThatIsAccepted(t *testing.T) {
	from := at(t, "2027-01-04T00:00:00Z") // a Monday
	for stored, want := range map[string]string{
		"0 0 9 ? * 2": "2027-01-05T09:00:00Z", "0 12 * * ? *": "2027-01-04T00:12:00Z", "@every 1M": "2027-01-04T00:01:00Z",
	} {
		same(t, scheduled(stored, "").Sealed().Next(from), at(t, want))
	}
	spec := parse(t, batch+"schedule: '@daily'\ntime_zone: Europe/Berlin")
	rapid.Check(t, func(t *rapid.T) {
		var fields []string
		for _, choices := range []string{"0 ? */20", "0 ? * 12", "9 ? * */5", "? * 13 L", "? * 2 1-6", "? * 2 0 5-1 6#3 1/2 MON"} {
			fields = append(fields, rapid.SampledFrom(strings.Fields(choices)).Draw(t, "field"))
		}
		spec.Schedule = strings.Join(fields[rapid.IntRange(0, 1).Draw(t, "from"):], " ")
		shown := *spec.Sealed()
		shown.seal = nil
		checkRoundTrips(t, &shown)
		for last, i := from, 0; i < 10; last, i = spec.Next(last), i+1 {
			if want := spec.Next(last); want.IsZero() || !shown.Next(last).Equal(want) {
				t.Fatalf("%q is shown as %q, which differs after %v", spec.Schedule, shown.Schedule, last)
			}
		}
	})
}

func TestEveryZoneIsFoundInAnyCase(t *testing.T) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	database, err := zip.OpenReader(filepath.Join(strings.TrimSpace(string(root)), "lib/time/zoneinfo.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer database.Close()
	for _, file := range database.File {
		for _, written := range []string{file.Name, strings.ToLower(file.Name), strings.ToUpper(file.Name)} {
			if name, ok := exactZoneName(written); !ok || name != file.Name && file.Name != "UTC" {
				t.Errorf("%s gave %s, %v", written, name, ok)
			}
		}
	}
	for written, want := range map[string]string{"europe/berlin": "Europe/Berlin", "America/New York": "America/New_York", "utc": "utc"} {
		same(t, parse(t, batch+"schedule: '@daily'\ntime_zone: "+written).TimeZone, want)
	}
}
