package job

import (
	"strings"
	"testing"
)

func TestAMistakeIsRefusedByItsField(t *testing.T) {
	const image = "name: a\nimage: x\nresources: {cpus: 1, mem: 64}\n"
	for text, want := range map[string]string{
		"just text":                           "line 1: expected a mapping, found a single value",
		"command: x":                          "name: is required",
		"name: Web":                           "name: must be at most 100 lower-case",
		"name: ..":                            "name: must be",
		"name: " + strings.Repeat("a", 101):   "name: must be",
		"name: a":                             "command: there is nothing to run",
		"name: a\nargs: ['']":                 "args[0]: is empty",
		unsized:                               "resources.cpus: is required",
		unsized + "resources: {cpus: 1}":      `line 4: job "a": resources.mem: is required`,
		unsized + "resources: {cpus: 0.0001}": "resources.cpus: \"0.0001\" is not a number from 0.001",
		unsized + "resources: {cpus: nan}":    "resources.cpus",
		unsized + "resources: {mem: -1}":      "resources.mem",
		unsized + "resources: {mem: 1e30GiB}": "resources.mem",
		unsized + "resources: {mem: lots}":    "such as 256MiB",
		unsized + "resources: {gpus: 0.5}":    "resources.gpus: 0.5 is not a whole number",
		unsized + "resources: {cpus: 1, mem: 9, max_mem: 8}": "resources.max_mem: 8MiB is less than mem",

		service + "fetch: [\"http://h/it's\"]":                                             "fetch[0].uri: Mesos fetches no URI that holds '",
		service + "fetch: [http://h/]":                                                     "fetch[0].uri: Mesos fetches no URI without a path",
		service + "fetch: [http://h/latest/]":                                              "fetch[0].output: is required",
		service + "ports: 1\nhealth: {http: /}\nenv: {http_proxy: p, no_proxy: localhost}": "health.http: the agent would send the check to the job's http_proxy",
		image + "network: 'container:db'":                                                  `network: "container:db" is not host, bridge or the name`,
		image + "network: none\nports: 1":                                                  "ports: cannot be reached on the network none",
		image + "network: back\nexecutor: {slots: 2}":                                      "network: tasks that share an executor use the host's network",
		image + "network: back\ndocker: {parameters: [{key: net, value: x}]}":              "network: the Docker parameter network would replace it",
		service + "network: none":                                                          "network: none works only for an image",
		service + "user: 1000":                                                             "user: \"1000\" is a number, and without an image",
		image + "user: 1000\ndocker: {login: l}":                                           "user: a number works only with the docker containerizer, and this job's is mesos, which docker.login needs",
		image + "args: [a]\ndocker: {containerizer: mesos}":                                "args: can be read in two ways",
		image + "args: [a]\nexecutor: {slots: 2}":                                          "is mesos, which the default executor needs: set docker.entrypoint",
		image + "docker: {entrypoint: none}":                                               "docker.entrypoint: has no meaning without args",
		image + "args: ['']\ndocker: {entrypoint: none}":                                   "args[0]: is empty",
		"name: a\nimage: x\nresources: {cpus: 1, mem: 64, gpus: 1}":                        "resources.gpus: the docker containerizer reserves GPUs but gives the container no device",

		service + "instnces: 2":        `line 4: job "a": instnces: unknown field; did you mean "instances"?`,
		service + "kind: cron":         `kind: "cron" is not one of service, system, batch, workflow`,
		service + "instances: 1.5":     "instances: \"1.5\" is not a whole number",
		service + "instances: -1":      "instances: -1 is not between 0 and 1000000",
		service + "instances: 1000001": "instances: 1000001 is not between",
		service + "args: [x]":          "args: cannot be used with command",
		service + "revocable: maybe":   "revocable: \"maybe\" is not true or false",
		service + "user: '--x'":        "user: ",
		service + "kill_grace: soon":   `kill_grace: "soon" is not a duration`,
		service + "kill_grace: never":  "kill_grace: cannot be forever",
		service + "drain_delay: 9999d": "longer than the limit",

		service + "env:\n  A: 1\n  B: [x]":                       `line 6: job "a": env.B: expected a single value, found a list`,
		service + "env:\n  A: 1\n  B=C: 1":                       `line 6: job "a": env["B=C"]: a variable's name`,
		service + `env: {A: "\0"}`:                               "env.A: holds a NUL",
		service + "env: {BERTH_JOB: x}":                          "env.BERTH_JOB: is set by Berth",
		service + "env: {A: " + strings.Repeat("x", 1<<17) + "}": "env.A: is 131072 bytes long",
		service + "env: {A: x}\nsecrets: {A: y}":                 "secrets.A: is also set in env",
		service + "secrets: {A: ../x}":                           "secrets.A: a secret's name",
		service + "secrets: {A: x/../../y}":                      "secrets.A: a secret's name",
		service + "secrets: {A: /etc/shadow}":                    "secrets.A: a secret's name",
		service + "fetch: [{uri: x, output: ../y}]":              "fetch[0].output",
		service + "jvm_options: -Xmx2GB":                         "is not a heap size",
		service + "jvm_options: -Xmx1G":                          "jvm_options: the heap of 1GiB is larger than resources.mem, 64MiB",

		service + "ports: many":                                          "is not a count from 0 to 1000, nor a list",
		service + "ports: [80800]":                                       `ports[0]: "80800" is not a port`,
		service + "ports: [{host: 65536}]":                               "ports[0].host",
		service + "ports: [{name: 0}]":                                   "ports[0].name",
		service + "ports: [{protocol: sctp}]":                            "ports[0].protocol",
		service + "ports: [{name: a-b}, {name: A_B}]":                    "ports[1].name: ports[0] already takes PORT_A_B",
		service + "ports: [{host: 53}, {host: 53, protocol: 'udp,tcp'}]": "ports[1].host: ports[0] already takes 53/tcp",
		service + "placement: {racks: ['']}":                             "placement.racks[0]: is empty",

		service + "health: {}":                                    "health: set exactly one of",
		service + "health: {http: /}":                             "health: needs a port",
		service + "ports: 1\nhealth: {http: ready}":               "health.http",
		service + "ports: 1\nhealth: {tcp: true, port: 8080}":     "health.port: \"8080\" is neither",
		service + "ports: [{protocol: udp}]\nhealth: {tcp: true}": "only a tcp port",
		service + "budget: {max_surge: 0%}":                       "budget: max_unavailable and max_surge are both 0",
		service + "budget: {max_unavailable: 101%}":               "budget.max_unavailable",
		service + "deploy: {min_healthy: 10m}":                    "every deploy would fail",

		service + "retries: 0":                                       "retries: has no meaning for this service job",
		service + "schedule: '@daily'":                               "schedule: has no meaning",
		service + "steps: [{name: x}]":                               "steps: has no meaning",
		batch + "budget: {}":                                         "budget: has no meaning for this batch job",
		batch + "health: {command: x}":                               "health: has no meaning",
		batch + "overlap: queue":                                     "it needs a schedule",
		batch + "timeout: 0":                                         "timeout: must be above zero",
		batch + "instances: 0":                                       "instances: 0 is not between 1",
		batch + "instances: 3\ninputs: [a, b]":                       "there are 2 inputs",
		batch + "inputs: []":                                         "inputs: is empty",
		batch + "executor: {slots: -1}":                              "executor.slots",
		batch + "executor: {directory: x}":                           "executor.directory: has no meaning without executor.command",
		batch + "executor: {resources: {mem: 8}}":                    "needs at least 32MiB",
		batch + "ports: [{host: 9}]\nexecutor: {ports: [{host: 9}]}": "executor.ports[0].host",

		service + "network: bridge":                             "network: bridge needs an image",
		service + "docker: {force_pull: true}":                  "docker: has no meaning without an image",
		image + "volumes: [{host: /a/../etc, container: /b}]":   "volumes[0].host",
		image + "volumes: [{host: /a, container: '/b:rw'}]":     "volumes[0].container",
		image + "docker: {parameters: [{key: --x}]}":            "docker.parameters[0].key",
		image + "docker: {login: x, containerizer: docker}":     "docker.login",
		image + "docker: {login: x, privileged: true}":          "docker.privileged",
		image + "executor: {}\ndocker: {containerizer: docker}": "docker.containerizer",

		workflow:                  "steps: a workflow needs at least one step",
		workflow + "instances: 2": "instances: has no meaning",
		workflow + "steps: [{name: x}, {name: x}]":                                                                              `steps[1].name: steps[0] is also called "x"`,
		workflow + "steps: [{name: count, needs: [cuont]}]":                                                                     `steps[0].needs[0]: no step is called "cuont"; did you mean "count"?`,
		workflow + "steps: [{name: x, needs: [x]}]":                                                                             "cycle: x -> x",
		workflow + "steps: [{name: x}, {name: y, needs: [x, x]}]":                                                               "steps[1].needs[1]: \"x\" is named twice",
		workflow + "steps: [{name: x, instances: 1e6}, {name: y}]":                                                              "more than the limit of 1000000 instances",
		workflow + "steps:\n- {name: w, needs: [x]}\n- {name: x, needs: [y]}\n- {name: y, needs: [z]}\n- {name: z, needs: [x]}": `line 9: job "a": steps[3].needs[0]: steps need each other in a cycle: x -> y -> z -> x`,

		`{"steps": [` + strings.Repeat("{},         ", MaxSteps) + "{}]}": "steps: 100001 is more than the limit",
		workflow + "steps:\n" + strings.Repeat("- ports: 1000\n", 101):    "add up to 101000",

		batch + "schedule: 0 0 30 2 *":                        "can never fire",
		batch + "schedule: 0 0 31 4,6 *":                      "can never fire",
		batch + "schedule: 0 9 * * MON-FRI 2027":              "has no field for the year",
		service + "env: [A=1]":                                "write each entry as A: 1",
		batch + "schedule: 61 * * * *":                        "is not a schedule",
		batch + "schedule: '* * * *'":                         "is not a schedule",
		batch + "schedule: '@reboot'":                         "is not a schedule",
		batch + "schedule: '@manual'":                         "is not a schedule",
		batch + "schedule: '@every 10ms'":                     "whole number of seconds",
		batch + "schedule: '@every forever'":                  "whole number of seconds",
		batch + "schedule: CRON_TZ=UTC 0 0 * * *":             "put the zone in time_zone",
		batch + "schedule: '@daily'\ntime_zone: Local":        "time_zone",
		batch + "schedule: '@daily'\ntime_zone: Mars/Tharsis": "time_zone",
		batch + "schedule: '@daily'\ncatch_up: some":          "is not latest, all, none or a duration",
	} {
		_, err := Parse([]byte(text))
		refused(t, err, want)
	}
}

func TestTheTextThatEachTaskCarriesIsLimited(t *testing.T) {
	long := strings.Repeat("x", 120<<10)
	five := "{A: &a " + long + ", B: *a, C: *a, D: *a, E: *a}"
	parse(t, service+"image: i\nenv: "+five)
	parse(t, service+"env: {A: "+long[:56<<10]+"}")
	_, err := Parse([]byte(service + "env: {A: " + long[:60<<10] + "}"))
	refused(t, err, "2 copies of its variables and secrets take 120 KiB")
	_, err = Parse([]byte(workflow + "env: " + five + "\nsteps: [{name: s, args: [*a, *a, *a, *a]}]"))
	refused(t, err, "steps[0]: each task would carry 1080 KiB")
}
