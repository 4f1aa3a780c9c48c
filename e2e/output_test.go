package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/store/etcd"
)

func TestLogsAreReadWhileATaskRunsAndAfterItHasEnded(t *testing.T) {
	w := start(t, 1)
	for name, more := range map[string]fields{"alone": {}, "shared": {"executor": fields{"slots": 2}}} {
		w.submit(w.batch(name, 1, "echo first words; echo a complaint >&2\n"+untilOpen(name)+"echo last words", more))
		w.await("the task runs", func() error { return equal(len(w.living(name)), 1) })
		task := w.starts(name)[0].task
		w.await("its output can be read", func() error {
			output, _ := w.try("", "logs", task)
			return mentions(output, "first words\n")
		})

		followed := w.background("logs", "-f", task)
		w.open(name)
		w.expect("following ends with the task", mentions(followed(), "first words\nlast words\n"))
		w.awaitJob(name, v1.JobFinished)
		w.expect("the output outlives the task", mentions(w.berth("logs", name), "first words\nlast words\n"))
		w.expect("so do its errors", mentions(w.berth("logs", "--stderr", task), "a complaint\n"))
	}
}

// stored returns every key and value under a prefix.
func (w *world) stored(prefix string) string {
	store, err := clientv3.New(clientv3.Config{Endpoints: w.EtcdURLs})
	w.check(err)
	defer store.Close()
	response, err := store.Get(w.ctx(), prefix, clientv3.WithPrefix())
	w.check(err)
	var all strings.Builder
	for _, pair := range response.Kvs {
		all.Write(pair.Key)
		all.Write(pair.Value)
	}
	return all.String()
}

func TestASecretReachesItsTaskAndNothingElse(t *testing.T) {
	t.Parallel()
	w := join(t, newMesos(t), 2, "--log-level=debug")
	secret, plain := rand.Text(), rand.Text()
	w.check(os.WriteFile(filepath.Join(w.SecretsDir(), "password"), []byte(secret+"\n"), 0o600))
	w.submit(w.batch("work", 1, `echo "$PASSWORD" >> "$WORK/seen"`,
		fields{"secrets": fields{"PASSWORD": "password"}, "env": fields{"WORK": w.work, "PLAIN": plain}}))
	w.awaitJob("work", v1.JobFinished)
	w.expect("the task got it", equal(w.lines("seen"), []string{secret}))

	backup := filepath.Join(t.TempDir(), "backup")
	w.berth("backup", backup)
	w.berth("restore", backup, w.etcdFlag(), "--etcd-prefix=/from-backup") // which undoes its compression
	var answers string
	for _, query := range [][]string{{"job", "show", "work"}, {"job", "history", "work"}, {"task", "show", w.starts("work")[0].task}, {"events"}, {"status"}} {
		answers += w.berth(append(query, "--json")...)
	}
	// Each place comes with something that it must hold, to show that the search can find things there.
	for place, in := range map[string]struct{ text, known string }{
		"etcd":       {w.stored(etcd.DefaultPrefix), plain},
		"the backup": {w.stored("/from-backup"), plain},
		"the API":    {answers, plain},
		"the logs":   {w.replicaLogs(), w.status().FrameworkID},
	} {
		w.expect(place+" can be searched", mentions(in.text, in.known))
		for _, hidden := range []string{secret, w.access.Secret, w.Token} {
			w.expect(place+" holds no secret", equal(strings.Contains(in.text, hidden), false))
		}
	}
}

func TestAWrongSecretForMesosIsNamedByTheCheck(t *testing.T) {
	w := start(t, 1)
	w.refuses("401", append(w.serverArgs("mistyped"), "--check")...)
	w.berth(append(w.serverArgs(w.access.Secret), "--check")...)
}
