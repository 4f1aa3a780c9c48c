package examples

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/pkg/job"
)

func read(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestTheExamplesCanRunTogetherUnderTheDefaultPolicy(t *testing.T) {
	files, _ := filepath.Glob("*.yaml")
	all := ""
	for _, file := range files {
		all += "---\n" + string(read(t, file))
	}
	specs, err := job.Parse([]byte(all))
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range specs {
		if err := (job.Policy{}).Check(spec); err != nil {
			t.Error(err)
		}
	}
}

func TestTheJobsInTheManualAreValid(t *testing.T) {
	pages, _ := filepath.Glob("../docs/*.md")
	jobs := 0
	for _, page := range append(pages, "../README.md") {
		for _, block := range regexp.MustCompile("(?s)```yaml\n(name: .*?)```").FindAllSubmatch(read(t, page), -1) {
			jobs++
			if _, err := job.Parse(block[1]); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
	if jobs == 0 {
		t.Fatal("found no jobs")
	}
}

func TestWordcountCountsItsInputs(t *testing.T) {
	spec, err := job.ParseOne(read(t, "wordcount.yaml"), "wordcount")
	if err != nil {
		t.Fatal(err)
	}
	work, want := filepath.Join(t.TempDir(), "work"), map[string]int{}
	var output []byte
	for _, stage := range spec.Stages() {
		for i := range stage.Instances {
			input := ""
			if stage.Inputs != nil {
				input = stage.Inputs[i].Value
			}
			for _, word := range regexp.MustCompile("[a-z]+").FindAllString(strings.ToLower(input), -1) {
				want[word]++
			}
			task := exec.Command("sh", "-c", stage.Command)
			task.Env = append(os.Environ(), "WORK="+work, "PAUSE=0", fmt.Sprint("BERTH_INSTANCE=", i), "BERTH_INPUT="+input)
			if output, err = task.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v: %s", stage.Name, err, output)
			}
		}
	}
	result := string(output)
	if !strings.HasPrefix(result, "16 the\n") || strings.Count(result, "\n") != len(want) {
		t.Errorf("got:\n%s\nwant %v", result, want)
	}
	for word, count := range want {
		if !strings.Contains("\n"+result, fmt.Sprintf("\n%d %s\n", count, word)) {
			t.Errorf("%q is not counted %d times", word, count)
		}
	}
}
