package e2e

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/mesostest"
)

// database is one PostgreSQL on a volume, with the count of the rows that it has committed.
type database struct {
	*world
	bin, task string
	rows      int
}

func (d *database) job(mem int) fields {
	return fields{
		"name": "db", "ports": 1, "resources": fields{"cpus": 0.5, "mem": mem}, "env": fields{"BIN": d.bin},
		"volumes": []fields{{"name": "data", "size": 200}},
		"command": `[ -e data/ready ] || { rm -rf data/* && $BIN/initdb -A trust -U db -N data && touch data/ready; } || exit
exec $BIN/postgres -D data -h 127.0.0.1 -p $PORT -k '' -c shared_buffers=16MB`,
		"health": fields{"command": d.bin + "/pg_isready -U db -h 127.0.0.1 -p $PORT", "interval": "200ms", "timeout": "1m"},
		"deploy": fields{"min_healthy": "100ms"}, "drain_delay": "0s",
	}
}

// keeps waits for a new task, or for the same one, checks that every row is there, and commits more.
func (d *database) keeps(through string, restarted bool) {
	d.t.Helper()
	var at v1.Endpoint
	d.await("the database serves after "+through, func() error {
		list, err := d.api.Endpoints(d.ctx(), "db")
		if d.check(err); len(list.Items) != 1 || (list.Items[0].Task != d.task) != restarted {
			return fmt.Errorf("its endpoints are %+v, and its tasks %v", list.Items, d.tasks("db"))
		}
		at = list.Items[0]
		return nil
	})
	output, err := exec.Command(d.bin+"/psql", "-h", "127.0.0.1", "-p", fmt.Sprint(at.Ports[0]), "-U", "db", "-qAt", "-v", "ON_ERROR_STOP=1",
		"-c", "set client_min_messages = error", "-c", "create table if not exists t (n int primary key)", "-c", "select count(*), coalesce(max(n), 0) from t",
		"-c", fmt.Sprintf("insert into t select generate_series(%d, %d)", d.rows+1, d.rows+1000), "postgres").CombinedOutput()
	if err != nil {
		d.t.Fatalf("after %s: %v\n%s", through, err, output)
	}
	d.expect("every row is kept through "+through, equal(strings.TrimSpace(string(output)), fmt.Sprintf("%d|%[1]d", d.rows)))
	d.task, d.rows = at.Task, d.rows+1000
	d.awaitSameReservations()
	d.expect("there is one volume after "+through, equal(len(d.volumes()), 1))
	d.t.Logf("%s: kept through %s", time.Now().Format(time.TimeOnly), through)
}

func (d *database) awaitMem(mem float64) {
	d.t.Helper()
	d.await("the reservation follows the job", func() error { return equal(d.volumes()[0].Reserved.Mem, mem) })
	d.awaitSameReservations()
}

func TestPostgreSQLKeepsEveryCommittedRow(t *testing.T) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if installed == nil {
		t.Skip("needs Debian's package postgresql")
	}
	mesostest.Isolate(t, func(t *testing.T) {
		options := mesostest.Options{Containers: true, Agents: agents, Principal: "berth", Secret: rand.Text(), FirstPort: 20000, UnreachableAfter: time.Hour}
		cluster := mesostest.Start(t, options)
		trap := newReserveTrap(t, cluster.URL())
		access := devcluster.Mesos{URLs: cluster.URLs(), Principal: options.Principal, Secret: options.Secret}
		d := &database{bin: filepath.Dir(installed[0])}
		d.world = joinWith(t, &mesos{access: access}, 2, func(c *devcluster.Config) { c.Mesos.URLs = []string{trap.url} }, "--roles=data")

		d.killLeadersInReserve(trap, d.job(256))
		d.keeps("two leader kills in its first RESERVE", true)
		volume := d.volumes()[0]
		agent := cluster.Agents[slices.IndexFunc(cluster.Agents, func(a *mesostest.Agent) bool { return a.Host == volume.Host })]

		d.berth("job", "restart", "db", "--wait")
		d.keeps("a restart", true)
		d.killLeadersInReserve(trap, d.job(512))
		d.keeps("a deploy with more memory, and two leader kills in its RESERVE", true)
		d.awaitMem(512)
		d.submit(d.job(192), "--wait")
		d.keeps("a deploy with less memory", true)
		d.awaitMem(192)

		agent.Restart()
		cluster.WaitForAgents(agents)
		d.keeps("a restart of its agent", false)
		agent.PowerOff()
		agent.Boot()
		d.keeps("the loss of all of its machine's processes", true)

		d.berth("agent", "decommission", volume.Host, "--volumes", "stop")
		d.awaitAgent(volume.Host, v1.Decommissioned)
		d.expect("it is down", equal(d.masterStates("db")["TASK_RUNNING"], 0))
		d.berth("agent", "activate", volume.Host)
		d.keeps("a drain", true)
		d.expect("the volume is the first one", equal(d.volumes()[0].ID, volume.ID))

		d.destroyVolumes("db")
		d.await("the agent has deleted the data", func() error {
			left, _ := filepath.Glob(filepath.Join(agent.DiskRoot("work"), "volumes", "roles", "data", "*"))
			return equal(left, nil)
		})
	})
}
