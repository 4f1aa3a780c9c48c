package deploy

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSystemdAcceptsTheUnits(t *testing.T) {
	t.Parallel()
	verify := command(t, nil, "systemd-analyze", "verify", "--man=no")
	for unit, installed := range map[string]string{"berth.service": "/usr/local/bin/berth", "berth-haproxy.service": "/usr/local/bin/berth-haproxy"} {
		// It wants the program to exist, and runs none.
		text := adapt(t, filepath.Join("systemd", unit), installed, must(os.Executable())(t))
		verify.Args = append(verify.Args, write(t, filepath.Join(t.TempDir(), unit), text))
	}
	// A misspelt setting is only a warning.
	if output, err := verify.CombinedOutput(); err != nil || bytes.Contains(output, []byte("berth")) {
		t.Fatalf("%v\n%s", err, output)
	}
}

// systemdImage is a Debian machine after step 2 of docs/install.md. Debian's etcd starts by its own unit.
const systemdImage = `FROM %s
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server procps systemd
COPY --from=%s /usr/local/bin/berth /usr/local/bin/
COPY systemd/berth.service /etc/systemd/system/
RUN useradd --system --user-group --no-create-home --shell /usr/sbin/nologin berth && install -d -m 750 -g berth /etc/berth
RUN systemctl mask getty.target systemd-binfmt systemd-modules-load systemd-sysctl
ENV container=docker
STOPSIGNAL SIGRTMIN+3
`

// The container's cgroup namespace is private, so what is made writable here is only its own part of the hierarchy.
const bootSystemd = `for tree in /sys/fs/cgroup /sys/fs/cgroup/systemd; do ! mountpoint -q $tree || mount -o remount,bind,rw $tree; done
exec /lib/systemd/systemd`

func systemdRunsAReplica(t *testing.T, berthImage string) {
	t.Parallel()
	image, container := buildImage(t, fmt.Sprintf(systemdImage, debianStandIn, berthImage), "--file=-", "."), uniqueName()
	// systemd needs SYS_ADMIN for the mounts that sandbox a service.
	succeeds(t, docker(t, "run", "--detach", "--name="+container, "--network=none", "--cgroupns=private", "--cap-add=SYS_ADMIN",
		"--security-opt=apparmor=unconfined", "--tmpfs=/run", "--tmpfs=/run/lock", image, "sh", "-ec", bootSystemd))
	token := rand.Text()
	sh := func(script string) *exec.Cmd {
		return docker(t, "exec", "--interactive", "--env=BERTH_ADDR=http://127.0.0.1:7070", "--env=BERTH_TOKEN="+token, container, "sh", "-ec", script)
	}
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := sh("journalctl --lines=60").CombinedOutput()
			t.Logf("the journal ends:\n%s", journal)
		}
		succeeds(t, docker(t, "rm", "--force", container))
	})
	passes := func(what, script string) { eventually(t, what, func() bool { return sh(script).Run() == nil }) }
	const (
		writeTokens = `echo "tokens: [{name: ops, role: admin, token: $BERTH_TOKEN}]" | install -m 640 -g berth /dev/stdin /etc/berth/tokens.yaml`
		mainPID     = "systemctl show --value --property=MainPID berth"
	)

	passes("systemd has started etcd", "systemctl is-active etcd")
	succeeds(t, sh(writeTokens+`
		cd /etc/berth
		echo `+rand.Text()+` | install -m 640 -g berth /dev/stdin mesos-secret
		echo '{etcd: ["http://127.0.0.1:2379"], mesos: ["http://127.0.0.1:5050"], mesos_principal: berth,
			mesos_secret_file: /etc/berth/mesos-secret, tokens_file: /etc/berth/tokens.yaml}' | install -m 640 -g berth /dev/stdin berth.yaml
		systemctl enable --now berth
		systemd-run berth local --secret-file /etc/berth/mesos-secret`))
	passes("the replica serves", "berth rack list")
	run := sh("berth run --wait -")
	run.Stdin = strings.NewReader(read(t, "../examples/web.yaml"))
	succeeds(t, run)
	succeeds(t, sh("berth logs squares | grep squared"))

	pid := strings.TrimSpace(succeeds(t, sh(mainPID)))
	// Where a sandbox cannot be set up, systemd may go without it in silence.
	sandbox := succeeds(t, sh("ps -o user= -p "+pid+"; cat /proc/"+pid+"/status; grep ' / / ' /proc/"+pid+"/mountinfo"))
	for _, want := range []string{"berth\n", "NoNewPrivs:\t1", "CapBnd:\t0000000000000000", " / / ro,"} {
		if !strings.Contains(sandbox, want) {
			t.Errorf("the replica's process lacks %q:\n%s", want, sandbox)
		}
	}

	token = rand.Text()
	succeeds(t, sh(writeTokens+"; systemctl reload berth"))
	passes("the same process takes the new token", "berth rack list; test $("+mainPID+") = "+pid)
	succeeds(t, sh("kill -9 "+pid))
	passes("a new process serves the job", "berth job show web; test $("+mainPID+") != "+pid)
	if result := succeeds(t, sh("systemctl stop berth; systemctl show --property=Result,ExecMainStatus berth")); result != "Result=success\nExecMainStatus=0\n" {
		t.Errorf("stopping gave %s", result)
	}
}
