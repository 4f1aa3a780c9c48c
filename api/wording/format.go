// Package wording holds the sentences and formats that the command line and the dashboard both show,
// so that each fact reads the same in both. It returns plain text: colour, escaping and links are the caller's.
package wording

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/span"
)

var english = message.NewPrinter(language.English)

// Number gives "1,234".
func Number(n int) string { return english.Sprint(n) }

// Count gives "1 task" or "2 tasks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Number(n) + " " + noun
}

// Words gives "rolled back" for a name of the API such as rolled_back.
func Words(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") }

// Join joins the parts that are not empty.
func Join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// Labelled puts a label before text, unless there is no text.
func Labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return label + text
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord quotes text if a shell would not take it as one plain word.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Command gives a command of Berth's in backquotes, with operands that stay text when it is pasted into a shell.
func Command(words string, operands ...string) string {
	for _, operand := range operands {
		words += " " + ShellWord(operand)
	}
	return "`berth " + words + "`"
}

// Unchanged tells of an action that found nothing to do, given its note.
func Unchanged(why string) string { return "Nothing changed" + Labelled(": ", why) + "." }

// CPUs gives an amount of cpus or gpus, without its fraction if it is large.
func CPUs(n float64) string {
	if n >= 100 {
		return Number(int(math.Round(n)))
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// Size gives an amount of MiB in the unit that suits it, such as "1.5 GiB".
func Size(mib float64) string {
	return units.CustomSize("%.4g %s", mib*units.MiB, units.KiB, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"})
}

// SizeOutOf gives a part and its whole, both in MiB, in the unit that suits the whole: "0.5 of 64 GiB" for the separator " of ".
func SizeOutOf(part float64, separator string, whole float64) string {
	if whole <= 0 {
		return Size(part) + separator + "0"
	}
	text := Size(whole)
	_, unit, _ := strings.Cut(text, " ")
	unitBytes, _ := units.RAMInBytes("1" + unit) // Size wrote it
	amount := strconv.FormatFloat(math.Round(100*part*units.MiB/float64(max(unitBytes, 1)))/100, 'f', -1, 64)
	if amount == "0" && part > 0 {
		amount = "<0.01"
	}
	return amount + separator + text
}

// StoreUse says how full etcd is. It is empty if that is not known.
func StoreUse(e v1.Etcd) string {
	switch {
	case e.QuotaBytes > 0:
		return SizeOutOf(float64(e.SizeBytes)/units.MiB, " of ", float64(e.QuotaBytes)/units.MiB) + " used"
	case e.SizeBytes > 0:
		return Bytes(e.SizeBytes) + " used"
	}
	return ""
}

// Bytes is Size for a number of bytes.
func Bytes(n int64) string { return Size(float64(n) / units.MiB) }

// Resources gives "0.5 cpus, 256 MiB mem", with disk and gpus if there are any.
func Resources(r v1.Resources) string {
	text := CPUs(r.CPUs) + " cpus, " + Size(r.Mem) + " mem"
	if r.Disk > 0 {
		text += ", " + Size(r.Disk) + " disk"
	}
	if r.GPUs > 0 {
		text += ", " + CPUs(r.GPUs) + " gpus"
	}
	return text
}

// Span gives a length of time in its largest sensible unit.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	return fmt.Sprintf("%dd", d/day)
}

// Ago gives a time as a distance from now: "5m ago", "now" or "in 5m".
func Ago(t time.Time) string {
	d := time.Since(t)
	switch {
	case d.Abs() < time.Second:
		return "now"
	case d < 0:
		return "in " + Span(-d)
	}
	return Span(d) + " ago"
}

// InZone gives a time as the clocks of a job's zone show it, and as a distance from now. Without a zone that is UTC, as for schedules.
func InZone(t time.Time, zone string) string {
	if t.IsZero() {
		return ""
	}
	return span.Clock(t, zone) + " (" + Ago(t) + ")"
}

// ShortHost leaves the cluster's host suffix out of a host's name.
func ShortHost(host, suffix string) string {
	if suffix == "" {
		return host
	}
	return strings.TrimSuffix(host, "."+strings.Trim(suffix, "."))
}

// Part is how many are in one state.
type Part struct {
	State string
	Count int
}

// Present leaves out the parts that there are none of.
func Present(parts ...Part) []Part {
	return slices.DeleteFunc(parts, func(p Part) bool { return p.Count <= 0 })
}

// Tally gives "2 running, 1 failed", or "none".
func Tally(parts []Part) string {
	var texts []string
	for _, p := range parts {
		texts = append(texts, Number(p.Count)+" "+p.State)
	}
	return cmp.Or(strings.Join(texts, ", "), "none")
}
