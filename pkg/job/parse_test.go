package job

import (
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

// What a test appends to a service starts on line 4; to batch work, on line 5.
const (
	service  = "name: a\ncommand: run\nresources: {cpus: 1, mem: 64}\n"
	batch    = service + "kind: batch\n"
	workflow = service + "kind: workflow\n"
	unsized  = "name: a\ncommand: run\nkind: batch\n"
)

func parse(t testing.TB, text string) *Spec {
	t.Helper()
	spec, err := ParseOne([]byte(text), "")
	if err != nil {
		t.Fatalf("%v in:\n%.500s", err, text)
	}
	return spec
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v\nwant %s", err, want)
	}
}

func seconds(n time.Duration) Duration { return Duration(n * time.Second) }

func TestAServiceGetsItsDefaults(t *testing.T) {
	spec := parse(t, service+"ports: 1\nhealth: {tcp: true}")
	same(t, spec.Kind, Service)
	same(t, spec.Instances, nil)
	same(t, spec.Budget, &Budget{&Share{}, &Share{Value: 1}})
	same(t, spec.Deploy, &Deploy{MinHealthy: new(seconds(5)), Deadline: seconds(600), OnFailure: Rollback})
	same(t, spec.DrainDelay, new(seconds(5)))
	same(t, spec.Health, &Health{TCP: true, Interval: seconds(5), Timeout: seconds(5), Grace: new(seconds(60)), Failures: 3})
	stage := spec.Stages()[0]
	same(t, stage.Instances, 1)
	same(t, []Duration{stage.Patience, stage.ReplaceAfter, stage.KillGrace, stage.Timeout}, []Duration{seconds(30), seconds(120), seconds(10), Forever})
	same(t, parse(t, batch).Stages()[0].ReplaceAfter, Forever)
}

func TestAnExplicitZeroIsNotReplacedByADefault(t *testing.T) {
	spec := parse(t, service+"instances: 0\ndrain_delay: 0\nkill_grace: 0s\ndeploy: {min_healthy: 0}\nplacement: {patience: 0}\nunreachable: {replace_after: 0}")
	stage := spec.Stages()[0]
	same(t, stage.Instances, 0)
	same(t, []Duration{*spec.DrainDelay, *spec.Deploy.MinHealthy, stage.KillGrace, stage.Patience, stage.ReplaceAfter}, make([]Duration, 5))
}

func TestScalarsKeepTheirSpellingWhereTextIsWanted(t *testing.T) {
	for _, text := range []string{
		service + "env: {N: 007, F: 1.10, B: true}\nplacement: {racks: [1, 2]}",
		`{"name":"a","command":"run","resources":{"cpus":1,"mem":64},"env":{"N":"007","F":1.10,"B":true},"placement":{"racks":[1,2]}}`,
	} {
		spec := parse(t, text)
		same(t, spec.Env, map[string]string{"N": "007", "F": "1.10", "B": "true"})
		same(t, spec.Placement.Racks, []string{"1", "2"})
	}
}

