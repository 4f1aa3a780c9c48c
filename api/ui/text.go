package ui

import (
	"html/template"
	"strings"
)

// So many characters of a text are shown until it is opened.
const (
	maxText  = 400
	maxAside = 120 // for a reason in a list
)

// clip shows the start of a long text, with a button that opens the rest in place.
func clip(text string) template.HTML { return fold([]rune(text), 0, maxText) }

func clipAside(text string) template.HTML { return fold([]rune(text), 0, maxAside) }

// clipChange is clip for one side of a change. It starts shortly before the first difference from the other side.
func clipChange(text, other string) template.HTML {
	const lead = 60
	own, others, same := []rune(text), []rune(other), 0
	for same < min(len(own), len(others)) && own[same] == others[same] {
		same++
	}
	if same < maxText-lead || max(len(own), len(others)) <= maxText {
		return fold(own, 0, maxText)
	}
	return fold(own, same-lead, maxText)
}

// fold hides all of a text but some characters from start on. A <details> would do that, but may not stand in a paragraph.
func fold(text []rune, start, length int) template.HTML {
	end := min(start+length, len(text))
	shown := template.HTMLEscapeString(string(text[start:end]))
	if start == 0 && end == len(text) {
		return template.HTML(shown)
	}
	hidden := func(part []rune) string {
		if len(part) == 0 {
			return ""
		}
		return `<span class="closed">…</span><span class="opened">` + template.HTMLEscapeString(string(part)) + `</span>`
	}
	return template.HTML(`<span class="fold">` + hidden(text[:start]) + shown + hidden(text[end:]) +
		` <button type="button" class="plain"><span class="closed">Show all</span><span class="opened">Show less</span></button></span>`)
}

// withCode sets the commands in a sentence of Berth's own, which stand in backquotes, as code.
func withCode(sentence string) template.HTML {
	parts := strings.Split(template.HTMLEscapeString(sentence), "`")
	if len(parts)%2 == 0 {
		return template.HTML(strings.Join(parts, "`"))
	}
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "<code>" + parts[i] + "</code>"
	}
	return template.HTML(strings.Join(parts, ""))
}
