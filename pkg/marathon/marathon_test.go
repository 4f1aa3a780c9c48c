package marathon

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-scheduler/berth/pkg/job"
)

// appWith returns a small app with more fields.
func appWith(fields string) []byte {
	return []byte(`{"id": "/a", "cmd": "run"` + strings.TrimSuffix(", "+fields, ", ") + "}")
}

func mustImport(t *testing.T, data []byte, options Options) *Result {
	t.Helper()
	result, err := Import([]File{{Data: data}}, options)
	if err != nil {
		t.Fatalf("%s: %v", data, err)
	}
	for _, write := range []func() ([]byte, error){result.YAML, result.JSON} {
		text, _ := write()
		if parsed, err := job.Parse(text); err != nil || !cmp.Equal(parsed, result.Jobs) {
			t.Fatalf("%s does not read back: %v", text, err)
		}
	}
	return result
}

func fields(findings []Finding) string {
	var paths []string
	for _, f := range findings {
		paths = append(paths, f.Field)
	}
	return strings.Join(paths, " ")
}

func TestMarathonsDefaultsAreWrittenOut(t *testing.T) {
	const want = `name: a
instances: 1
command: run
resources:
  cpus: 1
  mem: 128MiB
ports: 1
unreachable:
  replace_after: 0s
budget:
  max_surge: 100%
`
	got, _ := mustImport(t, appWith(""), Options{}).YAML()
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}

func TestFieldsKeepTheirMeaning(t *testing.T) {
	const usualCheck = "health.interval=1m health.timeout=20s health.grace=5m health.failures=3"
	plain := mustImport(t, appWith(""), Options{}).Jobs[0]
	for input, want := range map[string]string{
		`"args": null, "user": null, "container": null, "ipAddress": null, "env": {"A": null}, "uris": [], "executor": "//cmd"`: "",
		`"instances": 0, "cpus": 0.25, "mem": 64.0, "disk": 16, "upgradeStrategy": {"maximumOverCapacity": 0}`:                  "instances=0 resources.cpus=0.25 resources.mem=64MiB resources.disk=16MiB budget.max_surge=1",

		`"ports": [8080]`:                       "",
		`"ports": [8080], "requirePorts": true`: "ports[0].host=8080",
		`"portDefinitions": []`:                 "ports[0].protocol=",
		`"portDefinitions": [{"port": 53, "name": "dns", "protocol": "udp,tcp"}], "ports": [53]`:                                                                   "ports[0].name=dns ports[0].protocol=udp,tcp",
		`"container": {"docker": {"image": "i", "network": "BRIDGE", "portMappings": [{"containerPort": 80, "servicePort": 9}]}}`:                                  "image=i network=bridge ports[0].container=80",
		`"networks": [{"mode": "container/bridge"}], "container": {"docker": {"image": "i"}, "portMappings": [{"containerPort": 80, "hostPort": 9}]}`:              "image=i network=bridge ports[0].host=9 ports[0].container=80",
		`"networks": [{"name": "Overlay"}], "container": {"docker": {"image": "i"}, "portMappings": [{"containerPort": 80}]}`:                                      "image=i network=Overlay ports[0].container=80",
		`"ipAddress": {"networkName": "back"}, "container": {"docker": {"image": "i", "network": "USER", "portMappings": [{"containerPort": 80, "hostPort": 0}]}}`: "image=i network=back ports[0].container=80",
		`"container": {"docker": {"image": "i", "network": "HOST", "portMappings": [{"containerPort": 80}]}}`:                                                      "image=i",
		`"container": {"type": "MESOS", "docker": {"image": "i", "pullConfig": {"secret": "s"}}}, "secrets": {"s": {"source": "/hub"}}`:                            "image=i docker.containerizer=mesos docker.login=hub",
		`"container": {"type": "MESOS", "volumes": [{"hostPath": "/h", "containerPath": "c", "mode": "RO"}]}`:                                                      "volumes[0].host=/h volumes[0].container=c volumes[0].read_only=true",

		`"env": {"N": 1.10, "P": {"secret": "s"}}, "secrets": {"s": {"source": "/db/password"}}`:      "env.N=1.10 secrets.P=db/password",
		`"uris": ["http://h/a"], "fetch": [{"uri": "http://h/a", "extract": false, "destPath": "b"}]`: "fetch[0].uri=http://h/a fetch[0].extract=false fetch[0].output=b",
		`"acceptedResourceRoles": ["*"]`:        "",
		`"acceptedResourceRoles": ["*", "web"]`: "role=web",

		`"constraints": [["hostname", "UNIQUE"], ["hostname", "GROUP_BY"], ["rack_id", "GROUP_BY", "3"]]`: "placement.rack_sensitive=true placement.agents=separate",
		`"constraints": [["rack", "LIKE", "r-[1-3]|x"], ["rack", "LIKE", "(r-2|x|y)"]]`:                   "placement.racks[0]=r-2 placement.racks[1]=x",
		`"constraints": [["ssd", "IS", "true"], ["hostname", "LIKE", "10.0.0.1"]]`:                        "placement.attributes.ssd=true placement.prefer_hosts[0]=10.0.0.1 placement.patience=forever",

		`"healthChecks": [{}]`: "health.http=/ " + usualCheck,
		`"healthChecks": [{"protocol": "COMMAND", "command": {"value": "ok"}}]`:                                      "health.command=ok " + usualCheck,
		`"ports": [0, 9], "requirePorts": true, "healthChecks": [{"protocol": "MESOS_TCP", "port": 9}]`:              "ports[1].host=9 ports[1].protocol=tcp health.tcp=true health.port=1 " + usualCheck,
		`"healthChecks": [{"path": "up", "gracePeriodSeconds": 600, "intervalSeconds": 40, "ignoreHttp1xx": false}]`: "health.http=/up health.interval=40s health.timeout=20s health.grace=10m health.failures=3 deploy.deadline=13m",

		`"instances": 4, "upgradeStrategy": {"minimumHealthCapacity": 0.5, "maximumOverCapacity": 0}`:   "instances=4 budget.max_unavailable=50% budget.max_surge=0",
		`"instances": 5, "upgradeStrategy": {"minimumHealthCapacity": 0.7, "maximumOverCapacity": 0.3}`: "instances=5 budget.max_unavailable=30% budget.max_surge=1",
		`"unreachableStrategy": "disabled"`: "unreachable.replace_after=forever",
		`"unreachableStrategy": {"inactiveAfterSeconds": 300, "expungeAfterSeconds": 600}, "taskKillGracePeriodSeconds": 30`: "unreachable.replace_after=5m kill_grace=30s",
	} {
		var changes []string
		for _, c := range job.Diff(plain, mustImport(t, appWith(input), Options{}).Jobs[0]) {
			changes = append(changes, c.Field+"="+c.New)
		}
		if got := strings.Join(changes, " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", input, got, want)
		}
	}
}

