package ui

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	v1 "github.com/berth-scheduler/berth/api/v1"
)

func TestStepsStandApartAndRightOfWhatTheyNeed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var steps []v1.RunStep
		needs := 0
		for i := range rapid.IntRange(1, 15).Draw(t, "steps") {
			step := v1.RunStep{Name: fmt.Sprint(i)}
			for parent := range i {
				if rapid.IntRange(0, 3).Draw(t, "needs") == 0 {
					step.Needs, needs = append(step.Needs, fmt.Sprint(parent)), needs+1
				}
			}
			steps = append(steps, step)
		}
		g := drawSteps("flow", v1.Run{Steps: rapid.Permutation(steps).Draw(t, "order")}).Graph
		if len(g.Edges) != needs {
			t.Fatalf("%d needs have %d edges", needs, len(g.Edges))
		}
		byName := map[string]*node{}
		for _, n := range g.Nodes {
			for _, other := range byName {
				if n.X == other.X && n.Y < other.Y+stepHeight && other.Y < n.Y+stepHeight {
					t.Fatalf("%s covers %s", n.Name, other.Name)
				}
			}
			if byName[n.Name] = n; n.Y < 0 || n.Y+stepHeight > g.Height || n.X+stepWidth > g.Width {
				t.Fatalf("%s lies outside the picture", n.Name)
			}
		}
		for _, n := range g.Nodes {
			for _, name := range n.Needs {
				if byName[name].X >= n.X {
					t.Fatalf("%s is not right of %s", n.Name, name)
				}
			}
		}
	})
}
