package e2e

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	// The berth program is built from these. Importing them keeps `go test` from reusing a result after they change.
	_ "github.com/berth-scheduler/berth/internal/app/cli"
	_ "github.com/berth-scheduler/berth/internal/app/server"
)

// root holds the programs and the tasks' files. Unlike t.TempDir, it is open to tasks that run as another user.
var root string

func TestMain(m *testing.M) {
	// The tests mostly wait, so more of them run at once than there may be cores. The command line overrides this.
	err := flag.Set("test.parallel", "4")
	if err == nil {
		root, err = os.MkdirTemp("", "berth-e2e-")
	}
	if err == nil {
		defer os.RemoveAll(root)
		err = os.Chmod(root, 0o711)
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func program(name string) string { return filepath.Join(root, name) }

// build gives the programs the race detector if the tests have it.
var build = sync.OnceValue(func() error {
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	output, err := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-s -w",
		"-o", root, "../cmd/berth", "./internal/workload").CombinedOutput()
	if err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, output)
	}
	return os.Chmod(program("workload"), 0o755)
})
