package document

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
)

func TestALargeTextOfTinyValuesIsRefusedBeforeAnyIsBuilt(t *testing.T) {
	for _, shape := range [][2]string{
		{"a: [", "a,"}, {"[", "0,"}, {"a: {", "a,"}, {"[", "{},"}, {"[", "[],"}, {"", "-\n"}, {"", "-\t\n"}, {"", "-\u0085"}, {"", "-\u2028"},
		{"", "?\n"}, {"", "a:\n"}, {"", "---\n"}, {"", "- a #\n"}, {"", "%TAG !a! b\n"}, {"[", `""`}, {"[", "&a "}, {"a: [", `"a":"b",`}, {"{}", "[]"},
		{"", "'' "}, {"[", "*a "}, {"[", "! "}, {"[", "a\n...\n"},
	} {
		t.Run(shape[0]+shape[1], func(t *testing.T) {
			text := []byte(shape[0] + strings.Repeat(shape[1], 9_800_000/len(shape[1])))
			cost.Limit{PerByte: 2}.Check(t, len(text), func() {
				if _, err := Read(text); err == nil {
					t.Error("it was read")
				}
			})
		})
	}
}

func TestATextWithinTheLimitsIsReadAtACostInProportion(t *testing.T) {
	const values = 10_000
	for _, c := range []struct {
		head, item, tail string
		perByte          int
	}{
		{"[", "1%04d,", "0]", 40}, {"a: [", "1%04d,", "]", 100}, {"a: {", "1%04d: ,", "}", 150}, {"", "- %d #\n", "", 200}, {"", "%d ", "", 20},
		{"[", "k%d: v, ", "]", 500}, {"", "--- &a%d x\n", "", 200},
	} {
		text := []byte(c.head)
		for i := range values {
			text = fmt.Appendf(text, c.item, i)
		}
		text = append(text, c.tail...)
		cost.Limit{PerByte: c.perByte}.Check(t, len(text), func() {
			if _, err := Read(text); err != nil {
				t.Errorf("%.20q: %v", text, err)
			}
		})
	}
}

func TestAliasesMayAddMoreToALongerText(t *testing.T) {
	repeats := "a: &a " + strings.Repeat("x", 10<<10) + "\nb: [" + strings.Repeat("*a, ", 600) + "]\n"
	if _, err := Read([]byte(repeats)); err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("6 MiB from 13 KiB gave %v", err)
	}
	if _, err := Read([]byte(repeats + "c: " + strings.Repeat("x", 100<<10))); err != nil {
		t.Error(err)
	}
}

// FuzzRead also holds the two readers to each other: what is read as JSON is the same after it was written as YAML.
func FuzzRead(f *testing.F) {
	for _, seed := range []string{`{"a":[1,{"b":null},[[],"x"]],"c":{}} []`, "a: &x {k: 1}\nb: {<<: [*x], l: |\n  é\n}", "\xff\xfea\x00", "? a\n: - b # c\n---\n1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cost.Limit{Fixed: 16 * freeAliasBytes, PerByte: 1000}.Check(t, len(data), func() { _, _ = Read(data) })
		nodes, _ := ReadJSON(data)
		for _, n := range nodes {
			written, err := n.YAML()
			if err != nil {
				t.Fatal(err)
			}
			if after, err := Read(written); err != nil || len(after) != 1 || flatten(after[0]) != flatten(n) {
				t.Fatalf("%q was read as %+v, %v", written, after, err)
			}
		}
	})
}
