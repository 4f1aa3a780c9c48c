package drill

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/berth-scheduler/berth/internal/base/pause"
	"github.com/berth-scheduler/berth/pkg/local"
)

const (
	// MostRealTasks is the most stored tasks that are real processes. Above it, the agents are simulated.
	MostRealTasks = 200
	// The stored tasks are dealt over jobs and agents of these sizes.
	tasksPerJob, tasksPerAgent = 1000, 100
	// rest lets the standbys find their leader, and puts the fault anywhere between two heartbeats.
	rest = 200 * time.Millisecond
)

// Measurement is the time from one kind of fault until a newly submitted task runs.
type Measurement struct {
	Name   string   `json:"name"`
	Stored int      `json:"stored_tasks"`
	Times  []Millis `json:"times_ms"`
	Least  Millis   `json:"least_ms"`
	Median Millis   `json:"median_ms"`
	Most   Millis   `json:"most_ms"`
}

func (m *Measurement) summarize() {
	sorted := slices.Sorted(slices.Values(m.Times))
	n := len(sorted)
	m.Least, m.Median, m.Most = sorted[0], (sorted[(n-1)/2]+sorted[n/2])/2, sorted[n-1]
}

// Measure repeats the fault of each of the Measurable drills on a cluster that runs stored tasks and is otherwise idle.
// It fails if the client sees an error, or if the master did not launch exactly the tasks that were asked for.
func Measure(ctx context.Context, config Config, drills []Drill, repeat, stored int, show func(Measurement)) (_ *Report, err error) {
	report, hosts := newReport(), standardAgents()
	if stored > MostRealTasks {
		hosts = local.Config{Simulate: true, Racks: racks, Agents: agents + stored/tasksPerAgent}
		report.Cluster += ", with simulated agents"
	}
	r, err := newRig(ctx, config, hosts, nil)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.preload(ctx, stored); err != nil {
		return nil, err
	}
	for _, d := range drills {
		m := Measurement{Name: d.Name, Stored: stored}
		for range repeat {
			took, err := r.timeTakeover(ctx, d.measured, hosts.Simulate)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", d.Name, err)
			}
			m.Times = append(m.Times, millis(took))
		}
		m.summarize()
		report.Measurements = append(report.Measurements, m)
		show(m)
	}
	if launches, asked := r.Local.Counts().Launches, stored+len(drills)*repeat; launches != asked {
		return nil, fmt.Errorf("the master launched %d tasks, and %d were asked for", launches, asked)
	}
	report.finish()
	return report, nil
}

func (r *rig) preload(ctx context.Context, tasks int) error {
	for left := tasks; left > 0; left -= tasksPerJob {
		if _, err := r.put(ctx, r.newName("stored"), fmt.Sprintf("instances: %d\ncommand: exec sleep 1000000\n", min(left, tasksPerJob))); err != nil {
			return err
		}
	}
	// Each further job's worth gets the whole patience, so that it need not grow with the count.
	for running := 0; running < tasks; {
		running = min(running+tasksPerJob, tasks)
		if _, err := r.awaitCounts(ctx, func(c local.Counts) bool { return c.Running >= running }); err != nil {
			return fmt.Errorf("starting the stored tasks: %w", err)
		}
	}
	return nil
}

func (r *rig) awaitCounts(ctx context.Context, ready func(local.Counts) bool) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := r.Local.Wait(ctx, ready)
	return time.Now(), err
}

func (r *rig) timeTakeover(ctx context.Context, fault *leaderFault, simulated bool) (time.Duration, error) {
	if _, err := r.awaitCounts(ctx, func(c local.Counts) bool { return c.Unacknowledged == 0 }); err != nil {
		return 0, err
	}
	victim, err := r.calm(ctx)
	if err != nil {
		return 0, err
	}
	if err := pause.For(ctx, rest+rand.N(rest)); err != nil {
		return 0, err
	}
	name, running := r.newName("probe"), r.Local.Counts().Running
	var ran time.Time
	began := time.Now()
	err = fault.apply(ctx, r, victim, func(ctx context.Context) error {
		_, err := r.put(ctx, name, "kind: batch\n"+marking)
		switch {
		case err != nil:
			return fmt.Errorf("a client with every replica's address saw an error: %w", err)
		case simulated: // where the command never ends
			ran, err = r.awaitCounts(ctx, func(c local.Counts) bool { return c.Running > running })
		default:
			ran, err = r.marks.awaitJob(ctx, name)
		}
		return err
	})
	return ran.Sub(began), err
}
