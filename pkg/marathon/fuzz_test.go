package marathon

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-scheduler/berth/internal/testkit/cost"
	"github.com/berth-scheduler/berth/pkg/job"
)

// An app of 20 bytes becomes a whole spec, and notes where each of its fields came from.
var importCost = cost.Limit{Fixed: 2 * freePatternBytes, PerByte: 1500}

func TestNoInputCostsOutOfProportion(t *testing.T) {
	repeated := func(format string, n int) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(format, i)
		}
		return strings.Join(items, ",")
	}
	long := strings.Repeat("x", 100_000)
	like := func(pattern string) []byte {
		return appWith(`"constraints": [["hostname", "LIKE", "` + pattern + `"]]`)
	}
	for name, c := range map[string]struct {
		data []byte
		want string
	}{
		"a long group":        {[]byte(`{"id": "` + long + `", "apps": [` + repeated(`{"id":"%d"}`, 5000) + `]}`), "more than the limit of 255"},
		"a long key":          {appWith(`"env": {"` + long + `": {` + repeated(`"%d":1`, 5000) + `}}`), "has no source"},
		"many long names":     {like("[0-9][0-9][0-9]" + long), "too many names"},
		"names built slowly":  {like("[0-9][0-9][0-9]" + strings.Repeat("(x)", 1000)), "too many names"},
		"many patterns":       {appWith(`"constraints": [` + repeated(`["hostname","LIKE","[0-9][0-9][0-9]|%d"]`, 5000) + `]`), "too many names"},
		"many Unicode groups": {like(strings.Repeat(`\\pL`, 10_000)), "the import does not carry"},
		"folded classes":      {like("(?i)" + strings.Repeat("[B-𞥂]", 10_000)), "the import does not carry"},
	} {
		t.Run(name, func(t *testing.T) {
			cost.Limit{Fixed: importCost.Fixed, PerByte: 200}.Check(t, len(c.data), func() {
				if _, err := Import([]File{{Data: c.data}}, Options{}); err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %.300v\nwant %s", err, c.want)
				}
			})
		})
	}
}

func FuzzImport(f *testing.F) {
	for _, fields := range []string{
		`"instances": 2, "cpus": 0.5, "mem": 64, "labels": {"a": "b"}, "uris": ["http://h/a.tgz"], "acceptedResourceRoles": ["r"]`,
		`"env": {"A": "1", "B": {"secret": "s"}}, "secrets": {"s": {"source": "/web/db"}}, "fetch": [{"uri": "http://h/a", "extract": false}]`,
		`"constraints": [["hostname", "UNIQUE"], ["rack", "LIKE", "r[1-3]|(a|b)x"], ["rack", "GROUP_BY"], ["disk", "IS", "ssd"]]`,
		`"portDefinitions": [{"port": 80, "name": "http"}], "requirePorts": true, "healthChecks": [{"protocol": "HTTP", "path": "/", "portIndex": 0}]`,
		`"ports": [0, 1], "healthChecks": [{"protocol": "TCP", "port": 1}, {"protocol": "COMMAND", "command": {"value": "x"}}]`,
		`"container": {"type": "DOCKER", "docker": {"image": "i", "parameters": [{"key": "k", "value": "v"}]}, "portMappings": [{"containerPort": 80}],
		 "volumes": [{"hostPath": "/a", "containerPath": "b", "mode": "RO"}]}, "networks": [{"mode": "container/bridge"}]`,
		`"upgradeStrategy": {"minimumHealthCapacity": 0.5, "maximumOverCapacity": 0}, "taskKillGracePeriodSeconds": 3, "unreachableStrategy": {"inactiveAfterSeconds": 9}`,
	} {
		f.Add(appWith(fields))
	}
	f.Add([]byte(`[{"id": "g", "groups": [{"id": "../h", "apps": [{"id": "a", "args": ["x"]}]}]}, {"app": {"id": "b", "cmd": "$PORTS"}}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var result *Result
		importCost.Check(t, len(data), func() { result, _ = Import([]File{{Data: data}}, Options{AllowLossy: true}) })
		if result == nil {
			return
		}
		for _, write := range []func() ([]byte, error){result.YAML, result.JSON} {
			text, _ := write()
			if parsed, err := job.Parse(text); err != nil || !cmp.Equal(parsed, result.Jobs) {
				t.Fatalf("%s does not read back: %v", text, err)
			}
		}
	})
}
