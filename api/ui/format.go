package ui

import (
	"cmp"
	"fmt"
	"html/template"
	"math"
	"net/url"
	"reflect"
	"strings"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/internal/base/span"
)

func functions(hostSuffix string) template.FuncMap {
	return template.FuncMap{
		"link": link, "tone": tone, "clip": clip, "clipAside": clipAside, "clipChange": clipChange, "withCode": withCode, "lasted": lasted, "percent": percent, "fullness": fullness, "taskName": taskName,
		"join": strings.Join, "fields": strings.Fields,
		"sum":  func(a, b int) int { return a + b },
		"list": func(items ...any) []any { return items },

		// What the command line says in the same words.
		"words": wording.Words, "count": wording.Number, "plural": wording.Count, "ago": wording.Ago,
		"size": wording.Size, "storeUse": wording.StoreUse, "cpus": wording.CPUs, "resources": wording.Resources,
		"jobParts": wording.JobStates, "machineParts": wording.MachineStates, "taskParts": wording.TaskConditions, "condition": wording.TaskCondition,
		"deploy": wording.Deploy, "skipped": wording.Skipped, "queued": wording.Queued, "startedBy": wording.StartedBy,
		"jobPreview": wording.JobPreview, "jobVerdict": wording.JobVerdict, "hindrances": wording.JobHindrances,
		"liveness": wording.Liveness, "intent": wording.Intent, "drain": wording.Drain, "departures": wording.Departures, "foreign": wording.Foreign,
		"strays": wording.Strays, "doubts": wording.Doubts, "taskVersion": wording.TaskVersion,
		"drainPreview": wording.DrainPreview, "drainVerdict": wording.DrainVerdict,
		"failure": wording.Failure, "ailing": wording.Ailing, "needs": wording.Needs, "inZone": wording.InZone,
		"usage": wording.Usage, "sharedUsage": wording.SharedUsage, "deref": func(n *float64) float64 { return *n },
		"volumeSize": wording.VolumeSize, "volumeStates": wording.VolumeStateNames, "volumePolicy": wording.VolumePolicy, "disk": wording.Disk,
		"memberName": wording.MemberName, "memberCondition": wording.MemberCondition, "sidecars": wording.Sidecars, "outOfService": wording.OutOfService,
		"machineStates": func() string { return wording.MachineStateNames },
		"host":          func(name string) string { return wording.ShortHost(name, hostSuffix) },
		"wayOn":         func(j v1.Job) string { return wording.WayOn("berth", j.Name, j.Deploy.From) },
		"done":          func(j v1.Job) int { done, _ := wording.Progress(j); return done },
		"expected":      func(j v1.Job) int { _, expected := wording.Progress(j); return expected },
	}
}

// link returns the address of a job, task, volume, agent or rack, given its kind in the plural.
func link(kind, name string) string { return root + kind + "/" + url.PathEscape(name) }

// tones sorts the states by the colour and sign that base.css gives them.
var tones = func() map[string]string {
	byState := map[string]string{}
	for tone, states := range map[string]string{
		"ok":   "active running healthy in_use",
		"done": "finished deployed",
		"busy": "launching deploying starting creating",
		"wait": "pending queued waiting idle",
		"hold": "frozen deactivated canary",
		"warn": "decommissioning killing stopping unheard unreachable unhealthy rolling_back rolled_back paused deploy_failed warning abandoned destroying written_off",
		"bad":  "dead failed lost below_budget critical missing host_lost",
	} {
		for state := range strings.FieldsSeq(states) {
			byState[state] = tone
		}
	}
	return byState
}()

func tone(state any) string { return cmp.Or(tones[fmt.Sprint(state)], "off") }

// lasted gives the time from start to end, or to now if there is no end.
func lasted(start, end time.Time) string {
	if start.IsZero() {
		return ""
	}
	if end.IsZero() {
		end = time.Now()
	}
	return span.Of(end.Sub(start).Round(time.Second))
}

// percent takes numbers of any type. Only nothing is 0, and only everything is 100.
func percent(part, whole any) int {
	p, w := asFloat(part), asFloat(whole)
	switch {
	case p <= 0 || w <= 0:
		return 0
	case p >= w:
		return 100
	}
	return min(max(int(math.Round(100*p/w)), 1), 99)
}

func asFloat(number any) float64 {
	return reflect.ValueOf(number).Convert(reflect.TypeFor[float64]()).Float()
}

// fullness is the percentage in use of whichever resource is scarcest.
func fullness(used, total v1.Resources) int {
	return max(percent(used.CPUs, total.CPUs), percent(used.Mem, total.Mem), percent(used.Disk, total.Disk), percent(used.GPUs, total.GPUs))
}

func taskName(t v1.Task) string {
	if t.Step != "" {
		return fmt.Sprintf("%s/%s #%d", t.Job, t.Step, t.Instance)
	}
	return fmt.Sprintf("%s #%d", t.Job, t.Instance)
}
