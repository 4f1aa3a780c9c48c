package job_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
)

func TestACommandIsMeasuredAsItIsQuoted(t *testing.T) {
	for _, image := range []string{"", "debian"} {
		plain, quoted := job.Template{Image: image, Command: strings.Repeat("x", 60<<10)}, job.Template{Image: image, Command: strings.Repeat("'", 60<<10)}
		if plainErr, quotedErr := plain.CheckLaunchSize(0), quoted.CheckLaunchSize(0); plainErr != nil || quotedErr == nil {
			t.Errorf("with the image %q, letters give %v and quotes %v", image, plainErr, quotedErr)
		}
	}
}

func TestTheMostPortsThatAJobMayHaveFitOrTheRefusalSaysHowManyDo(t *testing.T) {
	const start = "{name: a, resources: {cpus: 1, mem: 64}, "
	var named strings.Builder
	for i := range job.MaxPorts {
		fmt.Fprintf(&named, "{name: p%03d},", i)
	}
	for fields, want := range map[string]string{
		"command: x, ports: 1000":                                 "",
		"command: x, ports: 1000, executor: {slots: 2}":           "",
		"executor: {command: x, ports: 1000}":                     "",
		"image: i, ports: [" + named.String() + "]":               "",
		"command: x, ports: [" + named.String() + "]":             "ports: only 560 of these 1000 fit",
		"executor: {command: x, ports: [" + named.String() + "]}": "executor.ports: only 560 of these 1000 fit",
		"image: i, docker: {containerizer: mesos}, ports: 1000":   "ports: only 761 of these 1000 fit",
	} {
		if _, err := job.Parse([]byte(start + fields + "}")); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.60s: got %v, want %q", fields, err, want)
		}
	}
}