func TestSpellingsOfOneValueGiveOneSpec(t *testing.T) {
	const scheduled = batch + "schedule: '@daily'\n"
	for _, c := range []struct {
		before, after string
		spellings     []string
	}{
		{unsized + "resources: {cpus: 1, mem: ", "}", []string{"1536", "1536.0", "1.5GiB", "1.5 gb", "1.5Gi", "1536M", "1572864k", `"1536"`}},
		{unsized + "resources: {mem: 1, cpus: ", "}", []string{"0.5", ".5", "5e-1", "0.5004", "'0.5'"}},
		{batch + "timeout: ", "", []string{"36h", "1.5d", "1d12h", "1D 12H", "2160m"}},
		{batch + "timeout: ", "", []string{"forever", "Never"}},
		{service + "placement: {agents: ", "}", []string{"separate", "SEPARATE"}},
		{service + "revocable: ", "", []string{"true", "True", "yes", "'true'"}},
		{service + "ports: ", "", []string{"2", "[{}, {protocol: TCP}]"}},
		{service + "ports: [{protocol: ", "}]", []string{"'udp,tcp'", "'TCP, UDP'"}},
		{service + "fetch: ", "", []string{"[http://h:80/a]", "[{uri: 'http://h:80/a'}]"}},
		{service, "", []string{"", "env: {}", "env:", "args: []", "ports: 0", "docker: {}", "unreachable: {}", "kind: Service"}},
		{batch + "inputs: ", "", []string{"[x]", "[{value: x, prefer_hosts: []}]"}},
		{scheduled, "", []string{"", "catch_up: latest\noverlap: Skip"}},
		{scheduled + "catch_up: ", "", []string{"all", "true", "forever"}},
		{scheduled + "catch_up: ", "", []string{"none", "false", "0s", "never"}},
	} {
		want := parse(t, c.before+c.spellings[0]+c.after)
		for _, spelling := range c.spellings[1:] {
			same(t, parse(t, c.before+spelling+c.after), want)
		}
	}
	same(t, parse(t, unsized+"resources: {cpus: 0.1, mem: 1.5GiB}").Resources, Resources{CPUs: 100, Mem: 1_536_000})
	same(t, parse(t, scheduled+"catch_up: 1d").CatchUp, &CatchUp{Within: seconds(86400)})
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{service + "env:\n  A: |\n    é\n    😀\n", "{\n\t\"name\": \"a\",\n\t\"command\": \"é\",\n\t\"resources\": {\"cpus\": 1, \"mem\": 1}\n}\n"} {
		windows := strings.ReplaceAll(text, "\n", "\r\n")
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{windows, "\ufeff" + text, little, big} {
			same(t, parse(t, saved), parse(t, text))
		}
	}
}

func TestAFileMayHoldSeveralJobs(t *testing.T) {
	const a, b = `{"name":"a","command":"x","resources":{"cpus":1,"mem":1}}`, `{"name":"b","image":"x","resources":{"cpus":1,"mem":1}}`
	for _, text := range []string{a + "\n---\n" + b + "\n---\n", "[" + a + "," + b + "]", "- " + a + "\n- " + b, a + "\n" + b} {
		specs, err := Parse([]byte(text))
		if err != nil || len(specs) != 2 || specs[1].Name != "b" {
			t.Errorf("%q gave %v, %v", text, specs, err)
		}
	}
	_, err := Parse([]byte(service + "---\n" + service))
	refused(t, err, `line 5: job "a": name: the job on line 1 has the same name`)
	_, err = Parse([]byte("# nothing\n"))
	refused(t, err, "no job found")
	_, err = ParseOne([]byte(a+b), "a")
	refused(t, err, "expected one job, found 2")
}

func TestARequestBodyTakesItsNameFromTheRequest(t *testing.T) {
	spec, err := ParseOne([]byte(strings.TrimPrefix(service, "name: a\n")), "a")
	same(t, err, nil)
	same(t, spec, parse(t, service))
	_, err = ParseOne([]byte(service), "b")
	refused(t, err, `line 1: job "b": name: the body says "a"`)
}

func TestAnErrorCarriesJobFieldAndLine(t *testing.T) {
	for _, text := range []string{
		workflow + "steps:\n- name: x\n- name: y\n  resources:\n    memory: 1",
		`{"name":"a","steps":[` + "\n\n\n\n\n" + `{},` + "\n{\n\"resources\":{\n\"memory\":\n1}}]}",
	} {
		_, err := Parse([]byte(text))
		fault, _ := errors.AsType[*Error](err)
		same(t, fault, &Error{"a", "steps[1].resources.memory", 9, `unknown field; did you mean "mem"?`})
	}
}

func TestNormalizeChecksASpecBuiltInCode(t *testing.T) {
	for want, change := range map[string]func(*Spec){
		`job "a": resources.cpus: -1 is not between`: func(s *Spec) { s.Resources.CPUs = -1000 },
		"drain_delay: -1s is not between":            func(s *Spec) { s.DrainDelay = new(seconds(-1)) },
		"labels.k: is not UTF-8":                     func(s *Spec) { s.Labels = map[string]string{"k": "\xff"} },
	} {
		spec := parse(t, service)
		change(spec)
		refused(t, spec.Normalize(), want)
	}
	if err := parse(t, service).Normalize(); err != nil {
		t.Errorf("a valid spec gave %v", reflect.TypeOf(err))
	}
}
