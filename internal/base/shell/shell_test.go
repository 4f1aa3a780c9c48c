package shell

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"pgregory.net/rapid"
)

// server reports each SIGTERM. After the first, it ends only once a line has come through descriptor 3.
const server = `trap 'echo TERM; [ ! -e early ] || echo early; stopping=1' TERM
echo ready
until [ "$stopping" ]; do sleep 0.05; done
until read -r line <&3; do :; done
echo done >stopped
`

// talker is a server that writes to its output while it stops: more than a pipe holds, and only once the pipe's reader
// has ended. That reader is the script "reader", which holds the named pipe "alive" open.
const talker = `trap 'echo TERM >&4; stopping=1' TERM
exec 5<alive
echo ready >&4
until [ "$stopping" ]; do sleep 0.05; done
until read -r line <&3; do :; done
read -r line <&5
for i in 1 2 3; do printf '%50000s\n' goodbye || exit; done
echo done >stopped
`

// manager passes SIGTERM on to its server, but only after a while.
const manager = `touch early
trap 'sleep 0.3; rm early; kill $!; wait $!' TERM
sh server & wait
`

// shells are those that agents and images have for sh.
func shells(t *testing.T, test func(t *testing.T, sh ...string)) {
	for _, sh := range [][]string{{"dash"}, {"bash", "--posix"}, {"busybox", "sh"}} {
		t.Run(sh[0], func(t *testing.T) {
			if _, err := exec.LookPath(sh[0]); err != nil {
				t.Skipf("needs %s", sh[0])
			}
			t.Parallel()
			test(t, sh...)
		})
	}
}

func script(t *testing.T, sh []string, text string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), sh[0], append(sh[1:], "-c", text)...)
	cmd.Dir, cmd.SysProcAttr = t.TempDir(), &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhateverACommandRunsGetsSIGTERMOnceAndIsWaitedFor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	shells(t, func(t *testing.T, sh ...string) {
		for _, command := range []string{
			"sh server", "exec sh server", "cd . && sh server; echo never", "true | sh server", "sh server & wait", `sh -c 'sh server; :'`,
		} {
			stopServer(t, script(t, sh, Supervise(command, EveryProcess)), -1)
			stopServer(t, script(t, sh, Supervise(command, FirstProcess)), 1)
		}
		for _, command := range []string{"exec sh manager 2>&1", "exec sh careless"} {
			stopServer(t, script(t, sh, Supervise(command, FirstProcess)), 1)
		}
		if _, err := exec.LookPath("setsid"); err == nil {
			stopServer(t, script(t, sh, Supervise("cd . && exec setsid sh server", FirstProcess)), 1)
		}
		if _, err := exec.LookPath("bash"); err == nil {
			stopServer(t, script(t, sh, Supervise(`bash -c 'set -m; sh server & wait'`, FirstProcess)), 1) // in a group of its own
		}
	})
}

func TestAServerThatWritesToAPipeWhileItStopsKeepsItsGrace(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /proc")
	}
	shells(t, func(t *testing.T, sh ...string) {
		for _, command := range []string{
			"sh talker | sh reader", "set -e; sh talker|exec sh reader >log # a comment", "sh talker | sh reader | cat", "sh talker |\n sh reader & wait",
			"true | sh talker | { sh reader; }", "f() { sh talker | (sh reader); }; cd . && f", `: "$(sh talker | sh reader)"`,
			"sh talker | while read -r line; do :; done 5>alive", "sh talker <<END | sh reader\ninput\nEND",
		} {
			command = "mkfifo alive; exec 4>&1; " + command
			stopServer(t, script(t, sh, Supervise(command, EveryProcess)), -1)
			stopServer(t, script(t, sh, Supervise(command, FirstProcess)), 1)
		}
	})
}

// stopServer signals the script's process if sign is 1, and its group if that is -1.
func stopServer(t *testing.T, cmd *exec.Cmd, sign int) {
	t.Helper()
	for name, text := range map[string]string{
		"server": server, "manager": manager, "careless": "sh server; echo never", "talker": talker, "reader": "exec cat 5>alive",
	} {
		check(t, os.WriteFile(filepath.Join(cmd.Dir, name), []byte(text), 0o600))
	}
	gate, open, err := os.Pipe()
	check(t, err)
	defer gate.Close()
	defer open.Close()
	cmd.ExtraFiles = []*os.File{gate}
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	output := bufio.NewReader(stdout)
	stoppedFirst := make(chan error)
	go func() {
		_, _ = cmd.Process.Wait()
		_, err := os.Stat(filepath.Join(cmd.Dir, "stopped"))
		stoppedFirst <- err
	}()

	ready, _ := output.ReadString('\n')
	check(t, syscall.Kill(sign*cmd.Process.Pid, syscall.SIGTERM))
	signalled, _ := output.ReadString('\n')
	_, err = open.WriteString("\n")
	check(t, err)
	rest, _ := io.ReadAll(output)
	command := Supervised(cmd.Args[len(cmd.Args)-1])
	if got := ready + signalled + string(rest); got != "ready\nTERM\n" {
		t.Errorf("%s printed %q", command, got)
	}
	if err := <-stoppedFirst; err != nil {
		t.Errorf("the script of %s ended before the server: %v", command, err)
	}
}

