package redact_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/berth-scheduler/berth/internal/base/redact"
	"github.com/berth-scheduler/berth/internal/base/shell"
)

func TestAQuoteIsCutWithoutKnowingItsValues(t *testing.T) {
	for kept, quote := range map[string]string{
		"Framework f is not authorized to launch task ": "name: \"web\"\ncommand {\n  environment {\n    variables {\n      value: \"MARK\"\n",
		"Existing ExecutorInfo:\n":                      "executor_id {\n  value: \"e\"\n}\ncommand {\n  value: \"MARK\"\n}",
		"on one line: ":                                 `variables { name: "A" value: "MARK" }`,
		`cannot run {"shell":true,`:                     `"environment":{"variables":[{"name":"A","value":"}}MARK"}]}}: it failed`,
		"a variable {":                                  `"name":"A","value":"MARK"}`,
		"bad login {":                                   `"auths": {"registry": {"auth": "MARK"`,
		"Failed to run 'docker run --rm ":               "-e A=it's MARK -e B=2 image': exited with status 125",
		"docker run ":                                   "--env=A=MARK",
		"Failed to parse docker config: ":               "JSON parse failed: syntax error at line 1 near: MARK",
		"the registry got Authorization: ":              "Basic MARK",
	} {
		text := kept + quote
		if got := redact.CutQuotes(text); got != kept+redact.Hidden || redact.CutQuotes(got) != got {
			t.Errorf("%q became %q", text, got)
		}
		for range 2 {
			if text = strconv.Quote(text); strings.Contains(redact.CutQuotes(text), "MARK") {
				t.Errorf("%s became %s", text, redact.CutQuotes(text))
			}
		}
	}
}

func TestMessagesThatQuoteNothingStayWhole(t *testing.T) {
	values := redact.Values{Secrets: []string{"at", ""}, Variables: []map[string]string{{"DEBUG": "1", "MODE": "fetch", "EMPTY": "", "DIR": "/var/lib/web/cache/images"}}}
	for _, text := range []string{
		"", `"`, "Command exited with status 1",
		"Failed to fetch 'http://10.1.1.1/1.tgz' to /var/lib/mesos: 100% of \\ it",
		`Fetcher Info: {"items":[{"uri":{"extract":true,"value":"http:\/\/files\/a"}}]} failed with 404`,
		`exec: "serve": executable file not found in $PATH`,
		`Total resources cpus(allocated: *):1 are more than available {}`,
	} {
		if got := values.Hide(redact.CutQuotes(text)); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func octal(text string) (out string) {
	for _, c := range []byte(text) {
		out += fmt.Sprintf(`\%03o`, c)
	}
	return out
}

func TestAValueIsHiddenHoweverItIsWritten(t *testing.T) {
	const value = "Zq'1\"Zq\\2 Zq\n3<Zq>é4/Zq+5%Zq\t6Zq😀7Zq"
	asJSON := func(text string) string {
		data, _ := json.Marshal(text)
		return string(data)
	}
	for form, written := range map[string]string{
		"bare": value, "JSON": asJSON(value), "JSON in JSON": asJSON(asJSON(value)), "octal": octal(value),
		"ASCII JSON": strings.NewReplacer("é", `\u00e9`, "😀", `\ud83d\ude00`, "/", `\/`).Replace(asJSON(value)),
		"shell":      shell.Quote(value), "shell in JSON": asJSON(shell.Quote(value)), "URL": url.QueryEscape(value),
		"its start": value[:22], "its end": value[14:],
	} {
		for _, values := range []redact.Values{{Secrets: []string{value}}, {Variables: []map[string]string{{"A": value}}}} {
			got := values.Hide("before: " + written + " :after")
			if strings.NewReplacer(`"`, "", `'`, "", `\`, "").Replace(got) != "before: (hidden) :after" {
				t.Errorf("%s: %q is left of %q", form, got, written)
			}
		}
	}
}

func TestASecretIsHiddenInBase64AndLineByLine(t *testing.T) {
	const secret = "first-line-of-a-key\nsecond-line-of-it"
	values := redact.Values{Secrets: []string{secret}}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + secret))
		if got := values.Hide(encoded); len(got) > len(redact.Hidden)+8 {
			t.Errorf("%q is left of %q", got, encoded)
		}
	}
	if got := values.Hide("line 2 is bad: second-line-of-it."); got != "line 2 is bad: (hidden)." {
		t.Error(got)
	}
}

func TestShortValuesAreHiddenOnlyWhereTheyAreMeant(t *testing.T) {
	values := redact.Values{Secrets: []string{"4711"}, Variables: []map[string]string{{"DEBUG": "1", "USER": "operator7"}}}
	const text, want = `pin 4711, port 47110; DEBUG=1, "DEBUG": "1", NODEBUG=1, exit 1, as operator7`, `pin (hidden), port 47110; DEBUG=(hidden), "DEBUG": (hidden)", NODEBUG=1, exit 1, as (hidden)`
	if got := values.Hide(text); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func FuzzNoLongSecretIsLeft(f *testing.F) {
	f.Add("a ", "correct horse", `\`)
	f.Add(`%4`, `\u00e9\ud83d battery staple`, "\xff")
	f.Fuzz(func(t *testing.T, before, middle, after string) {
		secret := " begins-here " + middle + " ends-there "
		got := redact.Values{Secrets: []string{secret}}.Hide(before + secret + after)
		if strings.Contains(got, "begins-here") || strings.Contains(got, "ends-there") || !utf8.ValidString(got) {
			t.Errorf("%q is left", got)
		}
	})
}
