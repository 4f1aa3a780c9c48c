package screen

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	barWidth = 20
	// plainInterval keeps a log readable while a large count moves.
	plainInterval = time.Second
)

// Step is the state of one thing that is waited for.
type Step struct {
	Summary     string
	Done, Total int      // drawn as a bar, if Total is above zero
	Details     []string // such as why it waits
}

// Progress shows a wait: redrawn in place on a terminal, and otherwise as a line for each change.
type Progress struct {
	screen  *Screen
	began   time.Time
	drawn   int      // lines on the terminal
	printed []string // the plain lines that still hold
	next    time.Time
}

// Progress starts showing a wait.
func (s *Screen) Progress() *Progress { return &Progress{screen: s, began: time.Now()} }

// Show replaces what was shown.
func (p *Progress) Show(steps ...Step) {
	if p.screen.IsTerminal() {
		p.draw(steps)
		return
	}
	if time.Now().Before(p.next) {
		return
	}
	var lines []string
	for _, step := range steps {
		lines = append(lines, step.Summary)
		for _, detail := range step.Details {
			lines = append(lines, "  "+detail)
		}
	}
	for _, line := range lines {
		if !slices.Contains(p.printed, line) {
			p.screen.Linef("%s", line)
			p.next = time.Now().Add(plainInterval)
		}
	}
	p.printed = lines
}

func (p *Progress) draw(steps []Step) {
	var lines []Styled
	// A line that reached the margin or scrolled away could not be erased.
	width := max(p.screen.Width-1, narrowestLast)
	for _, step := range steps {
		summary := fmt.Sprintf("%s%s (%s)", bar(step.Done, step.Total), Clean(step.Summary), time.Since(p.began).Truncate(time.Second))
		lines = append(lines, Plain.On(Shorten(summary, width)))
		for _, detail := range step.Details {
			for _, line := range wrap(Clean(detail), width-gap) {
				lines = append(lines, Notice.On("  "+line))
			}
		}
	}
	lines = lines[:min(len(lines), max(p.screen.Height-1, 1))]
	var frame strings.Builder
	for _, line := range lines {
		frame.WriteString(p.screen.paint(line) + "\n")
	}
	fmt.Fprint(p.screen.Out, p.erasure()+frame.String())
	p.drawn = len(lines)
}

func bar(done, total int) string {
	if total <= 0 {
		return ""
	}
	filled := barWidth * min(max(done, 0), total) / total
	return strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " "
}

func (p *Progress) erasure() string {
	if p.drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", p.drawn)
}

// Clear removes the drawing, so that other lines can follow.
func (p *Progress) Clear() {
	fmt.Fprint(p.screen.Out, p.erasure())
	p.drawn = 0
}
