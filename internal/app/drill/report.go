package drill

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// Report is what one run of drills, measurements or a soak found.
type Report struct {
	Version string    `json:"version"`
	Cluster string    `json:"cluster"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended"`
	// Passed is set if every drill ran to its end, and no promise was violated.
	Passed       bool          `json:"passed"`
	Drills       []Result      `json:"drills,omitempty"`
	Measurements []Measurement `json:"measurements,omitempty"`
	Samples      []Sample      `json:"samples,omitempty"`
}

func (r *Report) finish() {
	r.Ended, r.Passed = time.Now(), !slices.ContainsFunc(r.Drills, Result.Failed)
}

// Millis is a duration in milliseconds.
type Millis float64

func millis(d time.Duration) Millis {
	return Millis(d.Round(100*time.Microsecond).Microseconds()) / 1000
}

func (m Millis) String() string { return fmt.Sprintf("%.0f ms", float64(m)) }

// Result is the outcome of one drill.
type Result struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Takeover is the time from the fault until a task that was submitted after it ran.
	// In a live drill, which submits nothing, it ends when the successor is subscribed to Mesos.
	Takeover     Millis    `json:"takeover_ms"`
	LeaderBefore string    `json:"leader_before"`
	LeaderAfter  string    `json:"leader_after"`
	Timeline     []Moment  `json:"timeline"`
	Verdicts     []Verdict `json:"verdicts"`
	// Error says why the drill did not run to its end.
	Error string `json:"error,omitempty"`
	// Logs holds the end of each replica's log, if the drill failed.
	Logs map[string]string `json:"logs,omitempty"`
	Live *LiveFacts        `json:"live,omitempty"`
}

// Failed reports whether the drill broke off or found a violation.
func (r Result) Failed() bool {
	return r.Error != "" || slices.ContainsFunc(r.Verdicts, func(v Verdict) bool { return v.Outcome == Violated })
}

// LiveFacts is what only a live drill reports.
type LiveFacts struct {
	Actor       string    `json:"actor"`
	TasksBefore v1.Counts `json:"tasks_before"`
	TasksAfter  v1.Counts `json:"tasks_after"`
}

// Moment is one line of a timeline.
type Moment struct {
	At time.Time `json:"at"`
	// Offset is counted from the fault.
	Offset Millis `json:"offset_ms"`
	What   string `json:"what"`
}

// timeline collects moments in any order.
type timeline []Moment

func (t *timeline) note(at time.Time, format string, args ...any) {
	*t = append(*t, Moment{At: at, What: fmt.Sprintf(format, args...)})
}

func (t timeline) from(fault time.Time) []Moment {
	slices.SortStableFunc(t, func(a, b Moment) int { return a.At.Compare(b.At) })
	for i := range t {
		t[i].Offset = millis(t[i].At.Sub(fault))
	}
	return t
}

// Outcome is what a drill found of one promise.
type Outcome string

// The outcomes.
const (
	Held      Outcome = "held"
	Violated  Outcome = "violated"
	NotTested Outcome = "not tested"
)

// maxViolations bounds the list of one verdict.
const maxViolations = 20

// Verdict is the judgement of one promise in one drill.
type Verdict struct {
	Promise string  `json:"promise"`
	Title   string  `json:"title"`
	Outcome Outcome `json:"outcome"`
	// Detail is what a verdict rests on, why there is none, or the first violation.
	Detail     string   `json:"detail"`
	Violations []string `json:"violations,omitempty"`
}

func untested(why string) []Verdict {
	verdicts := make([]Verdict, len(promises))
	for i, promise := range promises {
		verdicts[i] = Verdict{Promise: promise.name, Title: promise.title, Outcome: NotTested, Detail: why}
	}
	return verdicts
}

func (v *Verdict) violate(format string, args ...any) {
	if len(v.Violations) < maxViolations {
		v.Violations = append(v.Violations, fmt.Sprintf(format, args...))
	}
	v.Outcome, v.Detail = Violated, v.Violations[0]
}

// tested concludes a check. A violation stands even where the drill did not aim at the promise.
func (v *Verdict) tested(enough bool, format string, args ...any) {
	if v.Outcome == Violated {
		return
	}
	if v.Detail = fmt.Sprintf(format, args...); enough {
		v.Outcome = Held
	}
}

//go:embed report.html
var pageText string

// WriteHTML writes the report as one page that needs no other file.
func (r *Report) WriteHTML(to io.Writer) error {
	page, err := template.New("report").Parse(pageText)
	if err != nil {
		return err
	}
	return page.Execute(to, r)
}
