package job

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"

	"github.com/berth-scheduler/berth/internal/base/spelling"
)

// This file reads the dialects of cron. They differ in two ways that the text does not show:
//
//   - Quartz and AWS number the days of the week from Sunday = 1, and cron from Monday = 1. Both demand a ? for one of
//     the two days, so a ? is the sign that their numbers may be meant.
//   - A sixth field is the seconds in front for Quartz and Berth, and the year behind for AWS.

var (
	longNamePattern    = regexp.MustCompile(`(?i)\b(sun|mon|tue|wed|thu|fri|sat|jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)(s?day|nesday|rsday|urday|r?uary|ch|il|e|y|ust|tember|ober|ember)\b`)
	lastWeekdayPattern = regexp.MustCompile(`(?i)^(\d|[a-z]{3})l$`)
	steppedPattern     = regexp.MustCompile(`^(?:\*|(\d+)(?:-(\d+))?)/(\d+)$`)
	weekdayPattern     = regexp.MustCompile(`(^|[,-])0*([1-7])\b`)
	dayZeroPattern     = regexp.MustCompile(`(^|[,-])0+\b`)
	yearPattern        = regexp.MustCompile(`^[12]\d{3}\b`)
	openStepPattern    = regexp.MustCompile(`(^|,)(\d+)/`)
)

// The fields of a schedule that has seconds, up to the month.
var cronFields = [...]struct {
	first, last int
	unit        string // in a duration
}{{0, 59, "s"}, {0, 59, "m"}, {0, 23, "h"}, {1, 31, "d"}, {1, 12, ""}}

// readSchedule returns a schedule that somebody has written, in a form that parseSchedule takes. One that it takes
// already comes back as it is, or is refused for having two readings.
func readSchedule(text string) (string, error) {
	text = strings.TrimSpace(text)
	lower := fold(text)
	switch {
	case strings.HasPrefix(lower, "@every"):
		return text, spelling.CheckMonths(text[len("@every"):])
	case strings.HasPrefix(lower, "every ") || slices.Contains([]string{"hourly", "daily", "weekly", "monthly", "yearly", "annually"}, lower):
		return readSchedule("@" + text)
	case strings.HasPrefix(lower, "r") && strings.Contains(lower, "/p"):
		return "", errors.New(`it is an ISO 8601 repeat; write the times of day, or the interval as in "@every 2h"`)
	}
	fields := strings.Fields(longNamePattern.ReplaceAllString(text, "$1"))
	if strings.HasPrefix(text, "@") || strings.Contains(lower, "tz=") || len(fields) < 5 || len(fields) > 7 {
		return text, nil
	}
	switch {
	case len(fields) == 7, len(fields) == 6 && yearPattern.MatchString(fields[5]):
		return readWithYear(text, fields)
	case len(fields) == 6 && (fields[2] == "?" || fields[4] == "?") && fields[3] != "?" && fields[5] != "?":
		return readYearOrSeconds(text, fields)
	}
	return readFields(text, fields, slices.Contains(fields[len(fields)-4:], "?"))
}

func readWithYear(text string, fields []string) (string, error) {
	last := len(fields) - 1
	if fields[last] != "*" {
		return "", errors.New("a schedule has no field for the year")
	}
	return readFields(text, fields[:last], true)
}

// readYearOrSeconds reads six fields whose ? is where a day is if the last field is the year.
func readYearOrSeconds(text string, fields []string) (string, error) {
	if _, err := parseSchedule(strings.Join(fields, " ")); err != nil {
		return readWithYear(text, fields)
	}
	yearLast := slices.Clone(fields[:5])
	if days, ok := quartzWeekdays(yearLast[4]); ok && strings.ContainsAny(yearLast[4], "1234567") {
		yearLast[4] = days
	}
	return "", &spelling.TwoReadings{
		Text:   text,
		First:  fmt.Sprintf("%q if the first field is minutes and the last the year, as for AWS", withoutMarks(yearLast)),
		Second: fmt.Sprintf("%q if the first is seconds, as for Quartz", withoutMarks(fields)),
	}
}

