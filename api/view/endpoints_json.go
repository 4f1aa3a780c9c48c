package view

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"iter"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/berth-scheduler/berth/pkg/job"
	"github.com/berth-scheduler/berth/pkg/state"
)

// Writer writes a JSON value piece by piece. The lists of endpoints have no pages, so they are never held
// whole, and what the tasks of a stage or an agent share is encoded once.
type Writer func(io.Writer) error

// taskEncoder appends one task's JSON. The names of jobs and ports, and task IDs, need no escaping.
type taskEncoder func([]byte, *state.Task) []byte

func listWriter(start string, tasks iter.Seq[*state.Task], encode taskEncoder, end string) Writer {
	return func(w io.Writer) error {
		out, text, separator := bufio.NewWriterSize(w, 64<<10), []byte(start), ""
		for t := range tasks {
			text = encode(append(text, separator...), t)
			if _, err := out.Write(text); err != nil {
				return err
			}
			text, separator = text[:0], ","
		}
		_, err := out.Write(appendAll(text, end, "\n"))
		return cmp.Or(err, out.Flush())
	}
}

func (v View) endpointEncoder() taskEncoder {
	place := perAgent(v, func(t *state.Task, ip string) string {
		return `,"host":` + jsonText(t.Host) + `,"ip":` + jsonText(ip) + `,"rack":` + jsonText(t.Rack)
	})
	specPorts := perStage(v, func(stage *job.Stage) job.Ports { return stage.Ports })
	labels := perStage(v, func(stage *job.Stage) string {
		if len(stage.Labels) == 0 {
			return ""
		}
		return `,"labels":` + jsonText(stage.Labels)
	})
	return func(b []byte, t *state.Task) []byte {
		b = appendAll(b, `{"job":"`, t.ID.Job.Name, `","task":"`, t.ID.String(), `","instance":`)
		b = appendAll(appendNumber(b, t.ID.Instance), `,"version":`)
		b = appendAll(appendNumber(b, t.Version), place(t))
		return appendAll(appendPorts(b, specPorts(t), t.Ports), labels(t), "}")
	}
}

func appendPorts(b []byte, spec job.Ports, assigned []uint16) []byte {
	b = append(b, `,"ports":[`...)
	separator := ""
	for _, port := range assigned {
		b, separator = appendNumber(append(b, separator...), port), ","
	}
	b = append(b, ']')
	separator, end := `,"named_ports":{`, ""
	for i, port := range spec[:min(len(spec), len(assigned))] {
		if port.Name != "" {
			b, separator, end = appendNumber(appendAll(b, separator, `"`, port.Name, `":`), assigned[i]), ",", "}"
		}
	}
	return append(b, end...)
}

func (v View) targetEncoder(portOf func(*state.Task) int) taskEncoder {
	type placeText struct{ beforePort, labels string }
	place := perAgent(v, func(t *state.Task, ip string) placeText {
		return placeText{
			strings.TrimSuffix(jsonText(net.JoinHostPort(cmp.Or(ip, t.Host), "")), `"`),
			`,"__meta_berth_host":` + jsonText(t.Host) + `,"__meta_berth_rack":` + jsonText(t.Rack),
		}
	})
	labels := perStage(v, targetLabels)
	return func(b []byte, t *state.Task) []byte {
		at := place(t)
		b = appendNumber(appendAll(b, `{"targets":[`, at.beforePort), t.Ports[portOf(t)])
		b = appendAll(b, `"],"labels":{"__meta_berth_job":"`, t.ID.Job.Name, `","__meta_berth_instance":"`)
		return appendAll(appendNumber(b, t.ID.Instance), `"`, at.labels, labels(t), "}}")
	}
}

// targetLabels goes in order, so that names which become the same have the same winner each time.
func targetLabels(stage *job.Stage) string {
	labels := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(stage.Labels)) {
		labels["__meta_berth_label_"+strings.Map(labelRune, name)] = stage.Labels[name]
	}
	if len(labels) == 0 {
		return ""
	}
	object := jsonText(labels)
	return "," + object[1:len(object)-1]
}

func labelRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// perStage derives a value once for each run of tasks of one service and version.
func perStage[T any](v View, derive func(*job.Stage) T) func(*state.Task) T {
	var last *state.Task
	var value T
	return func(t *state.Task) T {
		if last == nil || last.ID.Job != t.ID.Job || last.Version != t.Version {
			last, value = t, derive(v.stage(t))
		}
		return value
	}
}

// perAgent derives a value once from where tasks run.
func perAgent[T any](v View, derive func(t *state.Task, ip string) T) func(*state.Task) T {
	values := map[[3]string]T{}
	return func(t *state.Task) T {
		key := [3]string{t.Agent, t.Host, t.Rack}
		value, known := values[key]
		if !known {
			ip := ""
			if a := v.State.Agent(t.Agent); a != nil {
				ip = a.IP
			}
			value = derive(t, ip)
			values[key] = value
		}
		return value
	}
}

func jsonText[T string | map[string]string](value T) string {
	text, _ := json.Marshal(value) // neither type can fail
	return string(text)
}

func appendAll(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(b, text...)
	}
	return b
}

func appendNumber[N int32 | uint16](b []byte, n N) []byte { return strconv.AppendInt(b, int64(n), 10) }
