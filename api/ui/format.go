package ui

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/docker/go-units"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// maxText is how many characters of a message, label or value are shown.
const maxText = 400

func functions(hostSuffix string) template.FuncMap {
	suffix := "." + strings.Trim(hostSuffix, ".")
	return template.FuncMap{
		"host": func(name string) string { return strings.TrimSuffix(name, suffix) },
		"link": link, "tone": tone, "words": words, "clip": clip, "count": count, "expected": expected, "plural": plural,
		"ago": ago, "lasted": lasted, "size": size, "cpus": cpus, "percent": percent, "fullness": fullness,
		"machineParts": machineParts, "taskParts": taskParts, "taskName": taskName, "join": strings.Join,
		"sum":    func(a, b int) int { return a + b },
		"fields": strings.Fields,
		"list":   func(items ...any) []any { return items },
		"bytes":  func(n int64) string { return size(float64(n) / units.MiB) },
	}
}

// link returns the address of a job, task, agent or rack, given its kind in the plural.
func link(kind, name string) string { return root + kind + "/" + url.PathEscape(name) }

// tones sorts the states by the colour and sign that base.css gives them.
var tones = func() map[string]string {
	byState := map[string]string{}
	for tone, states := range map[string]string{
		"ok":   "active running healthy",
		"done": "finished deployed",
		"busy": "launching deploying starting",
		"wait": "pending queued waiting",
		"hold": "frozen brake",
		"warn": "decommissioning killing stopping unreachable unhealthy rolling_back rolled_back paused drain_blocked",
		"bad":  "dead failed lost below_budget drain_failed deploy_failed",
	} {
		for state := range strings.FieldsSeq(states) {
			byState[state] = tone
		}
	}
	return byState
}()

func tone(state any) string { return cmp.Or(tones[fmt.Sprint(state)], "off") }

func words(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") }

func clip(text string) string {
	if utf8.RuneCountInString(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%.*s…", maxText, text)
}

var english = message.NewPrinter(language.English)

func count(n int) string { return english.Sprint(n) }

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

func cpus(n float64) string {
	if n >= 100 {
		return count(int(math.Round(n)))
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

func size(mib float64) string {
	return units.CustomSize("%.4g %s", mib*units.MiB, units.KiB, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

// span gives a duration in the one unit that suits it.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

func ago(t time.Time) string {
	d := time.Since(t)
	switch {
	case d.Abs() < time.Second:
		return "now"
	case d < 0:
		return "in " + span(-d)
	}
	return span(d) + " ago"
}

// lasted gives the time from start to end, or to now if there is no end.
func lasted(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	if end.IsZero() {
		end = time.Now()
	}
	return max(end.Sub(start), 0).Round(time.Second).String()
}

// percent takes numbers of any type. Only nothing is 0, and only everything is 100.
func percent(part, whole any) int {
	p, w := asFloat(part), asFloat(whole)
	switch {
	case p <= 0 || w <= 0:
		return 0
	case p >= w:
		return 100
	}
	return min(max(int(math.Round(100*p/w)), 1), 99)
}

func asFloat(number any) float64 {
	return reflect.ValueOf(number).Convert(reflect.TypeFor[float64]()).Float()
}

// fullness is the percentage in use of whichever resource is scarcest.
func fullness(used, total v1.Resources) int {
	return max(percent(used.CPUs, total.CPUs), percent(used.Mem, total.Mem), percent(used.Disk, total.Disk), percent(used.GPUs, total.GPUs))
}

// part is how many are in one state.
type part struct {
	State string
	Count int
}

func present(parts ...part) (shown []part) {
	for _, p := range parts {
		if p.Count > 0 {
			shown = append(shown, p)
		}
	}
	return shown
}

func machineParts(c v1.MachineCounts) []part {
	return present(part{"active", c.Active}, part{"frozen", c.Frozen}, part{"decommissioning", c.Decommissioning},
		part{"decommissioned", c.Decommissioned}, part{"dead", c.Dead})
}

// taskParts counts ended tasks only for batch work, since those of a service are mere history.
func taskParts(c v1.Counts, batch bool) []part {
	well := "healthy"
	if batch {
		well = "running"
	}
	parts := present(part{well, c.Healthy}, part{"starting", c.Launching + c.Running - c.Healthy - c.Unhealthy},
		part{"pending", c.Pending}, part{"unhealthy", c.Unhealthy}, part{"killing", c.Killing}, part{"unreachable", c.Unreachable})
	if batch {
		parts = append(parts, present(part{"finished", c.Finished}, part{"failed", c.Failed}, part{"lost", c.Lost}, part{"killed", c.Killed})...)
	}
	return parts
}

func taskName(t v1.Task) string {
	if t.Step != "" {
		return fmt.Sprintf("%s/%s #%d", t.Job, t.Step, t.Instance)
	}
	return fmt.Sprintf("%s #%d", t.Job, t.Instance)
}

// naturally puts r2 before r10.
func naturally(a, b string) int {
	stem := func(name string) string {
		if digit := strings.IndexFunc(name, unicode.IsDigit); digit >= 0 {
			return name[:digit]
		}
		return name
	}
	return cmp.Or(cmp.Compare(stem(a), stem(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}
