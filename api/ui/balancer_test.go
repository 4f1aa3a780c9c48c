package ui_test

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/berth-scheduler/berth/api/ui"
	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
)

// The balancer keeps to its first server while that passes the check, and does not send a failed request to another.
const balancerConfig = `
defaults
  mode http
  retries 0
  timeout connect 2s
  timeout client 1m
  timeout server 1m
listen berth
  bind fd@3 ssl crt %s alpn h2,http/1.1
  balance first
  option httpchk GET /readyz
  timeout check 10s
  default-server check inter 400ms fall 1 rise 1 maxconn 1000
`

// startBalancer ends TLS in front of the replicas. It returns its address, and the option with which a browser trusts its key.
func startBalancer(t *testing.T, program string, replicas []*devcluster.Replica) (string, chromedp.ExecAllocatorOption) {
	dir := t.TempDir()
	certFile, keyFile, err := devcluster.WriteCertificate(dir)
	if err != nil {
		t.Fatal(err)
	}
	pin := sha256.Sum256(must(tls.LoadX509KeyPair(certFile, keyFile))(t).Leaf.RawSubjectPublicKeyInfo)
	config, configFile := fmt.Sprintf(balancerConfig, certFile), filepath.Join(dir, "haproxy.cfg")
	for _, replica := range replicas {
		config += fmt.Sprintf("  server %s %s\n", replica.ID, strings.TrimPrefix(replica.URL, "http://"))
	}
	if err := errors.Join(os.Rename(keyFile, certFile+".key"), os.WriteFile(configFile, []byte(config), 0o600)); err != nil {
		t.Fatal(err)
	}
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	defer listener.Close()
	socket := must(listener.File())(t)
	defer socket.Close()
	cmd := exec.CommandContext(t.Context(), program, "-db", "-f", configFile)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the test's end kills it
	return "https://" + listener.Addr().String(), chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(pin[:]))
}

// moveApart gives each replica a loopback address of its own, which a browser takes for another host.
func (c *realCluster) moveApart() {
	for i, replica := range c.Replicas {
		free, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:0", i+2))
		if err != nil {
			c.t.Skip("this test needs the loopback addresses 127.0.0.2 to 127.0.0.4: ", err)
		}
		free.Close()
		replica.Stop()
		replica.AddArgs("--listen=" + free.Addr().String())
		replica.URL = "http://" + free.Addr().String()
		if err := cmp.Or(replica.Start(), replica.WaitReady(c.t.Context())); err != nil {
			c.t.Fatal(err)
		}
	}
	c.api.Close()
	c.api = must(c.Client())(c.t)
	c.t.Cleanup(func() { c.api.Close() })
}

func TestAPageBehindATLSBalancerOutlivesTheReplicaThatServedIt(t *testing.T) {
	t.Parallel()
	haproxy, err := exec.LookPath("haproxy")
	if err != nil {
		t.Skip("this test needs haproxy on PATH")
	}
	c := startCluster(t, devcluster.Config{}, "{name: clock, command: 'i=0; while sleep 0.2; do echo $((i+=1)); done', resources: {cpus: 0.1, mem: 16}}")
	c.moveApart()
	home := c.leader()
	order := append([]*devcluster.Replica{home}, slices.DeleteFunc(slices.Clone(c.Replicas), func(r *devcluster.Replica) bool { return r == home })...)
	address, trust := startBalancer(t, haproxy, order)

	b := newBrowser(t, trust)
	b.open(ui.SignInLink(address, c.Token))
	b.sees(fmt.Sprintf("#control [data-key=%s]", home.ID), "serves this page")
	b.assert("location.protocol === 'https:' && document.body.dataset.peers === '' && (window.neverReloaded = true)")
	cookies := must(chromedp.Call(b.ctx, network.GetCookies, network.GetCookiesParams{}))(t).Cookies
	if len(cookies) != 1 || !cookies[0].Secure || !cookies[0].HTTPOnly {
		t.Errorf("the cookies are %+v", cookies)
	}

	t.Log("a form is confirmed just as the leader that served it dies")
	b.follow("/ui/jobs")
	b.follow("/ui/jobs/clock")
	b.follow("/ui/act/jobs/scale?name=clock")
	home.Kill()
	b.fill("[name=number]", "+1")
	b.sees("#toast", "The count is set")
	b.sees("#progress", "2 of 2 instances healthy")
	if events := must(c.api.Events(t.Context(), v1.EventQuery{Type: "job.scale"}))(t).Items; len(events) != 1 {
		t.Errorf("the job was scaled by %+v", events)
	}

	t.Log("a log goes on, with each line once, through the loss of the next replica")
	b.keys("#tasks td a", enter)
	b.sees("#log", "1\n2\n")
	order[1].Kill()
	b.assert("window.seen = document.getElementById('log').textContent.length")
	b.until("document.getElementById('log').textContent.length > seen + 20")
	b.assert("document.getElementById('log').textContent.trim().split('\\n').every((line, i) => Number(line) === i + 1)")
	b.follow("/ui/")
	b.sees(fmt.Sprintf("#control [data-key=%s]", order[2].ID), "serves this page")
	b.sees("#pulse", "Live")
	b.assert("neverReloaded && document.getElementById('away').hidden")
	b.keys("#sign-out button", enter)
	b.sees("h1", "Sign in")
}
