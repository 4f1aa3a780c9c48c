package screen

import (
	"encoding/json"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"
	"pgregory.net/rapid"
)

func terminal(width int) (*Screen, *strings.Builder) {
	out := &strings.Builder{}
	return &Screen{Out: out, Width: width, Height: 24}, out
}

func expect(t *testing.T, got *strings.Builder, want string) {
	t.Helper()
	if got.String() != want {
		t.Errorf("got\n%q\nwant\n%q", got, want)
	}
}

func TestControlCharactersAreShownAndNotObeyed(t *testing.T) {
	s, out := terminal(80)
	s.Color = true
	s.Linef("%s %s %s %d", "a\x1b[2J\r\n", Bad.On("\u009b\u202e"), errors.New("é\xff\a"), 7)
	expect(t, out, `a\x1b[2J\r\n `+"\x1b[31m"+`\u009b\u202e`+"\x1b[0m é\ufffd"+`\a 7`+"\n")
}

func TestOutputIsCleanedForATerminalAndCopiedWholeForAPipe(t *testing.T) {
	const log = "a\tb\x1b]0;title\a\r\n\xff"
	s, out := terminal(80)
	piped := &strings.Builder{}
	if err := errors.Join(s.Copy(strings.NewReader(log)), New(piped).Copy(strings.NewReader(log))); err != nil {
		t.Fatal(err)
	}
	expect(t, out, "a\tb\n\ufffd")
	expect(t, piped, log)
}

func TestANarrowTableWrapsOrMovesItsLastColumnBeforeItCutsTheMiddle(t *testing.T) {
	for width, want := range map[int]string{
		50: `NAME  HOST                        NOTE
web   agent-1.rack-7.example.com  it waits for an
                                  agent with room
日本  -                           ok
`,
		40: `NAME  HOST                        NOTE
web   agent-1.rack-7.example.com
    it waits for an agent with room
日本  -                           ok
`,
		28: `NAME  HOST              NOTE
web   agent-1.rack-7.…
    it waits for an agent
    with room
日本  -                 ok
`,
	} {
		s, out := terminal(width)
		table := s.Table("NAME", "HOST", "NOTE")
		table.Row("web", "agent-1.rack-7.example.com", "it waits for an agent with room")
		table.Row("日本", "", "ok")
		table.Print()
		expect(t, out, want)
	}
}

func TestProseBreaksBetweenWordsOnlyOnATerminalAndKeepsCommandsWhole(t *testing.T) {
	const prose = "web has failed; `berth job retry web` continues from what failed"
	s, out := terminal(30)
	s.Prosef("%s", prose)
	expect(t, out, "web has failed;\n`berth job retry web`\ncontinues from what failed\n")
	out.Reset()
	New(out).Prosef("%s", prose)
	expect(t, out, prose+"\n")
}

func TestAnyTableFitsATerminalThatHasRoomForItsFirstColumn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, out := terminal(rapid.IntRange(50, 120).Draw(t, "width"))
		cell := rapid.StringOfN(rapid.RuneFrom([]rune("ab é日\x1b\n\u202e")), 0, 60, -1)
		table := s.Table()
		for range rapid.IntRange(1, 4).Draw(t, "rows") {
			table.Row("name", cell.Draw(t, "cell"), cell.Draw(t, "cell"), cell.Draw(t, "cell"))
		}
		table.Print()
		for line := range strings.SplitSeq(out.String(), "\n") {
			if text.StringWidth(line) > s.Width || !utf8.ValidString(line) || strings.ContainsFunc(line, dangerous) {
				t.Fatalf("%q does not suit %d columns", line, s.Width)
			}
		}
	})
}

func TestProgressIsRedrawnOnATerminal(t *testing.T) {
	s, out := terminal(80)
	progress := s.Progress()
	progress.Show(Step{Summary: "r1", Done: 1, Total: 4, Details: []string{"no room"}})
	if got := out.String(); !strings.HasPrefix(got, strings.Repeat("█", 5)+strings.Repeat("░", 15)+" r1 (") || !strings.HasSuffix(got, ")\n  no room\n") {
		t.Errorf("drew %q", got)
	}
	out.Reset()
	progress.Clear()
	expect(t, out, "\r\x1b[2A\x1b[J")
}

func TestProgressElsewhereIsOneLineForEachChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &strings.Builder{}
		progress := New(out).Progress()
		for _, summary := range []string{"1 moved", "1 moved", "2 moved"} {
			progress.Show(Step{Summary: summary, Done: 1, Total: 4, Details: []string{"no room"}})
			time.Sleep(plainInterval)
		}
		progress.Clear()
		expect(t, out, "1 moved\n  no room\n2 moved\n")
	})
}

func TestJSONEscapesWhatATerminalWouldObeyAndKeepsTheValue(t *testing.T) {
	s, out := terminal(80)
	value := map[string]string{"k\u202e": "<é\u009b2J\x1b\x7f\u2066\u061c\u2028\\"}
	var read map[string]string
	if err := errors.Join(s.JSON(value, " "), json.Unmarshal([]byte(out.String()), &read)); err != nil || !maps.Equal(read, value) {
		t.Errorf("it reads as %q, %v", read, err)
	}
	expect(t, out, "{\n "+`"k\u202e": "<é\u009b2J\u001b\u007f\u2066\u061c\u2028\\"`+"\n}\n")
}
