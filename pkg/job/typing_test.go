package job

import (
	"encoding/json"
	"strings"
	"testing"
)

const imaged = "name: a\nimage: x\nresources: {cpus: 1, mem: 64}\n"

func TestWhatPeopleTypeIsReadAsItsLongForm(t *testing.T) {
	const cpus, mem = unsized + "resources: {mem: 1, cpus: ", unsized + "resources: {cpus: 1, mem: "
	const steps = workflow + "steps:\n- name: x\n"
	for _, c := range []struct{ before, long, typed string }{
		{cpus, "0.5}", "500m}|500 m}|500 millicores}|0.5 cores}|0.5 vCPU}|'0,5'}"},
		{mem, "512MiB}", "512}|512M}|512m}|512 MB}|512Mi}|0.5 GB}|.5Gi}|512 megabytes}|536870912B}"},
		{service + "kill_grace: ", "30s", "30|'30'|30 s|30 sec|0.5 min|PT30S|00:00:30"},
		{batch + "timeout: ", "24h", "1d|1 day|86400|1440 minutes"},
		{service + "revocable: ", "true", "Yes|y|ON|1"},
		{service + "revocable: ", "false", "No|n|off|0"},
		{batch + "schedule: '@daily'\ncatch_up: ", "all", "yes|on"},
		{batch + "schedule: '@daily'\ncatch_up: ", "none", "no|off|0"},
		{service + "instances: ", "1000", "1_000|'1000'"},

		{service, "kill_grace: 1s", "killGrace: 1s|kill-grace: 1s|KILL_GRACE: 1s|Kill Grace: 1s"},
		{"", service, "Name: a\nCOMMAND: run\nResources: {CPUs: 1, Mem: 64}|\t\n" + service + "\t\n"},
		{service, "env: {a-b: x, x-y: z}", "ENV: {a-b: x, x-y: z}"},
		{service, "env: {A: '', B: ''}", "env: {A: , B: }|env:\n  A:\n  B:"},
		{"", service, "x-defaults: &d {cpus: 1, mem: 64}\nname: a\ncommand: run\nresources: *d|" +
			"x-defaults: &d {command: run, resources: {cpus: 1, mem: 64, x-why: so}}\n---\nname: a\n<<: *d"},

		{service + "placement: {racks: ", "[r1]}", "r1}"},
		{imaged + "args: ", "[serve]", "serve"},
		{service + "fetch: ", "[{uri: 'http://h/a'}]", "http://h/a|{uri: 'http://h/a'}"},
		{service + "volumes: ", "[{host: /a, container: /b, read_only: true}]", "{host: /a, container: /b, readOnly: yes}"},
		{steps + "- {name: y, needs: ", "[x]}", "x}"},

		{service + "ports: ", "[{host: 8080}]", "[8080]|8080|['8080']|[8080/tcp]|8080:8080|{host: 8080}"},
		{service + "ports: ", "[{host: 80}, {host: 53, protocol: udp}, {name: admin}, {}]", "[80, 53/udp, admin, 0]"},
		{service + "ports: ", "2", "{count: 2}"},
		{imaged + "ports: ", "[{container: 80}, {host: 8443, container: 443}]", "[80, 8443:443]"},
		{imaged + "network: Host\nports: ", "[{host: 80}]", "[80]"},
		{imaged + "executor: {ports: ", "[{host: 81}]}\nports: [{host: 80}]", "[81]}\nports: [80]"},
		{workflow + "ports: ", "[{container: 80}]\nsteps: [{name: x, image: i}, {name: y, ports: [{host: 81}]}]", "[80]\nsteps: [{name: x, image: i}, {name: y, ports: [81]}]"},
		{service + "ports: [80, 8080]\nhealth: {tcp: true, port: ", "1}", "8080}"},
		{steps, "  args: [a]", "  args: [a]\n  command: ''\n  env: {}\n  resources: {gpus: 0}"},
	} {
		want := parse(t, c.before+c.long)
		for typed := range strings.SplitSeq(c.typed, "|") {
			got := parse(t, c.before+typed)
			same(t, got, want)
			checkRoundTrips(t, got)
		}
	}
	same(t, parse(t, `{"name":"a","command":"x","resources":{"cpus":"500m","mem":64},"env":{"A":null}}`).Env, map[string]string{"A": ""})
}

