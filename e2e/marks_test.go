package e2e

import (
	"bufio"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/pkg/client"
)

// Each value has its mark at both ends and in each line, around characters that every format escapes.
const (
	envMark, secretMark, loginMark = "Env7Marker", "Secret7Marker", "Login7Marker"

	markedEnv    = envMark + ` "a" 'b' \ é } ` + envMark
	markedSecret = secretMark + "\n\"a\" 'b' \\ é }\n" + secretMark
	readToken    = "a-token-that-may-only-read"
)

var markedAuth = base64.StdEncoding.EncodeToString([]byte("user:" + loginMark))

func markedLogin(registry string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q, "email": %q}}}`, registry, markedAuth, loginMark)
}

// readerFlags give a replica a read token, and the most talkative log.
func readerFlags(w *world) []string {
	file := filepath.Join(w.t.TempDir(), "tokens")
	w.check(os.WriteFile(file, []byte("tokens: [{name: reader, role: read, token: "+readToken+"}]"), 0o600))
	return []string{"--tokens-file=" + file, "--log-level=debug"}
}

func (w *world) writeSecret(name, value string) {
	w.check(os.WriteFile(filepath.Join(w.SecretsDir(), name), []byte(value), 0o600))
}

// marked gives a job the marked variable and secret.
func (w *world) marked() fields {
	return fields{"env": fields{"WORK": w.work, "PLAIN": markedEnv, "ONE": "1"}, "secrets": fields{"PASSWORD": "marked"}}
}

// awaitMessage waits until one of a job's tasks has a message with these words.
func (w *world) awaitMessage(job, words string) {
	w.t.Helper()
	w.await(job+" says why it failed", func() error {
		tasks, err := client.All(w.ctx(), w.api.Tasks, v1.TaskQuery{Job: job})
		w.check(err)
		var messages []string
		for _, task := range tasks {
			messages = append(messages, task.Message)
		}
		return mentions(strings.Join(messages, "\n"), words)
	})
}

// expectNoMarks looks through all that a read token, the logs, etcd and a backup show.
func (w *world) expectNoMarks() {
	w.t.Helper()
	shown := w.readEverything()
	shown["the replicas' logs"] = w.replicaLogs()
	specs := 0
	for place, text := range w.storedEverywhere() {
		if strings.Contains(place, "version/") && strings.Contains(text, envMark) {
			text, specs = strings.ReplaceAll(text, envMark, ""), specs+1
		}
		shown[place] = text
	}
	w.expect("the search finds the variable in the specs", atLeast(specs, 2))
	for place, text := range shown {
		for _, mark := range []string{envMark, secretMark, loginMark, markedAuth[:16], base64.StdEncoding.EncodeToString([]byte(secretMark))[:12]} {
			if at := strings.Index(text, mark); at >= 0 {
				w.t.Errorf("%s shows %s: %q", place, mark, text[max(at-200, 0):min(at+100, len(text))])
			}
		}
	}
}

// readEverything returns, by address, what each replica's API and dashboard give a read token.
func (w *world) readEverything() map[string]string {
	w.t.Helper()
	paths := strings.Fields("/v1/status /v1/jobs /v1/tasks /v1/agents /v1/racks /v1/event-log /v1/endpoints /v1/prometheus/targets /metrics " +
		"/ui/ /ui/jobs /ui/tasks /ui/events")
	jobs, err := client.All(w.ctx(), w.api.Jobs, v1.JobQuery{})
	w.check(err)
	for _, j := range jobs {
		pages := []string{"/v1/jobs/%s", "/v1/jobs/%s/versions", "/v1/jobs/%s/versions/1", "/ui/jobs/%s", "/ui/jobs/%s/history", "/ui/jobs/%s/spec"}
		if j.Kind != "service" {
			pages = append(pages, "/v1/jobs/%s/runs", "/v1/jobs/%s/runs/1", "/ui/jobs/%s/runs/1")
		}
		for _, page := range pages {
			paths = append(paths, fmt.Sprintf(page, j.Name))
		}
	}
	required := len(paths)
	tasks, err := client.All(w.ctx(), w.api.Tasks, v1.TaskQuery{})
	w.check(err)
	for _, task := range tasks { // one may be pruned meanwhile, or have no output
		paths = append(paths, "/v1/tasks/"+task.ID, "/ui/tasks/"+task.ID, "/v1/tasks/"+task.ID+"/logs", "/v1/tasks/"+task.ID+"/logs?stream=stderr")
	}
	shown := map[string]string{}
	for _, base := range w.URLs() {
		browser := w.signIn(base, readToken)
		for i, path := range paths {
			text, status := w.fetch(browser, path, nil)
			if shown[base+path] = text; i < required && status != http.StatusOK {
				w.t.Errorf("%s answers %d: %.200s", path, status, text)
			}
		}
	}
	return shown
}

// browser reads one replica's API and dashboard with one token.
type browser struct {
	*http.Client
	base, token string
}

func (w *world) signIn(base, token string) browser {
	jar, err := cookiejar.New(nil)
	w.check(err)
	b := browser{&http.Client{Jar: jar}, base, token}
	w.fetch(b, "/ui/signin", url.Values{"token": {token}})
	return b
}

// fetch gets a page, or posts a form. It waits when it is told to slow down.
func (w *world) fetch(b browser, path string, form url.Values) (text string, status int) {
	w.t.Helper()
	w.await(path+" is answered", func() error {
		request, err := http.NewRequestWithContext(w.ctx(), http.MethodGet, b.base+path, strings.NewReader(form.Encode()))
		w.check(err)
		if request.Header.Set("Authorization", "Bearer "+b.token); form != nil {
			request.Method = http.MethodPost
			request.Header.Set("Origin", b.base)
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		response, err := b.Do(request)
		w.check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		w.check(err)
		text, status = string(body), response.StatusCode
		return equal(status == http.StatusTooManyRequests, false)
	})
	return text, status
}

// storedEverywhere returns each value of etcd and of a backup, by where it is.
func (w *world) storedEverywhere() map[string]string {
	w.t.Helper()
	etcd, err := clientv3.New(clientv3.Config{Endpoints: w.EtcdURLs, Logger: zap.NewNop()})
	w.check(err)
	defer etcd.Close()
	all, err := etcd.Get(w.ctx(), "", clientv3.WithPrefix())
	w.check(err)
	stored := map[string]string{}
	for _, kv := range all.Kvs {
		stored["etcd's key "+string(kv.Key)] = string(kv.Value)
	}

	path := filepath.Join(w.t.TempDir(), "backup")
	w.berth("backup", path)
	file, err := os.Open(path)
	w.check(err)
	defer file.Close()
	plain, err := gzip.NewReader(file)
	w.check(err)
	for lines := json.NewDecoder(bufio.NewReader(plain)); lines.More(); {
		var line struct{ Key, Value []byte }
		w.check(lines.Decode(&line))
		stored["the backup's key "+string(line.Key)] = string(line.Value)
	}
	return stored
}