func TestACommandRunsAsItWouldAlone(t *testing.T) {
	shells(t, func(t *testing.T, sh ...string) {
		for command, want := range map[string]struct {
			output string
			status int
		}{
			`echo "it's" '$HOME' $0 $#; exit 7`:            {"it's $HOME sh 0\n", 7},
			"echo $left $code $s $p # a comment":           {"1 2 3 4\n", 0},
			"cat <<END\nline\nEND":                         {"line\n", 0},
			"sleep 5 >/dev/null 2>&1 & kill -s KILL $! $$": {"", 137},
		} {
			for _, delivery := range []Delivery{EveryProcess, FirstProcess} {
				cmd := script(t, sh, Supervise(command, delivery))
				cmd.Env = append(cmd.Environ(), "left=1", "code=2", "s=3", "p=4")
				output, _ := cmd.Output()
				if status := cmd.ProcessState.ExitCode(); string(output) != want.output || status != want.status {
					t.Errorf("%s printed %q and exited with %d", command, output, status)
				}
			}
		}
	})
}

func TestAPipelineRunsAsItWouldAlone(t *testing.T) {
	shells(t, func(t *testing.T, sh ...string) {
		for _, command := range []string{
			"yes | head -n 1", "echo a|tr a b|(cat; exit 3)", "! echo é | grep -q b && echo none || echo some", "set -e; true | false; echo never",
			`echo 'a | b' "c | d" e\|f # g | h`, "case b in a|b) echo c | cat;; esac", "echo $((1|2)) $(echo a | cat) `echo \\`echo b | cat\\` | cat`",
			"cat <<END | cat\na | $(echo b | cat)\nEND\necho c | cat", "true | cat <<END\na\nEND", "true | { cat <<END; }\na\nEND", "true | true | cat <<END | cat\na\nEND",
			"x=1; echo 2 | read x; echo $x", "f() { echo $1 | { cat; echo $# $2; return 4; }; }; f a b", "set -e; ! true; true | echo $?", "echo a | >&2 X=1 cat",
			"echo a | # why\n cat \\\n -\\\n", "echo a |\\\n cat \\\n | cat", "echo a | cat\r\n", "echo a | cat - \\", "echo a | if true; then cat | cat; fi | cat",
			"true | sleep 60 & kill $!; wait $!", "echo a | cat & wait $!", "echo a |", "echo a | sh -c 'kill -9 $$'",
			"trap '' INT TERM; true | sh -c 'kill $$; echo ignored'", "true" + strings.Repeat(" | cat", maxGuards+1),
		} {
			alone, supervised := script(t, sh, `/bin/sh -c "$0" sh; exit`), script(t, sh, Supervise(command, EveryProcess))
			alone.Args = append(alone.Args, command)
			compare(t, command, alone, supervised)
			compare(t, command, script(t, sh, command), script(t, sh, guardPipelines(command)))
		}
	})
}

func compare(t *testing.T, command string, alone, changed *exec.Cmd) {
	t.Helper()
	want, _ := alone.Output()
	got, _ := changed.Output()
	if status, wantStatus := changed.ProcessState.ExitCode(), alone.ProcessState.ExitCode(); string(got) != string(want) || status != wantStatus {
		t.Errorf("%q printed %q and exited with %d, want %q and %d", command, got, status, want, wantStatus)
	}
}

func TestGuardsAddLittleToAnyCommand(t *testing.T) {
	for _, part := range []string{"a|", "(", "$(", "{ ", "a&&", "if ", "! ", "`", `"${a:-`, "a[", "time "} {
		command := "a|" + strings.Repeat(part, (maxParsed-3)/len(part)) + "a"
		if added := len(guardPipelines(command)) - len(command); added > 4<<10 {
			t.Errorf("a command of many %q grew by %d bytes", part, added)
		}
	}
}

func TestTheCommandCanBeReadBackFromItsScript(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		command := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"'", `\`, `'\''`, "\n", "a", " "})).Draw(t, "parts"), "")
		script := Supervise(command, rapid.SampledFrom([]Delivery{EveryProcess, FirstProcess}).Draw(t, "delivery"))
		if got := Supervised(script); got != command || Supervised(command) != command {
			t.Fatalf("got %q", got)
		}
	})
}
