package cli

import (
	"os"
	"path/filepath"
	"regexp"

	"github.com/berth-scheduler/berth/api/wording"
)

// UnderGoRun reports whether `go run` built and started this program, in its work directory or in its cache.
func UnderGoRun() bool {
	return regexp.MustCompile(`/(b\d+/exe|[0-9a-f]{64}-d)$`).MatchString(filepath.Dir(os.Args[0]))
}

// Typed returns a command of this program as its user would have to type it.
func Typed(arguments string) string { return program() + " " + arguments }

func program() string {
	if _, err := os.Stat("cmd/berth/main.go"); err == nil && UnderGoRun() {
		return "go run ./cmd/berth"
	}
	return wording.ShellWord(os.Args[0])
}
