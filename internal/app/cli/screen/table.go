package screen

import (
	"bufio"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/text"
)

const (
	gap = 2
	// narrowestLast is the least width at which the wrapped last column still reads well.
	narrowestLast = 16
	narrowest     = 6
	// hanging indents a last cell that has no room beside its row.
	hanging = 4
)

// Table is aligned columns. The first names a row, so it is never cut; the last is wrapped, or goes
// below its row; those between are cut only if they do not fit even without the last.
type Table struct {
	screen *Screen
	rows   [][]Styled
	widths []int
}

// Table starts a table. Without headings it suits labels and their values.
func (s *Screen) Table(headings ...string) *Table {
	t := &Table{screen: s}
	if len(headings) > 0 {
		cells := make([]any, len(headings))
		for i, heading := range headings {
			cells[i] = Strong.On(heading)
		}
		t.Row(cells...)
	}
	return t
}

// Row adds a row. An empty cell shows a dash, so that every row splits into the same fields.
func (t *Table) Row(cells ...any) {
	row := make([]Styled, len(cells))
	for i, cell := range cells {
		if row[i] = styled(cell); row[i].Text == "" && i < len(cells)-1 {
			row[i] = Faint.On("-")
		}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], text.StringWidth(row[i].Text))
	}
	t.rows = append(t.rows, row)
}

// Field adds a label and its value, unless the value is empty.
func (t *Table) Field(label string, value any) {
	if styled(value).Text != "" {
		t.Row(Faint.On(label), value)
	}
}

// Print writes the table.
func (t *Table) Print() {
	t.fit()
	out := bufio.NewWriter(t.screen.Out)
	defer out.Flush()
	for _, row := range t.rows {
		_, _ = out.WriteString(t.render(row))
	}
}

// fit narrows the widest of the middle columns until they fit the terminal, and gives the last what is left.
func (t *Table) fit() {
	if !t.screen.IsTerminal() || len(t.widths) < 2 {
		return
	}
	last := len(t.widths) - 1
	room := t.screen.Width
	for _, width := range t.widths[:last] {
		room -= width + gap
	}
	const heading = len("NOTE")
	for between := t.widths[1:last]; room < min(heading, t.widths[last]) && len(between) > 0 && slices.Max(between) > narrowest; room++ {
		between[slices.Index(between, slices.Max(between))]--
	}
	t.widths[last] = max(0, min(t.widths[last], room))
}

func (t *Table) render(row []Styled) string {
	var start strings.Builder
	indent, last := 0, len(row)-1
	for i, cell := range row[:last] {
		cell.Text = Shorten(cell.Text, t.widths[i])
		start.WriteString(t.screen.paint(cell) + strings.Repeat(" ", t.widths[i]+gap-text.StringWidth(cell.Text)))
		indent += t.widths[i] + gap
	}
	before, width := start.String(), t.widths[last]
	if width < min(narrowestLast, text.StringWidth(row[last].Text)) {
		before = strings.TrimRight(before, " ") + "\n" + strings.Repeat(" ", hanging)
		indent, width = hanging, max(t.screen.Width-hanging, narrowest)
	}
	lines := wrap(row[last].Text, width)
	for i, line := range lines {
		lines[i] = t.screen.paint(row[last].Tone.On(line))
	}
	return strings.TrimRight(before+strings.Join(lines, "\n"+strings.Repeat(" ", indent)), " ") + "\n"
}

func wrap(line string, width int) []string {
	if text.StringWidth(line) <= width {
		return []string{line}
	}
	var lines []string
	for {
		head := leading(line, width)
		if head == line {
			return append(lines, line)
		}
		if space := strings.LastIndexByte(line[:len(head)+1], ' '); space > 0 {
			head = line[:space]
		}
		lines, line = append(lines, head), strings.TrimLeft(line[len(head):], " ")
	}
}

// Shorten cuts line to width, and marks the cut.
func Shorten(line string, width int) string {
	if text.StringWidth(line) <= width {
		return line
	}
	return leading(line, width-1) + "…"
}

// leading returns as much of line's start as fits width.
func leading(line string, width int) string {
	for i, r := range line {
		if width -= text.RuneWidth(r); width < 0 {
			return line[:i]
		}
	}
	return line
}