func TestWhatCannotBeCarriedOverFailsByNameUnlessAllowed(t *testing.T) {
	for input, want := range map[string]string{
		`"container": {"volumes": [{"persistent": {"size": 1}}, {"external": {}}, {"hostPath": "rel"}]}`:                                         "container.volumes[0].persistent container.volumes[1].external container.volumes[2].hostPath",
		`"container": {"docker": {"image": "i", "network": "USER"}}, "ipAddress": {}`:                                                            "container.docker.network",
		`"networks": [{"name": "a"}, {"name": "b"}]`:                                                                                             "networks[1].name",
		`"networks": [{"mode": "container"}]`:                                                                                                    "networks[0].mode",
		`"constraints": [["hostname", "UNLIKE", "a"], ["rack", "UNIQUE"], ["os", "LIKE", "a.*"], ["hostname", "CLUSTER"], ["zone", "GROUP_BY"]]`: "constraints[0] constraints[1] constraints[2] constraints[3] constraints[4]",
		`"constraints": [["rack", "IS", "a"], ["rack", "IS", "b"]]`:                                                                              "constraints[1]",
		`"healthChecks": [{"protocol": "HTTPS"}, {}, {}]`:                                                                                        "healthChecks[0].protocol healthChecks[2]",
		`"healthChecks": [{"maxConsecutiveFailures": 0}]`:                                                                                        "healthChecks[0].maxConsecutiveFailures",
		`"healthChecks": [{"port": 81}]`:                                                                                                         "healthChecks[0].port",
		`"portDefinitions": [{"labels": {"VIP_0": "/a:80"}}]`:                                                                                    "portDefinitions[0].labels",
		`"acceptedResourceRoles": ["slave_public"]`:                                                                                              "acceptedResourceRoles",
		`"readinessChecks": [{}], "dependencies": ["/db"]`:                                                                                       "readinessChecks dependencies",
		`"backoffSeconds": 30, "killSelection": "OLDEST_FIRST"`:                                                                                  "killSelection backoffSeconds",
		`"cpus": 0, "mem": 0`:         "cpus mem",
		`"tty": true, "instanses": 3`: "tty instanses",
		`"healthChecks": [{"protocol": "COMMAND", "command": {"value": "probe ${PORT_8080}"}}]`: "healthChecks[0].command.value",
	} {
		_, err := Import([]File{{Data: appWith(input)}}, Options{})
		if loss, ok := errors.AsType[*LossError](err); !ok || fields(loss.Lost) != want {
			t.Errorf("%s\n got %v\nwant %s", input, err, want)
		}
		if got := fields(mustImport(t, appWith(input), Options{AllowLossy: true}).Lost); got != want {
			t.Errorf("%s\nlists %s\n want %s", input, got, want)
		}
	}
}