// readFields reads five or six fields, of which the last is the day of the week.
func readFields(text string, fields []string, quartz bool) (string, error) {
	last := len(fields) - 1
	for i := range last {
		items := strings.Split(fields[i], ",")
		for j := range items {
			var err error
			if items[j], err = readStep(items[j], len(cronFields)-last+i); err != nil {
				return "", err
			}
		}
		fields[i] = strings.Join(items, ",")
	}
	fields[last] = lastWeekdayPattern.ReplaceAllString(fields[last], "$1#L")
	if quartz {
		inCron, cronOK := weekdays(fields[last])
		if inQuartz, ok := quartzWeekdays(fields[last]); ok && cronOK && inQuartz != inCron {
			with := func(days string) string { return withoutMarks(append(fields[:last:last], days)) }
			return "", &spelling.TwoReadings{
				Text:   text,
				First:  fmt.Sprintf("%q if Sunday is day 1, as in Quartz", with(inQuartz)),
				Second: fmt.Sprintf("%q if Monday is, as in cron", with(inCron)),
			}
		}
	}
	return strings.Join(fields, " "), nil
}

// readStep reads a step that reaches past the end of its range, such as */60, as the one value that it leaves.
func readStep(item string, field int) (string, error) {
	parts := steppedPattern.FindStringSubmatch(item)
	if parts == nil {
		return item, nil
	}
	number := func(text string, otherwise int) int {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		return otherwise
	}
	f := cronFields[field]
	first, last, step := number(parts[1], f.first), number(parts[2], f.last), number(parts[3], 0)
	switch {
	case step <= 1 || first > last || last > f.last || step <= last-first:
		return item, nil
	case step <= f.last-f.first+1:
		return strconv.Itoa(first), nil
	case f.unit == "":
		return item, nil
	}
	return "", &spelling.TwoReadings{
		Text:   item,
		First:  fmt.Sprintf(`"@every %d%s" as the schedule for that interval`, step, f.unit),
		Second: fmt.Sprintf("%d in this field for what cron does, whose steps start again after %d", first, f.last),
	}
}

// weekdays names the days that cron takes a field for.
func weekdays(field string) (names string, ok bool) {
	parsed, err := cronParser.Parse("0 0 * * " + fold(field))
	schedule, ok := parsed.(*cron.SpecSchedule)
	if err != nil || !ok {
		return "", false
	}
	name := func(day int) string { return strings.ToUpper(time.Weekday(day).String()[:3]) }
	var days []string
	for day := range 7 {
		if schedule.Dow&(1<<day) != 0 {
			days = append(days, name(day))
		}
	}
	for _, nth := range schedule.DowConstraints {
		days = append(days, name(nth.Weekday)+"#"+strings.Replace(strconv.Itoa(nth.N), "-1", "L", 1))
	}
	return strings.Join(days, ","), true
}

// quartzWeekdays names the days that Quartz takes a field for. It has no day 0.
func quartzWeekdays(field string) (names string, ok bool) {
	if dayZeroPattern.MatchString(field) {
		return "", false
	}
	field = openStepPattern.ReplaceAllString(field, "$1$2-7/")
	return weekdays(weekdayPattern.ReplaceAllStringFunc(field, func(match string) string {
		return match[:len(match)-1] + string(match[len(match)-1]-1)
	}))
}

// withoutMarks joins fields with * for each ? from the hour on, where the two mean the same to parseSchedule.
func withoutMarks(fields []string) string {
	hour := len(fields) - 4
	return strings.Join(fields[:hour], " ") + " " + strings.ReplaceAll(strings.Join(fields[hour:], " "), "?", "*")
}

// unambiguous returns a stored schedule in a form that has the same times, and that can be submitted again.
func unambiguous(schedule string) string {
	if _, err := readSchedule(schedule); err == nil {
		return schedule
	}
	if _, err := parseSchedule(schedule); err != nil {
		return schedule
	}
	if strings.HasPrefix(schedule, "@") {
		return fold(schedule)
	}
	return withoutMarks(strings.Fields(schedule))
}