func TestWhatHasTwoReadingsIsRefusedWithBoth(t *testing.T) {
	const mem, checked = unsized + "resources: {cpus: 1, mem: ", service + "health: {command: x, "
	for text, want := range map[string]string{
		service + "ports: 80":                        `line 4: job "a": ports: "80" can be read in two ways: write [80] for the port of that number, or {count: 80} for so many`,
		service + "executor: {ports: 443}":           "write [443] for the port of that number, or {count: 443}",
		service + "ports: ['8080:80']":               "ports[0]: 8080:80 maps one port to another",
		mem + "0.5}":                                 "write 0.5GiB for gibibytes, or 0.5MiB",
		mem + "1.5}":                                 "write 1.5GiB for gibibytes, or 1.5MiB",
		mem + "536870912}":                           "write 536870912B for bytes, or 536870912MiB",
		mem + "1,024}":                               `"024" has no ": " after it`,
		service + "instances: 1,000":                 "write 1000 if it marks thousands, or 1 if",
		batch + "timeout: 1M":                        "write 1m for minutes, or days for months",
		batch + "timeout: 1:30":                      "write 1h30m for hours and minutes, or 1m30s",
		service + "env: {HOME: ~}":                   `env.HOME: "~" can be read in two ways: write "" for an empty value, or "~"`,
		service + "env: {HOSTS: a,b}":                `"b" has no ": " after it`,
		service + "placement:\n  racks: r1, r2":      `line 5: job "a": placement.racks: "r1, r2" can be read in two ways`,
		imaged + "args: serve --now":                 `write [a, b] for several entries, or ["a b"] for one`,
		batch + "inputs: 5":                          "write instances: 5 for so many, or [5] for one input",
		batch + "schedule: '@daily'\ncatch_up: 1":    "write latest or all for a number of runs, or 1s",
		imaged + "command: [a, b]":                   "command: is one text for a shell; for a list of a program and its arguments, write args",
		service + "placement: {attributes: {gpu: }}": "attributes.gpu: needs the value",
		service + "killGrace: 1s\nkill_grace: 2s":    `line 4: job "a": kill_grace: is set again on line 5`,
		service + "Placement:\n  Agents: some":       `line 5: job "a": placement.agents:`,
		service + "fetch:\n  uri: x\n  output: ../y": `line 6: job "a": fetch[0].output`,

		checked + "failures: 0}":          "health.failures: cannot be 0; write 1 to replace a task at its first failed check, or 10000",
		checked + "interval: 0}":          "health.interval: cannot be 0",
		checked + "timeout: 0s}":          "health.timeout: cannot be 0",
		service + "deploy: {deadline: 0}": "deploy.deadline: cannot be 0; write forever",
		batch + "executor: {slots: 0}":    "executor.slots: cannot be 0",

		"name: a\ncommand: run\nkind: workflow\nresources: {cpus: 1, mem: 64, gpus: 1}\nsteps: [{name: x, resources: {gpus: 0}}]": "steps[0].resources.gpus: a step cannot switch off",
		workflow + "placement: {rack_sensitive: yes}\nsteps: {name: x, placement: {rackSensitive: no}}":                           "steps[0].placement.rack_sensitive: a step cannot",
		workflow + "ports: 1\nsteps: [{name: x, ports: 0}]":                                                                       "steps[0].ports: a step cannot",
		workflow + "ports: [80]\nsteps: [{name: x}, {name: y, image: i}]":                                                         "the host's port for some steps and the container's for others",
	} {
		_, err := Parse([]byte(text))
		refused(t, err, want)
	}
}

func TestTheGuessForAnUnknownFieldDoesNotMislead(t *testing.T) {
	for field, want := range map[string]string{
		"affinity: 1": "", "namespace: 1": "", "imagePullPolicy: 1": "", "restart: 1": "",
		"comand: x":             `; did you mean "command"?`,
		"replicas: 1":           `; did you mean "instances"?`,
		"cpus: 1":               `; did you mean "resources.cpus"?`,
		"deploy: {strategy: 1}": "; the fields here are min_healthy, deadline, on_failure, canary, promote_after",
	} {
		if _, err := Parse([]byte(service + field)); err == nil || !strings.HasSuffix(err.Error(), "unknown field"+want) {
			t.Errorf("%s: got %v, want %q", field, err, want)
		}
	}
}

func TestAStoredSpecThatNobodyCouldTypeNowLoadsAndIsWrittenInAFormThatIsAccepted(t *testing.T) {
	stored := `{"name":"a","kind":"batch","command":"x","resources":{"cpus":1,"mem":"0.5MiB","disk":"536870912MiB"},` +
		`"ports":[` + strings.Repeat(`{"protocol":"tcp"},`, 79) + `{"protocol":"tcp"}],"env":{"A":"~","B":"null","C":""}}`
	var spec Spec
	if err := json.Unmarshal([]byte(stored), &spec); err != nil {
		t.Fatal(err)
	}
	same(t, spec.Stages()[0].Need.Mem, 500)
	checkRoundTrips(t, &spec)
}

func TestZeroInAGoProgramStillMeansTheDefault(t *testing.T) {
	sent, err := json.Marshal(&Spec{Name: "a", Deploy: &Deploy{}, Template: Template{
		Command: "run", Resources: Resources{CPUs: 1000, Mem: 64 * mib}, Health: &Health{Command: "x"}, Executor: &Executor{},
	}})
	same(t, err, nil)
	same(t, parse(t, string(sent)), parse(t, service+"health: {command: x}\nexecutor: {}"))
}
