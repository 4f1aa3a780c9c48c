// Package screen writes text, tables and progress for people. It draws and colours only on a
// terminal, and shows control characters in whatever it is given instead of obeying them.
package screen

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"
)

// Screen is one output.
type Screen struct {
	Out io.Writer
	// Width and Height are the terminal's, or zero for any other output.
	Width, Height int
	Color         bool
}

// New finds out what out can show.
func New(out io.Writer) *Screen {
	s := &Screen{Out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		if s.Width, s.Height, _ = term.GetSize(int(file.Fd())); s.Width <= 0 || s.Height <= 0 {
			s.Width, s.Height = 80, 24
		}
		s.Color = os.Getenv("NO_COLOR") == ""
	}
	return s
}

// IsTerminal reports whether a person watches the output.
func (s *Screen) IsTerminal() bool { return s.Width > 0 }

// Tone is what a colour means.
type Tone string

// The tones, as terminal attributes.
const (
	Plain  Tone = ""
	Strong Tone = "1"
	Faint  Tone = "2"
	Bad    Tone = "31"
	Good   Tone = "32"
	Notice Tone = "33"
)

// Styled is text with a tone.
type Styled struct {
	Tone Tone
	Text string
}

// On gives text this tone.
func (t Tone) On(text string) Styled { return Styled{t, text} }

// styled makes any value safe to show.
func styled(value any) Styled {
	s, ok := value.(Styled)
	if !ok {
		s.Text = fmt.Sprint(value)
	}
	return Styled{s.Tone, Clean(s.Text)}
}

func (s *Screen) paint(text Styled) string {
	if !s.Color || text.Tone == Plain {
		return text.Text
	}
	return "\x1b[" + string(text.Tone) + "m" + text.Text + "\x1b[0m"
}

// Linef writes one line. The format is trusted; the arguments are not.
func (s *Screen) Linef(format string, args ...any) { fmt.Fprintln(s.Out, s.sprintf(format, args)) }

// word matches what Prosef keeps on one line, with the spaces before it. A command in backquotes is one word.
var word = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")

// Prosef is Linef for sentences, which a terminal gets broken between words.
func (s *Screen) Prosef(format string, args ...any) {
	line := s.sprintf(format, args)
	if s.IsTerminal() {
		column := 0
		line = word.ReplaceAllStringFunc(line, func(next string) string {
			width := text.StringWidthWithoutEscSequences(next)
			if column += width; column == width || column <= s.Width {
				return next
			}
			next = strings.TrimLeft(next, " ")
			column = text.StringWidthWithoutEscSequences(next)
			return "\n" + next
		})
	}
	fmt.Fprintln(s.Out, line)
}

func (s *Screen) sprintf(format string, args []any) string {
	safe := make([]any, len(args))
	for i, arg := range args {
		if value := reflect.ValueOf(arg); value.CanInt() || value.CanUint() || value.CanFloat() {
			safe[i] = arg
		} else {
			safe[i] = s.paint(styled(arg))
		}
	}
	return fmt.Sprintf(format, safe...)
}

// Lines writes prose whose line breaks are meant.
func (s *Screen) Lines(text string) {
	for line := range strings.Lines(text) {
		s.Prosef("%s", strings.TrimRight(line, "\r\n"))
	}
}

// Clean spells out the characters that would move the cursor, recolour or reorder a terminal's text.
func Clean(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, dangerous) {
		return text
	}
	var clean strings.Builder
	for _, r := range text {
		if dangerous(r) {
			clean.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

func dangerous(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Copy shows a task's output. A terminal gets it without escape sequences, and cleaned apart from tabs and line breaks; anything else gets every byte.
func (s *Screen) Copy(from io.Reader) error {
	if !s.IsTerminal() {
		_, err := io.Copy(s.Out, from)
		return err
	}
	in, out := bufio.NewReader(from), bufio.NewWriter(s.Out)
	for {
		r, _, err := in.ReadRune()
		if errors.Is(err, io.EOF) {
			return out.Flush()
		} else if err != nil {
			return errors.Join(err, out.Flush())
		}
		switch r {
		case '\r':
		case '\x1b':
			skipEscape(in)
		case '\n', '\t':
			_, _ = out.WriteRune(r) // Flush reports what goes wrong
		default:
			_, _ = out.WriteString(Clean(string(r)))
		}
		if in.Buffered() == 0 {
			_ = out.Flush()
		}
	}
}

// skipEscape reads the rest of an ECMA-48 sequence after its ESC. It stops at a line's end, so that a broken one hides little.
func skipEscape(in *bufio.Reader) {
	isFinal := func(c byte) bool { return c >= '0' }
	for first := true; ; first = false {
		c, err := in.ReadByte()
		switch {
		case err != nil:
			return
		case c == '\n' || c == '\x1b':
			_ = in.UnreadByte() // it has just been read
			return
		case first && c == '[':
			isFinal = func(c byte) bool { return c >= '@' }
		case first && c == ']':
			isFinal = func(c byte) bool { return c == '\a' }
		case isFinal(c):
			return
		}
	}
}
