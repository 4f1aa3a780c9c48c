package screen

import (
	"os"
	"testing"
)

func TestColourNeedsATerminalAndNoWishAgainstIt(t *testing.T) {
	pty, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	if err != nil {
		t.Skipf("there is no pseudo-terminal: %v", err)
	}
	defer pty.Close()
	file, err := os.Create(t.TempDir() + "/output")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, c := range []struct {
		out           *os.File
		term, noColor string
		draws, color  bool
	}{
		{pty, "xterm", "", true, true},
		{pty, "xterm", "1", true, false},
		{pty, "dumb", "", false, false},
		{file, "xterm", "", false, false},
	} {
		t.Setenv("TERM", c.term)
		t.Setenv("NO_COLOR", c.noColor)
		if s := New(c.out); s.IsTerminal() != c.draws || s.Color != c.color {
			t.Errorf("%s with TERM=%s NO_COLOR=%s: draws %v, colours %v", c.out.Name(), c.term, c.noColor, s.IsTerminal(), s.Color)
		}
	}
}
