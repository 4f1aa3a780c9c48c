package deploy

import (
	"bytes"
	"os"
	"path/filepath"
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
