package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/devcluster"
	"github.com/berth-scheduler/berth/internal/testkit/etcdtest"
	"github.com/berth-scheduler/berth/pkg/local"
)

// patience is generous, because tests must pass on an overloaded machine.
const patience = 2 * time.Minute

// quickExit spares each run of a race-checking binary a second's sleep.
const quickExit = "atexit_sleep_ms=0"

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"berth": main}) }

func startCluster(t *testing.T, config devcluster.Config) *devcluster.Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	config.Executable = "berth"
	cluster, err := devcluster.Start(ctx, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Close(); err != nil {
			t.Error(err)
		}
	})
	return cluster
}

func scripts(t *testing.T, pattern string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("testdata", "script", pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no script matches %s: %v", pattern, err)
	}
	return files
}

// Scripts share one cluster. Those named cluster_* change it as a whole, so each of them has it alone.
func TestScripts(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, devcluster.Config{})
	run := func(name string, files ...string) {
		t.Run(name, func(t *testing.T) {
			testscript.Run(t, testscript.Params{
				Files: files, RequireExplicitExec: true, Cmds: scriptCommands(t, cluster),
				Setup: func(env *testscript.Env) error { return setUpScript(t, env, cluster) },
			})
		})
	}
	alone := scripts(t, "cluster_*.txtar")
	run("together", slices.DeleteFunc(scripts(t, "*.txtar"), func(file string) bool { return slices.Contains(alone, file) })...)
	for _, file := range alone {
		run("alone", file)
	}
}

func setUpScript(t *testing.T, env *testscript.Env, cluster *devcluster.Cluster) error {
	for name, value := range map[string]string{
		"BERTH_ADDR": strings.Join(cluster.URLs(), ","), "BERTH_TOKEN": cluster.Token,
		"ETCD": cluster.EtcdURLs[0], "MESOS": cluster.Mesos.URLs[0], "MESOS_SECRET_FILE": filepath.Join(cluster.Dir, "mesos-secret"),
		"FREE": etcdtest.FreeAddress(t), "ALSO_FREE": etcdtest.FreeAddress(t), "HOME": env.WorkDir, "GORACE": quickExit,
	} {
		env.Setenv(name, value)
	}
	_, _, err := devcluster.WriteCertificate(env.WorkDir)
	return err
}

func scriptCommands(t *testing.T, cluster *devcluster.Cluster) map[string]func(*testscript.TestScript, bool, []string) {
	return map[string]func(*testscript.TestScript, bool, []string){
		// exits STATUS COMMAND...
		"exits": func(ts *testscript.TestScript, _ bool, args []string) {
			status := 0
			err := ts.Exec(args[1], args[2:]...)
			if exit, ok := errors.AsType[*exec.ExitError](err); ok {
				status, err = exit.ExitCode(), nil
			}
			if ts.Check(err); strconv.Itoa(status) != args[0] {
				ts.Fatalf("the exit status is %d, want %s", status, args[0])
			}
		},
		// until PATTERN COMMAND... repeats a command until its output matches.
		"until": func(ts *testscript.TestScript, _ bool, args []string) {
			pattern := regexp.MustCompile("(?m)" + args[0])
			for deadline := time.Now().Add(patience); ts.Exec(args[1], args[2:]...) != nil || !pattern.MatchString(ts.ReadFile("stdout")); {
				if time.Now().After(deadline) {
					ts.Fatalf("the output never matched %s", pattern)
				}
				time.Sleep(50 * time.Millisecond)
			}
		},
		// capture VARIABLE PATTERN keeps the first group of a match in the last output, stdout or stderr.
		"capture": func(ts *testscript.TestScript, _ bool, args []string) {
			match := regexp.MustCompile("(?m)" + args[1]).FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
			if match == nil {
				ts.Fatalf("no match for %s", args[1])
			}
			ts.Setenv(args[0], match[1])
		},
		// add-agent HOST RACK
		"add-agent": func(ts *testscript.TestScript, _ bool, args []string) {
			_, err := cluster.Local.AddAgent(local.Agent{Host: args[0], Rack: args[1], Resources: "cpus:1;mem:1024"})
			ts.Check(err)
		},
		// kill-agent HOST
		"kill-agent": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(cluster.Local.KillAgent(args[0])) },
		// other-framework starts a second Berth on the same agents, at $OTHER.
		"other-framework": func(ts *testscript.TestScript, _ bool, _ []string) {
			rename := func(_ *devcluster.Cluster, _ int, args []string) ([]string, error) {
				return append(args, "--framework-name=other"), nil
			}
			other := startCluster(t, devcluster.Config{Replicas: 1, Mesos: cluster.Mesos, Token: cluster.Token, Args: rename})
			ts.Setenv("OTHER", other.URLs()[0])
		},
	}
}

func eachCommand(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		eachCommand(child, visit)
	}
}

func TestEveryCommandHasAnExampleAScriptAndALineInTheManual(t *testing.T) {
	var all []byte
	for _, file := range scripts(t, "*.txtar") {
		all = append(all, read(t, file)...)
	}
	manual := read(t, "../../docs/cli.md")
	eachCommand(newApp().Root, func(command *cobra.Command) {
		path := command.CommandPath()
		if !strings.Contains(command.Example, path) {
			t.Errorf("the help of `%s` has no example of it", path)
		}
		if command.HasSubCommands() {
			return
		}
		if !regexp.MustCompile(`(?m)^(exec|exits \d|until '.*') ` + path + `( |$)`).Match(all) {
			t.Errorf("no script runs `%s`", path)
		}
		if !strings.Contains(manual, "`"+path) {
			t.Errorf("docs/cli.md does not mention `%s`", path)
		}
	})
}

func TestEveryExampleIsValidUsage(t *testing.T) {
	eachCommand(newApp().Root, func(shown *cobra.Command) {
		for _, example := range regexp.MustCompile(`\bberth ([^|>\n#]+)`).FindAllStringSubmatch(shown.Example, -1) {
			words := regexp.MustCompile(`'[^']*'|\S+`).FindAllString(example[1], -1)
			command, args, err := newApp().Root.Find(newApp().ShieldNegative(words))
			if err == nil {
				command.InitDefaultHelpFlag()
				err = errors.Join(command.ParseFlags(args), command.ValidateArgs(command.Flags().Args()), command.ValidateFlagGroups())
			}
			if err != nil || !command.Runnable() {
				t.Errorf("`%s` does not parse: %v", example[0], err)
			}
		}
	})
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
