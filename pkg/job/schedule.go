package job

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a replica's machine may have no zone files

	cron "github.com/netresearch/go-cron"
)

var (
	cronParser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.Extended)

	zonePattern = regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`)
	zones       sync.Map // name to *time.Location
)

// timetable is a parsed schedule: an interval or a cron expression.
type timetable struct {
	every  time.Duration
	fields cron.Schedule // is asked about clock readings, written as times in UTC
	// daily is set if the schedule names times of day, which happen once even when the clock
	// skips or repeats them. Other schedules follow the clock wherever it goes.
	daily bool
}

// Next returns the first scheduled time later than after, or zero if the job has no schedule.
// It depends on nothing else, so every leader finds the same times.
func (s *Spec) Next(after time.Time) time.Time {
	table, err := parseSchedule(s.Schedule)
	zone, zoneErr := loadZone(s.TimeZone)
	switch {
	case err != nil || zoneErr != nil:
		return time.Time{}
	case table.every > 0:
		return time.Unix(0, after.UnixNano()-after.UnixNano()%int64(table.every)).Add(table.every).UTC()
	}
	return table.next(after, zone)
}

// next searches one stretch of constant UTC offset after another.
func (t timetable) next(after time.Time, zone *time.Location) time.Time {
	for at := after.In(zone); ; {
		start, end := at.ZoneBounds()
		if !end.IsZero() && !end.After(at) {
			end = end.Add(day) // for a zone given by a rule, Go ends a leap year one day early
		}
		offset, entering := offsetAt(at), start.After(after)
		from := after.UTC().Add(offset)
		if entering {
			from = start.UTC().Add(offset - time.Second)
		}
		if t.daily && !start.IsZero() {
			// Carry on from the clock's last reading before it was changed.
			last := start.UTC().Add(offsetAt(start.Add(-time.Second)) - time.Second)
			if entering || last.After(from) {
				from = last
			}
		}
		reading := t.nextReading(from)
		if reading.IsZero() {
			return reading
		}
		found := reading.Add(-offset)
		if found.Before(start) {
			return start.UTC() // the clock skipped that reading
		}
		if end.IsZero() || found.Before(end) {
			return found
		}
		at = end
	}
}

// nextReading looks twice because the library gives up after five years, and leap days can be eight apart.
func (t timetable) nextReading(from time.Time) time.Time {
	if reading := t.fields.Next(from); !reading.IsZero() {
		return reading
	}
	return t.fields.Next(from.AddDate(4, 0, 0))
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

func parseSchedule(text string) (timetable, error) {
	text = fold(text)
	if strings.Contains(text, "tz=") {
		return timetable{}, errors.New("put the zone in time_zone")
	}
	if interval, ok := strings.CutPrefix(text, "@every"); ok {
		var every Duration
		if every.UnmarshalText([]byte(interval)) != nil || every == 0 || time.Duration(every)%time.Second != 0 {
			return timetable{}, errors.New("@every takes a whole number of seconds or more, such as 90s or 2h")
		}
		return timetable{every: time.Duration(every)}, nil
	}
	parsed, err := cronParser.Parse(text)
	if err != nil {
		return timetable{}, err
	}
	fields, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return timetable{}, errors.New("it names no times")
	}
	const everyHour = 1<<24 - 1
	words := strings.Fields(text)
	throughHour := len(words) >= 5 && words[len(words)-5][0] == '*'
	return timetable{fields: fields, daily: fields.Hour&everyHour != everyHour && !throughHour}, nil
}

func loadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if name == "Local" || !zonePattern.MatchString(name) { // replicas may differ in their local zone
		return nil, errors.New("not a zone's name")
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

func (s *Spec) normalizeSchedule() *Error {
	if s.Schedule == "" {
		return nil
	}
	s.Schedule = strings.Join(strings.Fields(s.Schedule), " ")
	s.Overlap = cmp.Or(fold(s.Overlap), Skip)
	fill(&s.CatchUp, CatchUp{Latest: true})
	if s.CatchUp.Latest && s.CatchUp.Within != 0 {
		return invalid("catch_up", "is either latest or a duration")
	}
	if _, err := loadZone(s.TimeZone); err != nil {
		return invalid("time_zone", "%.100q is not a zone such as UTC or Europe/Berlin; case matters", s.TimeZone)
	}
	if _, err := parseSchedule(s.Schedule); err != nil {
		return invalid("schedule", "%.100q is not a schedule such as \"30 2 * * *\" or @hourly: %.200v", s.Schedule, err)
	}
	if s.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return invalid("schedule", "%q can never fire: there is no such date", s.Schedule)
	}
	return oneOf("overlap", &s.Overlap, Skip, Queue, Allow, Replace)
}
