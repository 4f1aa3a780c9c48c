// Package redact takes variables and credentials out of what other programs say.
//
// CutQuotes needs to know no value, so it also holds for a secret that has since changed. Values is for a program
// that repeats a value in words of its own.
package redact

import (
	"regexp"
	"strings"
)

// Hidden stands in for what was taken out.
const Hidden = "(hidden)"

// leadIns are followed by a credential, or by whatever a parser was given in place of one.
var leadIns = []string{"Failed to parse docker config: ", " near: ", "trailing characters: ", "Authorization: "}

// structure matches where a quote of variables or credentials begins, however often it has been escaped since.
var structure = regexp.MustCompile(strings.Join([]string{
	`\b(?:name|value|data): \\*"`,       // protobuf text, by a field
	`\b\w+ \{(?:\n|\\+n| \w+(?::| \{))`, // or by a message
	`(?i:\\*"(?:environment|variables|env|secret|data|auths?|password|identitytoken)\\*"\s*:)`, // JSON
	`\\*"name\\*"\s*:\s*\\*"\w+\\*"\s*,\s*\\*"(?:type|value)`,
	`\B(?:-e|--env)[ ='"\\]+\w+=`, // a command line
	`--task_environment=`,
}, "|"))

// QuoteAt returns where a text begins to quote variables or credentials, or -1.
func QuoteAt(text string) int {
	at := -1
	for _, words := range leadIns {
		if i := strings.Index(text, words); i >= 0 {
			at = i + len(words)
			text = text[:at]
		}
	}
	if strings.ContainsAny(text, `"{=`) { // most messages end here
		if match := structure.FindStringIndex(text); match != nil {
			return match[0]
		}
	}
	return at
}

// CutQuotes drops everything from QuoteAt on. It does not look for the quote's end, which a value can imitate
// and a truncation can remove.
func CutQuotes(text string) string {
	if at := QuoteAt(text); at >= 0 {
		return text[:at] + Hidden
	}
	return text
}
