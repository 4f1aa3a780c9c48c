package ui

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

// A workflow beyond these limits cannot be read as a graph, and is shown as a table.
const (
	maxDrawnSteps = 120
	maxDrawnNeeds = 400
)

// The measures of a graph, in pixels.
const (
	stepWidth, stepHeight = 164, 64
	columnGap, rowGap     = 44, 14
)

// steps is a run's workflow: a graph, or else the rows of a table.
type steps struct {
	Graph *graph
	Rows  some[*node]
}

type graph struct {
	Width, Height int
	Nodes         []*node
	Edges         []string // SVG paths
}

// node is a step, or the lane that keeps a step's edges clear of a column that they only cross.
type node struct {
	v1.RunStep
	Link                string
	X, Y, Width, Height int

	column  int
	parents []*node // in the column before
	lane    *node   // in the column after
}

func (n *node) middle() int { return n.Y + n.Height/2 }

// drawSteps returns nil unless the run is a workflow's.
func drawSteps(job string, run v1.Run) *steps {
	if len(run.Steps) == 0 {
		return nil
	}
	nodes, needs := make([]*node, len(run.Steps)), 0
	for i, step := range run.Steps {
		nodes[i], needs = &node{RunStep: step, Width: stepWidth, Height: stepHeight}, needs+len(step.Needs)
	}
	var drawn steps
	if len(nodes) > maxDrawnSteps || needs > maxDrawnNeeds {
		order := []v1.JobState{v1.JobFailed, v1.JobRunning, v1.JobPending, v1.JobStopped, v1.JobFinished}
		slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(slices.Index(order, a.State), slices.Index(order, b.State)) })
		drawn.Rows = first(pageSize, nodes)
		nodes = drawn.Rows.Items
	} else {
		drawn.Graph = layOut(nodes)
	}
	for _, n := range nodes {
		n.Link = root + "tasks?" + url.Values{"job": {job}, "run": {strconv.Itoa(run.Number)}, "step": {n.Name}}.Encode()
	}
	return &drawn
}

// layOut puts each step in the column after the last one that it needs. The needs hold no cycle.
func layOut(nodes []*node) *graph {
	g := &graph{Nodes: nodes}
	columns := intoColumns(nodes)
	heights := make([]int, len(columns))
	for i, column := range columns {
		for _, n := range column {
			heights[i] += n.Height + rowGap
		}
	}
	g.Width, g.Height = len(columns)*(stepWidth+columnGap)-columnGap, slices.Max(heights)-rowGap
	for i, column := range columns {
		// Sitting level with one's parents avoids most crossings.
		slices.SortStableFunc(column, func(a, b *node) int { return cmp.Compare(a.parentLevel(), b.parentLevel()) })
		y := (g.Height + rowGap - heights[i]) / 2
		for _, n := range column {
			n.X, n.Y = i*(stepWidth+columnGap), y
			y += n.Height + rowGap
		}
	}
	for _, n := range nodes {
		for _, parent := range n.parents {
			g.Edges = append(g.Edges, pathTo(parent)+curve(parent, n))
		}
	}
	return g
}

func intoColumns(nodes []*node) (columns [][]*node) {
	byName, placed := map[string]*node{}, map[*node]bool{}
	for _, n := range nodes {
		byName[n.Name] = n
	}
	add := func(n *node) {
		if n.column == len(columns) {
			columns = append(columns, nil)
		}
		columns[n.column], placed[n] = append(columns[n.column], n), true
	}
	var place func(*node)
	place = func(n *node) {
		if placed[n] {
			return
		}
		for _, name := range n.Needs {
			place(byName[name])
			n.column = max(n.column, byName[name].column+1)
		}
		for _, name := range n.Needs {
			from := byName[name]
			for ; from.column < n.column-1; from = from.lane {
				if from.lane == nil {
					from.lane = &node{column: from.column + 1, parents: []*node{from}}
					add(from.lane)
				}
			}
			n.parents = append(n.parents, from)
		}
		add(n)
	}
	for _, n := range nodes {
		place(n)
	}
	return columns
}

func (n *node) parentLevel() int {
	sum := 0
	for _, parent := range n.parents {
		sum += parent.middle()
	}
	return sum / max(len(n.parents), 1)
}

// pathTo leads from the step that a lane belongs to, up to the right side of n.
func pathTo(n *node) string {
	if n.Height > 0 {
		return fmt.Sprintf("M%d %d", n.X+stepWidth, n.middle())
	}
	return pathTo(n.parents[0]) + curve(n.parents[0], n) + fmt.Sprintf("h%d", stepWidth)
}

func curve(from, to *node) string {
	rise := to.middle() - from.middle()
	return fmt.Sprintf("c%d 0 %d %d %d %dh8", columnGap/2, columnGap/2-8, rise, columnGap-8, rise)
}