func TestWrongInputFailsEvenIfLossIsAllowed(t *testing.T) {
	for input, want := range map[string]string{
		``:                                   "the file is empty",
		`{"apps": []}`:                       "no app found",
		"{\n\"id\": \"a\",\n}":               "not valid JSON",
		`[1]`:                                "[0]: expected a mapping",
		`{"cmd": "x"}`:                       "id: is required",
		`{"id": "/A", "cmd": "x"}`:           "id: as the job's name",
		`{"id": "a"}`:                        "cmd: as the job's command: there is nothing to run",
		string(appWith("\n" + `"cpus": -1`)): `line 2: app "/a": cpus: `,
		string(appWith(`"mem": "{{mem}}"`)):  `mem: "{{mem}}" is not a number`,
		string(appWith(`"args": ["x"]`)):     "args: ",
		string(appWith(`"env": {"A": {"secret": "s"}}`)):           "env.A.secret: ",
		string(appWith(`"ports": [1, 1], "requirePorts": true`)):   "ports[1]: ",
		string(appWith(`"constraints": [["a", "NEAR"]]`)):          "constraints[0][1]: ",
		string(appWith(`"uris": ["a"], "fetch": [{"uri": "b"}]`)):  "uris: cannot be used with fetch",
		`[{"id": "/a/b", "cmd": "x"}, {"id": "/a-b", "cmd": "x"}]`: `[1].id: its name collides with that of another app (line 1: app "/a/b"`,
	} {
		if _, err := Import([]File{{Data: []byte(input)}}, Options{AllowLossy: true}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", input, err, want)
		}
	}
}

func TestAppsAreFoundInGroupsListsAndAPIAnswers(t *testing.T) {
	const answered = `{"id": "/team/app", "cmd": "x", "args": null, "executor": "", "storeUrls": [], "backoffSeconds": 1,
		"backoffFactor": 1.15, "maxLaunchDelaySeconds": 3600, "killSelection": "YOUNGEST_FIRST", "requirePorts": false,
		"networks": [{"mode": "host"}], "version": "2020-01-01T00:00:00Z", "tasksRunning": 2, "tasks": [{"id": "t"}]}`
	for input, want := range map[string]string{
		`{"app": ` + answered + `}`:                            "team-app",
		`{"apps": [` + answered + `]}`:                         "team-app",
		"\ufeff[" + answered + `,` + string(appWith("")) + `]`: "team-app a",
		`{"id": "shop", "pods": [], "groups": [{"id": "db", "apps": [{"id": "main", "cmd": "x"}, {"id": "../web", "cmd": "x"}, {"id": "/shop/db/copy/", "cmd": "x"}]}]}`: "shop-db-main shop-web shop-db-copy",
	} {
		var names []string
		for _, spec := range mustImport(t, []byte(input), Options{}).Jobs {
			names = append(names, spec.Name)
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestANameCollisionAcrossFilesNamesBoth(t *testing.T) {
	_, err := Import([]File{{"one.json", appWith("")}, {"two.json", appWith("")}}, Options{})
	if err == nil || !strings.HasPrefix(err.Error(), "two.json") || !strings.Contains(err.Error(), "one.json") {
		t.Errorf("got %v", err)
	}
}

func TestWhatDeservesALookIsNoted(t *testing.T) {
	input := appWith(`"ports": [8080], "uris": ["file:///a"], "container": {"docker": {"image": "i"}}, "constraints": [["zone", "GROUP_BY"]]`)
	if got := fields(mustImport(t, input, Options{RackAttribute: "zone"}).Notes); got != "container.docker.image ports[0] constraints[0] uris[0]" {
		t.Errorf("got %s", got)
	}
}

func TestRealFilesImportOrNameWhatIsLost(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/marathon/*.json")
	if len(files) == 0 {
		t.Skip("the public Marathon files are not beside the checkout, in ../shared/marathon")
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		lost := mustImport(t, data, Options{AllowLossy: true}).Lost
		if _, err := Import([]File{{Data: data}}, Options{}); (err != nil) != (len(lost) > 0) {
			t.Errorf("%s: got %v, with %v lost", file, err, lost)
		}
		t.Logf("%s: lost [%s]", filepath.Base(file), fields(lost))
	}
}

func TestArgsThatReadMarathonsVariablesAreReported(t *testing.T) {
	app := []byte(`{"id": "a", "args": ["sh", "-c", "serve $MARATHON_APP_ID"]}`)
	if lost := fields(mustImport(t, app, Options{AllowLossy: true}).Lost); lost != "args[2]" {
		t.Errorf("lost %q", lost)
	}
}
