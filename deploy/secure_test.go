package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
)

const plainService = "{name: web, instances: 3, command: serve, resources: {cpus: 0.1, mem: 32}, ports: 1}"

func TestASecureInstallFromTheSampleSettings(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.await("the check passes", func() bool { return s.server(0, "--check").Run() == nil })
	// The failing checks wait for etcd, so they run meanwhile.
	var checks sync.WaitGroup
	defer checks.Wait()
	s.checkWrongSettings(&checks)

	for i := range s.replicas {
		s.startReplica(i)
	}
	standby := (s.settle() + 1) % 3
	if status, answer := s.send(standby, s.tokens["deploy"], http.MethodPut, "/v1/jobs/web", plainService); status != http.StatusCreated {
		t.Fatalf("a write through a standby gave %d: %s", status, answer)
	}
	awaitEndpoints(t, s.api, "web", 3)
	tasks := taskIDs(t, s.api, "web")

	s.checkEveryRouteAgainstEveryRole(standby)
	s.failOver()
	s.restartInTurn()
	s.rotateAToken()
	if now := taskIDs(t, s.api, "web"); !slices.Equal(now, tasks) {
		t.Errorf("the tasks were %q, and are %q", tasks, now)
	}
}

func (s *site) checkWrongSettings(checks *sync.WaitGroup) {
	for _, wrong := range []struct{ flags, says string }{
		{"--etcd-ca=tls/ca.pem", "unknown authority"},
		{"--etcd-cert=tls/berth.pem --etcd-key=tls/berth-key.pem", "mend --etcd, --etcd-ca, --etcd-cert"},
		{"--tls-ca=tls/etcd-ca.pem", "other replicas would refuse this one"},
		{"--advertise=https://localhost:7070", "wanted to match localhost"},
		{"--tls-key=tls/etcd-key.pem", "private key does not match"},
		{"--mesos-principal=stranger", "401"},
		{"--tokens-file=absent.yaml", "absent.yaml"},
	} {
		cmd := s.server(0, append(strings.Fields(wrong.flags), "--check", "--listen="+etcdtest.FreeAddress(s.t))...)
		cmd.Dir = s.dir
		checks.Go(func() { fails(s.t, cmd, wrong.says) })
	}
}

// leastRole is docs/access.md as a table, written apart from the server's own. It is -1 where no token is needed.
func leastRole(route string) (role int, clusterWide, known bool) {
	for _, rule := range []struct {
		pattern, role string
		clusterWide   bool
	}{
		{`GET /(healthz|readyz)`, "", false},
		{`GET /metrics`, "read", true},
		{`GET /openapi.json|GET /v1/(jobs|tasks|volumes|agents|slaves|racks|events|event-log|endpoints|prometheus|status|identity)(/.*)?`, "read", false},
		{`(PUT|POST|DELETE) /v1/(jobs|tasks|volumes)/.*`, "deploy", false},
		{`POST /v1/((agents|slaves|racks|machines|replicas)/.*|pause|resume)`, "operate", true},
		{`GET /v1/backup|POST /v1/leader/.*`, "admin", true},
	} {
		if regexp.MustCompile(`^(` + rule.pattern + `)$`).MatchString(route) {
			return slices.Index(roles, rule.role), rule.clusterWide, true
		}
	}
	return 0, false, false
}

func (s *site) routes() (routes []string) {
	var document struct{ Paths map[string]map[string]any }
	check(s.t, json.Unmarshal(must(s.api.OpenAPI(s.t.Context()))(s.t), &document))
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	slices.Sort(routes) // resume then follows pause
	if !slices.Contains(routes, "POST /v1/leader/crash") || len(routes) < 40 {
		s.t.Fatalf("the routes are only %q", routes)
	}
	return routes
}

// The requests name things that do not exist, so that those which are let in change nothing.
func (s *site) checkEveryRouteAgainstEveryRole(replica int) {
	for _, route := range s.routes() {
		least, clusterWide, known := leastRole(route)
		if !known {
			s.t.Errorf("nobody has decided who may %s", route)
		}
		method, path, _ := strings.Cut(regexp.MustCompile(`\{\w+\}`).ReplaceAllString(route, "1"), " ")
		for _, name := range append([]string{"none", "unknown", "confined"}, roles...) {
			refusal := 0
			switch rank := slices.Index(roles, name); {
			case least < 0:
			case name == "none" || name == "unknown":
				refusal = http.StatusUnauthorized
			case name == "confined" && !clusterWide:
				continue // the answer depends on the job that is named
			case rank < least:
				refusal = http.StatusForbidden
			case strings.HasPrefix(path, "/v1/leader/"):
				continue // failOver and restartInTurn send these
			}
			status, answer := s.send(replica, s.tokens[name], method, path, "")
			refused := status == http.StatusUnauthorized || status == http.StatusForbidden
			if refusal != 0 && status != refusal || refusal == 0 && (refused || status >= 500) {
				s.t.Errorf("%s with the token %q gave %d: %.200s", route, name, status, answer)
			}
		}
	}
	for _, route := range []string{"POST /replica/leader", "POST /replica/standing"} {
		method, path, _ := strings.Cut(route, " ")
		if status, _ := s.send(replica, s.tokens["admin"], method, path, "{}"); status != http.StatusUnauthorized {
			s.t.Errorf("%s, which is for replicas, gave an admin %d", route, status)
		}
	}
}

func (s *site) failOver() {
	leader := s.settle()
	_ = s.replicas[leader].end(syscall.SIGKILL)
	submit(s.t, s.api, strings.Replace(plainService, "web", "later", 1))
	awaitEndpoints(s.t, s.api, "later", 3)
	s.startReplica(leader)

	s.settle()
	crashed := must(s.api.Crash(s.t.Context()))(s.t).Previous
	leader = slices.Index(s.urls, "https://"+crashed)
	if s.replicas[leader].wait() == nil {
		s.t.Errorf("%s ended as if nothing had happened", crashed)
	}
	s.startReplica(leader)
}

// restartInTurn follows docs/upgrades.md.
func (s *site) restartInTurn() {
	leader := s.settle()
	for _, i := range []int{(leader + 1) % 3, (leader + 2) % 3, leader} {
		if i == leader {
			succeeds(s.t, s.cli("leader", "resign"))
		}
		if err := s.replicas[i].end(syscall.SIGTERM); err != nil {
			s.t.Errorf("a replica that was asked to stop gave %v", err)
		}
		s.startReplica(i)
		s.settle()
	}
	if status := succeeds(s.t, s.cli("status")); strings.Count(status, builtVersion) != 3 {
		s.t.Errorf("the status lacks a replica's version:\n%s", status)
	}
}

func (s *site) rotateAToken() {
	old := s.tokens["read"]
	s.tokens["read"] = "new-" + old
	write(s.t, s.path("tokens.yaml"), adapt(s.t, s.path("tokens.yaml"), old, s.tokens["read"]))
	for i, replica := range s.replicas {
		check(s.t, syscall.Kill(replica.pid, syscall.SIGHUP))
		eventually(s.t, fmt.Sprint("replica ", i, " takes only the new token"), func() bool {
			withOld, _ := s.send(i, old, http.MethodGet, "/v1/identity", "")
			withNew, _ := s.send(i, s.tokens["read"], http.MethodGet, "/v1/identity", "")
			return withOld == http.StatusUnauthorized && withNew == http.StatusOK
		})
	}
}
