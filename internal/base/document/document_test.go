package document

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func flatten(n Node) string {
	parts := make([]string, len(n.Children))
	for i, child := range n.Children {
		parts[i] = child.Key + "=" + flatten(child)
	}
	return n.Text + strings.Join(parts, ";")
}

func TestYAMLIsReadAsWritten(t *testing.T) {
	for text, want := range map[string]string{
		"{a: 007, b: 1.10, c: True, d: 0x1f, e: 2001-01-01, f: !!str null}": "a=007;b=1.10;c=True;d=0x1f;e=2001-01-01;f=null",
		"{image: nginx:1.25, fetch: [http://h:80/a]}":                       "image=nginx:1.25;fetch==http://h:80/a",
		"a: |\r\n  one\r\n  two\r\n":                                        "a=one\ntwo\n",
		"a: &x {k: 1, l: 2}\nb: {<<: *x, k: 3}":                             "a=k=1;l=2;b=k=3;l=2",
		"a: &x {k: 1}\nb: &y {k: 2, l: 2}\nc: {<<: [*x, *y]}":               "a=k=1;b=k=2;l=2;c=k=1;l=2",
		"\t\na:\n\t\n  b: x\n \t\n  c: [1]\n\t\t\r\nd: 2\n\t":               "a=b=x;c==1;d=2",
		"a: |\n\t\n  one\n\t\n  \ttwo\n\t\nb: 1":                            "a=\none\n\n\ttwo\n;b=1",
		"{é: , b : , c: # none\n}":                                          "é=;b=;c=",
		"---\n# nothing\n---\na: 1\n---\n":                                  "a=1",
	} {
		nodes, err := Read([]byte(text))
		if err != nil || len(nodes) != 1 || flatten(nodes[0]) != want {
			t.Errorf("%q gave %+v, %v; want %q", text, nodes, err, want)
		}
	}
}

func TestAnAnchorReachesLaterDocuments(t *testing.T) {
	nodes, err := Read([]byte("a: &x {k: 1}\n---\nb: *x"))
	if err != nil || len(nodes) != 2 || flatten(nodes[1]) != "b=k=1" {
		t.Errorf("got %+v, %v", nodes, err)
	}
}

func TestBadTextIsRefusedWithItsCause(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for text, want := range map[string]string{
		"a: 1\nb: 2\na: 3":                      `line 3: duplicate key "a", first on line 1`,
		"{\"a\": 1,\n\"a\": 2}":                 `line 2: duplicate key "a", first on line 1`,
		"a:\n\tb: 1":                            "line 2: found tabs where space indentation is required",
		"a: echo b: c":                          "quote text",
		"schedule: */5 * * * *":                 "quote text that starts with *",
		"a: ! true\nb: !vault x":                `line 2: the tag "!vault"`,
		"a: 1\r\né: { b: x, y }":                `line 2: "y" has no ": " after it`,
		"a: {B=1}":                              `write B: 1`,
		"a: {b:1}":                              `"b:1" has no ": " after it`,
		"a: {{ name }}":                         "template",
		"a: {<<: 1}":                            "<< takes a mapping",
		"a: caf\xe9":                            "UTF-8",
		"a\x00:\x00":                            "UTF-16",
		"a: &a [*a]":                            "nested deeper",
		strings.Repeat("0,", 2e5):               "limit of 166666 for a text of 390 KiB",
		strings.Repeat("- item 1\n", 1_200_001): "limit of 1200000 for YAML",
		"a: 1\nb: 'x\nc: 1\n":                   "line 2: found unexpected end of stream while scanning a quoted scalar",
		"a: 1\nb: [\n\nc: 1\nd: 2":              "a flow sequence that starts on line 2",
		"a: 1\nb\nc: 1":                         "line 2: could not find expected ':'",
		"```yaml\na: 1\n```":                    "Markdown",
		"a: [cat, -]":                           "quote a lone -",
		strings.Repeat("%TAG !a! b\n", 101):     "100 %TAG directives",
		bomb:                                    "aliases expand",
		strings.Repeat("[", 1e5):                "nested deeper",
		strings.Repeat("- ", 100):               "nested deeper",
		strings.Repeat("{a: ", 2e4):             "limit of 64 levels",
		strings.Repeat(" ", 32<<20+1):           "limit of 32 MiB",
	} {
		if _, err := Read([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gave %v; want %q", text, err, want)
		}
	}
}

func TestAnyTextSurvivesBeingWrittenAsYAML(t *testing.T) {
	awkward := rapid.SampledFrom([]string{" ", "\n", "\t", "\r", "#", ": ", "-", "---", "<<", "null", "~", "1", "a", "\u0085", "\u2028", "\ufeff", "'", `"`})
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(awkward, 0, 5), func(s []string) string { return strings.Join(s, "") }))
	rapid.Check(t, func(t *rapid.T) {
		key, value := text.Draw(t, "key"), text.Draw(t, "value")
		data, _ := json.Marshal(map[string]any{key: []any{value, map[string]string{"k": value}}})
		before, err := ReadJSON(data)
		if err != nil {
			t.Fatal(err)
		}
		written, err := before[0].YAML()
		if err != nil {
			t.Fatal(err)
		}
		if after, err := Read(written); err != nil || flatten(after[0]) != flatten(before[0]) {
			t.Fatalf("%q was read as %+v, %v", written, after, err)
		}
	})
}
