package deploy

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

// answerVariable turns the test program into a task.
const answerVariable = "ANSWER_WITH"

// serveAsTask is slow, and dies at once on SIGTERM, so a kill that comes before HAProxy has let go fails a request.
func serveAsTask(answer string) {
	log.Fatal(http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_HTTP"), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(30 * time.Millisecond)
		fmt.Fprint(w, answer)
	})))
}

func webServer(t *testing.T, answer string) string {
	return fmt.Sprintf(`
name: web
instances: 2
args: [%q]
env: {%s: %s}
labels: {note: "x\nbackend stolen\n$(touch stolen)"}
resources: {cpus: 0.1, mem: 64}
ports: [{name: http}]
health: {http: /, interval: 200ms, timeout: 30s, grace: 2m}
budget: {max_surge: 2}
deploy: {min_healthy: 0s}
drain_delay: 20s # on an overloaded machine, the feeder and a reload take longer than the default
`, must(os.Executable())(t), answerVariable, answer)
}

// balancer is the example's HAProxy with its feeder.
type balancer struct {
	t            *testing.T
	dir, address string
	haproxy      *daemon
	feeder       *daemon
}

func startBalancer(t *testing.T, cluster *devcluster.Cluster) *balancer {
	b := &balancer{t: t, dir: shortDir(t), address: etcdtest.FreeAddress(t)}
	write(t, filepath.Join(b.dir, "hosts.map"), read(t, "haproxy/hosts.map"))
	write(t, filepath.Join(b.dir, "00-front.cfg"), adapt(t, "haproxy/00-front.cfg",
		"bind :80", "bind "+b.address, "/etc/haproxy/conf.d", b.dir, "user haproxy", "", "group haproxy", "",
		// Like the job's drain_delay, so that a client that the machine holds up does not meet the close of its idle connection.
		"http-keep-alive 3s", "http-keep-alive 15s"))
	b.startHAProxy()
	env := []string{"BERTH_ADDR=" + strings.Join(cluster.URLs(), ","), "BERTH_TOKEN=" + cluster.Token,
		"HAPROXY_DIR=" + b.dir, "HAPROXY_SOCKET=" + filepath.Join(b.dir, "berth.sock"), "TMPDIR=" + b.dir}
	b.feeder = start(t, command(t, env, "haproxy/berth-haproxy", "sh", "-c", `kill -USR2 $(cat "$HAPROXY_DIR/pid")`))
	return b
}

func (b *balancer) startHAProxy() {
	b.haproxy = start(b.t, command(b.t, nil, "haproxy", "-W", "-db", "-f", b.dir, "-p", filepath.Join(b.dir, "pid")))
	eventually(b.t, "HAProxy listens", func() bool { return b.ask(http.DefaultClient, "nowhere.example.com") == "503" })
}

// ask returns the answer, or what went wrong. It posts, since Go would send a GET again after a dropped connection.
func (b *balancer) ask(web *http.Client, host string) string {
	request, _ := http.NewRequest(http.MethodPost, "http://"+b.address, strings.NewReader("order"))
	request.Host = host
	status, answer, err := exchange(web, request)
	if err != nil {
		return err.Error()
	} else if status != http.StatusOK {
		return fmt.Sprint(status)
	}
	return answer
}

func (b *balancer) await(host, answer string) {
	b.t.Helper()
	eventually(b.t, host+" answers "+answer, func() bool { return b.ask(http.DefaultClient, host) == answer })
}

// load sends requests, on kept and on new connections, until the returned function is called for the count of each answer.
func (b *balancer) load() (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(b.t.Context())
	var clients sync.WaitGroup
	var mu sync.Mutex
	answers := map[string]int{}
	for i := range 6 {
		web := &http.Client{Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		clients.Go(func() {
			for ctx.Err() == nil {
				answer := b.ask(web, "WWW.example.com:80")
				mu.Lock()
				answers[answer]++
				mu.Unlock()
			}
		})
	}
	return func() map[string]int {
		cancel()
		clients.Wait()
		return answers
	}
}

func TestHAProxyServesThroughADeployAndAnOutageWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"haproxy", "bash", "curl", "jq", "sha256sum"} {
		program(t, name)
	}
	cluster, api := startCluster(t, devcluster.Config{Replicas: 2})
	submit(t, api, webServer(t, "old"))
	awaitEndpoints(t, api, "web", 2)
	b := startBalancer(t, cluster)
	b.await("www.example.com", "old")
	stop := b.load()

	cluster.Replicas[0].Kill() // the one that the feeder listens to
	submit(t, api, webServer(t, "new"))
	eventually(t, "the old tasks have ended", func() bool {
		web := must(api.Job(t.Context(), "web"))(t)
		return web.Deploy.State == v1.Deployed && web.Counts.Killing == 0 && web.Counts.Running == 2
	})
	hosts := filepath.Join(b.dir, "hosts.map")
	write(t, hosts, read(t, hosts)+"named.example.com\tweb:http\r\nidle.example.com absent\n")
	b.await("named.example.com", "new")
	b.await("idle.example.com", "503")

	complaints := func() int { return strings.Count(read(t, b.feeder.log), "keeps its list") }
	before := complaints()
	cluster.Replicas[1].Kill()
	eventually(t, "the feeder has tried every replica", func() bool { return complaints() > before+2 })
	answers := stop()
	if t.Log(answers); len(answers) != 2 || answers["old"] == 0 || answers["new"] == 0 {
		t.Errorf("the answers were %v", answers)
	}
	if config := read(t, filepath.Join(b.dir, "berth.cfg")); strings.Contains(config, "stolen") || strings.Count(config, "server ") != 4 {
		t.Errorf("the backends are:\n%s", config)
	}

	// Nor does something else at a replica's address empty the list.
	impostor := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	defer impostor.Close()
	listener := must(net.Listen("tcp", strings.TrimPrefix(cluster.Replicas[0].URL, "http://")))(t)
	go func() { _ = impostor.Serve(listener) }() // it ends with Close
	eventually(t, "the feeder refuses an empty answer", func() bool { return strings.Contains(read(t, b.feeder.log), "answered 200") })

	// Even a new HAProxy has the last list, with Berth still down.
	_ = b.haproxy.end(syscall.SIGKILL)
	b.startHAProxy()
	b.await("www.example.com", "new")
}
