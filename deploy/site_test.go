package deploy

import (
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/app/server"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/local"
)

// roles are in rising order.
var roles = []string{"read", "deploy", "operate", "admin"}

// site is what docs/install.md has an operator set up, from the sample settings: the installed etcd, which demands
// client certificates, and three replicas with TLS. The local cluster stands in for Mesos.
type site struct {
	t        *testing.T
	dir      string // stands for /etc/berth
	mesos    *local.Cluster
	tokens   map[string]string // by name
	configs  []string
	urls     []string
	replicas []*daemon
	etcd     []*daemon
	api      *client.Client
	web      *http.Client
}

func newSite(t *testing.T) *site {
	program(t, "etcd")
	program(t, "berth") // building it is no part of any wait
	s := &site{t: t, dir: t.TempDir(), replicas: make([]*daemon, 3), tokens: map[string]string{"unknown": rand.Text()}}
	s.writeCertificate("berth", "ca")
	s.writeCertificate("etcd", "etcd-ca")
	s.writeCertificate("etcd-client", "etcd-client-ca")
	s.writeTokens()
	check(t, os.Mkdir(s.path("secrets"), 0o700))
	s.mesos = must(local.Start(local.Config{Simulate: true}))(t)
	t.Cleanup(func() { check(t, s.mesos.Close()) })
	_, secret := s.mesos.Credentials()
	write(t, s.path("mesos-secret"), secret+"\n")

	places := append(s.startEtcd(), "/etc/berth", s.dir)
	for i := range 3 {
		places = append(places, fmt.Sprintf("http://mesos-%d.example.com:5050", i+1), s.mesos.URL())
	}
	for i := range s.replicas {
		address := etcdtest.FreeAddress(t)
		settings := adapt(t, "berth.yaml", append(places, "0.0.0.0:7070", address, "berth-1.example.com:7070", address)...)
		s.configs, s.urls = append(s.configs, write(t, s.path(fmt.Sprint("berth-", i, ".yaml")), settings)), append(s.urls, "https://"+address)
	}
	s.api = must(client.New(client.Config{Addrs: s.urls, Token: s.tokens["admin"], CAFile: s.path("tls/ca.pem")}))(t)
	t.Cleanup(s.api.Close)
	trust := must(server.TLSFiles{CA: s.path("tls/ca.pem")}.Config(""))(t)
	s.web = &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trust.RootCAs}}}
	t.Cleanup(s.web.CloseIdleConnections)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

// writeCertificate makes one that is its own CA, so that trusting the wrong CA fails.
func (s *site) writeCertificate(name, ca string) {
	cert, key, err := devcluster.WriteCertificate(s.t.TempDir())
	check(s.t, err)
	for file, from := range map[string]string{name: cert, ca: cert, name + "-key": key} {
		write(s.t, s.path("tls/"+file+".pem"), read(s.t, from))
	}
}

func (s *site) writeTokens() {
	file := "tokens:\n"
	add := func(name, rest string) {
		s.tokens[name] = rand.Text()
		file += fmt.Sprintf("  - {name: %s, token: %s, %s}\n", name, s.tokens[name], rest)
	}
	for _, role := range roles {
		add(role, "role: "+role)
	}
	add("confined", "role: admin, prefix: shop-")
	write(s.t, s.path("tokens.yaml"), file)
}

// startEtcd returns the sample's URLs in pairs with the real ones.
func (s *site) startEtcd() (places []string) {
	peers := []string{"http://" + etcdtest.FreeAddress(s.t), "http://" + etcdtest.FreeAddress(s.t), "http://" + etcdtest.FreeAddress(s.t)}
	for i, peer := range peers {
		url := "https://" + etcdtest.FreeAddress(s.t)
		places = append(places, fmt.Sprintf("https://etcd-%d.example.com:2379", i+1), url)
		s.etcd = append(s.etcd, start(s.t, command(s.t, nil, "etcd", fmt.Sprint("--name=m", i), "--data-dir="+s.path(fmt.Sprint("etcd-", i)),
			"--listen-client-urls="+url, "--advertise-client-urls="+url, "--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer,
			fmt.Sprintf("--initial-cluster=m0=%s,m1=%s,m2=%s", peers[0], peers[1], peers[2]), "--enable-grpc-gateway=false",
			"--cert-file="+s.path("tls/etcd.pem"), "--key-file="+s.path("tls/etcd-key.pem"),
			"--client-cert-auth", "--trusted-ca-file="+s.path("tls/etcd-client-ca.pem"))))
	}
	return places
}

func (s *site) server(replica int, args ...string) *exec.Cmd {
	return command(s.t, nil, "berth", append([]string{"server", "--config", s.configs[replica]}, args...)...)
}

func (s *site) startReplica(i int) { s.replicas[i] = start(s.t, s.server(i)) }

// cli runs a client command with the settings that the docs give.
func (s *site) cli(args ...string) *exec.Cmd {
	env := []string{"BERTH_ADDR=" + strings.Join(s.urls, ","), "BERTH_TOKEN=" + s.tokens["admin"], "BERTH_CA=" + s.path("tls/ca.pem")}
	return command(s.t, env, "berth", args...)
}

// await gives up at once, with the cause, if a process has ended that should be running.
func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	eventually(s.t, what, func() bool {
		for _, process := range slices.Concat(s.etcd, s.replicas) {
			if process != nil && !process.running() {
				output := read(s.t, process.log)
				s.t.Fatalf("while waiting until %s, a process ended with %v:\n%s", what, process.err, output[max(0, len(output)-1000):])
			}
		}
		return holds()
	})
}

// settle waits until the three running processes are caught up and Mesos is connected, and returns the leader's index.
func (s *site) settle() (leader int) {
	s.t.Helper()
	s.await("three replicas are caught up", func() bool {
		status, err := s.api.Status(s.t.Context())
		caughtUp := 0
		for i, process := range s.replicas {
			for _, replica := range status.Replicas {
				if replica.PID == process.pid && replica.CaughtUp {
					if caughtUp++; replica.Leader {
						leader = i
					}
				}
			}
		}
		return err == nil && caughtUp == 3 && status.Leader != "" && status.Mesos.Connected
	})
	return leader
}

// send repeats a request for as long as the answer is that there is no leader.
func (s *site) send(replica int, token, method, path, body string) (status int, answer string) {
	s.t.Helper()
	s.await(method+" "+path+" is answered", func() bool {
		request := must(http.NewRequestWithContext(s.t.Context(), method, s.urls[replica]+path, strings.NewReader(body)))(s.t)
		if token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
		var err error
		status, answer, err = exchange(s.web, request)
		check(s.t, err)
		return status != http.StatusServiceUnavailable
	})
	return status, answer
}
