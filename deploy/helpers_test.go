package deploy

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/pkg/client"
	"github.com/berth-scheduler/berth/pkg/job"
)

const (
	// patience is generous, because tests must pass on an overloaded machine.
	patience = 2 * time.Minute
	// builtVersion is stamped into the program under test, in the way that a release is.
	builtVersion = "v1.2.3-test"
)

var buildDir string

func TestMain(m *testing.M) {
	if answer := os.Getenv(answerVariable); answer != "" {
		serveAsTask(answer)
	}
	// These tests mostly wait for other processes, so by default they all run at once.
	err := flag.Set("test.parallel", "8")
	if err != nil {
		panic(err)
	}
	if buildDir, err = os.MkdirTemp("", "berth-deploy-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(buildDir)
	m.Run()
}

var build = sync.OnceValues(func() ([]byte, error) { return buildBerth("..", builtVersion, buildDir) })

// buildBerth builds as these tests were built, so that the build cache has the libraries.
func buildBerth(source, version, outputDir string) ([]byte, error) {
	args := []string{"build", "-C", source, "-buildvcs=false", "-ldflags=-s -X main.release=" + version, "-o", outputDir}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	return exec.Command("go", append(args, "./cmd/berth")...).CombinedOutput()
}

// program returns the path of a program that a test needs, or skips the test.
func program(t *testing.T, name string) string {
	t.Helper()
	if name == "berth" {
		if output, err := build(); err != nil {
			t.Fatalf("building berth: %v\n%s", err, output)
		}
		return filepath.Join(buildDir, name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("this test runs %s, which is not on PATH", name)
	}
	return path
}

// command sees none of the developer's own settings, only env.
func command(t *testing.T, env []string, name string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(program(t, name), args...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + buildDir, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, env...)
	return cmd
}

func succeeds(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &complaints)
	}
	return string(output)
}

func fails(t *testing.T, cmd *exec.Cmd, saying string) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), saying) {
		t.Errorf("%s should fail and say %q, but gave %v:\n%s", cmd, saying, err, output)
	}
}

// daemon is a process group that ends with its test.
type daemon struct {
	pid   int
	log   string
	ended chan struct{}
	err   error // set before ended is closed
}

func start(t *testing.T, cmd *exec.Cmd) *daemon {
	t.Helper()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	d := &daemon{pid: cmd.Process.Pid, log: log.Name(), ended: make(chan struct{})}
	go func() {
		d.err = cmd.Wait()
		close(d.ended)
	}()
	t.Cleanup(func() {
		if d.running() {
			_ = d.end(syscall.SIGKILL)
		}
		if output := read(t, d.log); t.Failed() || strings.Contains(output, "DATA RACE") {
			t.Errorf("the output of %s ends:\n%s", cmd, output[max(0, len(output)-3000):])
		}
	})
	return d
}

func (d *daemon) running() bool {
	select {
	case <-d.ended:
		return false
	default:
		return true
	}
}

func (d *daemon) wait() error {
	<-d.ended
	return d.err
}

func (d *daemon) end(signal syscall.Signal) error {
	_ = syscall.Kill(-d.pid, signal)
	return d.wait()
}

// shortDir has a path that leaves room for the name of a Unix socket.
func shortDir(t *testing.T) string {
	dir := must(os.MkdirTemp("/tmp", "berth-"))(t)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func startCluster(t *testing.T, config devcluster.Config) (*devcluster.Cluster, *client.Client) {
	t.Helper()
	config.Executable = cmp.Or(config.Executable, program(t, "berth"))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cluster := must(devcluster.Start(ctx, config))(t)
	t.Cleanup(func() { check(t, cluster.Close()) })
	api := must(cluster.Client())(t)
	t.Cleanup(api.Close)
	return cluster, api
}

func submit(t *testing.T, api *client.Client, file string) {
	t.Helper()
	for _, spec := range must(job.Parse([]byte(file)))(t) {
		must(api.PutJob(t.Context(), spec, client.PutOptions{}))(t)
	}
}

func awaitEndpoints(t *testing.T, api *client.Client, name string, count int) {
	t.Helper()
	eventually(t, fmt.Sprint(name, " has ", count, " endpoints"), func() bool {
		list, err := api.Endpoints(t.Context(), name)
		return err == nil && len(list.Items) == count
	})
}

func taskIDs(t *testing.T, api *client.Client, job string) (ids []string) {
	for _, task := range must(api.Tasks(t.Context(), v1.TaskQuery{Job: job}))(t).Items {
		ids = append(ids, task.ID+" "+string(task.State))
	}
	return ids
}

// exchange returns a response's status and body.
func exchange(web *http.Client, request *http.Request) (int, string, error) {
	response, err := web.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	if response.Header.Get("Content-Type") == "text/event-stream" {
		return response.StatusCode, "", nil
	}
	body, err := io.ReadAll(response.Body)
	return response.StatusCode, string(body), err
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// adapt replaces, in pairs, what ties a shipped file to a real machine. Each old text must be there.
func adapt(t *testing.T, path string, oldNew ...string) string {
	t.Helper()
	text := read(t, path)
	for pair := range slices.Chunk(oldNew, 2) {
		if !strings.Contains(text, pair[0]) {
			t.Fatalf("%s no longer holds %q", path, pair[0])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(text)
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path))(t))
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}
