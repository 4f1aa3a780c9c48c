package job

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

var cronParser = cron.MustNewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom | cron.Extended).
	WithMaxSearchYears(searchYears)

// searchYears bounds the search for a scheduled time. A date such as the fifth Monday of February
// comes every 28 years, and after 40 where a century leaves out its leap day.
const searchYears = 41

// timetable is a parsed schedule: an interval or a cron expression.
type timetable struct {
	every  time.Duration
	zone   *time.Location
	fields cron.Schedule // is asked about clock readings, written as times in UTC
	// daily is set if the schedule names times of day, which happen once even when the clock
	// skips or repeats them. Other schedules follow the clock wherever it goes.
	daily bool
}

// Next returns the first scheduled time later than after, or zero if the job has no schedule.
// It depends on nothing else, so every leader finds the same times.
func (s *Spec) Next(after time.Time) time.Time {
	switch table := s.timetable(); {
	case table == nil:
		return time.Time{}
	case table.every > 0:
		return time.Unix(0, after.UnixNano()-after.UnixNano()%int64(table.every)).Add(table.every).UTC()
	default:
		return table.next(after)
	}
}

// timetable returns nil if the job has no valid schedule.
func (s *Spec) timetable() *timetable {
	if s.sealed() {
		return s.seal.timetable
	}
	if s.Schedule == "" {
		return nil
	}
	table, err := parseSchedule(s.Schedule)
	zone, zoneErr := loadZone(s.TimeZone)
	if err != nil || zoneErr != nil {
		return nil
	}
	table.zone = zone
	return &table
}

// next searches one stretch of constant UTC offset after another. It must give up at some point,
// because a schedule can name only readings that the clock skips, year after year.
func (t *timetable) next(after time.Time) time.Time {
	var searched, reading time.Time // no reading between the two matches
	for at, horizon := after.In(t.zone), after.AddDate(searchYears, 0, 0); at.Before(horizon); {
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
		if from.Before(searched) || !from.Before(reading) || reading.IsZero() {
			searched, reading = from, t.fields.Next(from)
		}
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
	return time.Time{}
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
	// The library tries each of these on every day that it passes.
	fields.DomConstraints, fields.DowConstraints = distinct(fields.DomConstraints), distinct(fields.DowConstraints)
	const everyHour = 1<<24 - 1
	words := strings.Fields(text)
	throughHour := len(words) >= 5 && words[len(words)-5][0] == '*'
	return timetable{fields: fields, daily: fields.Hour&everyHour != everyHour && !throughHour}, nil
}

func distinct[T comparable](list []T) (once []T) {
	for _, item := range list {
		if !slices.Contains(once, item) {
			once = append(once, item)
		}
	}
	return once
}

func (s *Spec) normalizeSchedule() *Error {
	if s.Schedule == "" {
		return nil
	}
	s.Schedule = strings.Join(strings.Fields(s.Schedule), " ")
	if err := checkLength("schedule", s.Schedule, maxSchedule); err != nil {
		return err
	}
	s.Overlap = cmp.Or(fold(s.Overlap), Skip)
	fill(&s.CatchUp, CatchUp{Latest: true})
	if s.CatchUp.Latest && s.CatchUp.Within != 0 {
		return invalid("catch_up", "is either latest or a duration")
	}
	zone, known := exactZoneName(s.TimeZone)
	if !known {
		return invalid("time_zone", "%.100q is not a zone such as UTC or Europe/Berlin", s.TimeZone)
	}
	schedule, err := readSchedule(s.Schedule)
	if err == nil {
		_, err = parseSchedule(schedule)
	}
	if err != nil {
		return asInvalid(spelling.Explain(err, `%.100q is not a schedule such as "30 2 * * *" or @hourly: %.200v`, s.Schedule, err)).under("schedule")
	}
	s.Schedule, s.TimeZone = schedule, zone
	if from := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC); s.Next(from).IsZero() {
		why := "there is no such date"
		if inUTC := (Spec{Schedule: s.Schedule}); !inUTC.Next(from).IsZero() {
			why = "the clocks of " + s.TimeZone + " skip every time that it names"
		}
		return invalid("schedule", "%.100q can never fire: %s", s.Schedule, why)
	}
	return oneOf("overlap", &s.Overlap, Skip, Queue, Allow, Replace)
}
