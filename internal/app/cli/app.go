// Package cli is Berth's command line: what all commands share, and those that are clients of the API.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/internal/app/cli/screen"
)

// The groups of commands in the help.
const (
	WorkGroup    = "work"
	MachineGroup = "machines"
	ClusterGroup = "cluster"
	RunGroup     = "run"
)

// The exit statuses.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// App is one run of the command line. Commands that are not clients are added to Root.
type App struct {
	Root *cobra.Command
	// Out takes results, and Err takes errors and remarks.
	Out, Err *screen.Screen
	// JSON is set by --json.
	JSON bool

	addr, caFile string
}

// New returns the command line with its client commands.
func New() *App {
	cobra.EnableCommandSorting = false
	a := &App{Out: screen.New(os.Stdout), Err: screen.New(os.Stderr)}
	a.Root = &cobra.Command{
		Use:           "berth",
		Short:         "Berth is a highly available scheduler for Apache Mesos",
		Example:       "berth dev examples/web.yaml\nberth status",
		SilenceErrors: true, SilenceUsage: true,
	}
	a.Root.PersistentFlags().BoolVar(&a.JSON, "json", false, "print JSON, as the API gives it")
	// Flags' descriptions wrap at the terminal's width. Elsewhere that is 0, which wraps nothing.
	a.Root.SetUsageTemplate(strings.ReplaceAll(a.Root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", a.Out.Width)))
	a.Root.SetHelpFunc(func(command *cobra.Command, _ []string) {
		a.Out.Lines(cmp.Or(command.Long, command.Short))
		fmt.Fprint(a.Out.Out, "\n", command.UsageString())
	})
	a.Root.AddGroup(
		&cobra.Group{ID: RunGroup, Title: "Running Berth:"}, &cobra.Group{ID: WorkGroup, Title: "Jobs and tasks:"},
		&cobra.Group{ID: MachineGroup, Title: "Machines:"}, &cobra.Group{ID: ClusterGroup, Title: "The cluster:"},
	)
	a.Add(WorkGroup, a.runCommand(), a.validateCommand(), a.jobCommand(), a.taskCommand(), a.volumeCommand(), a.logsCommand(), a.endpointsCommand(), a.importCommand())
	a.Add(MachineGroup, a.agentCommand(), a.rackCommand())
	a.Add(ClusterGroup, a.statusCommand(), a.eventsCommand(), a.pauseCommand(), a.resumeCommand(), a.leaderCommand(), a.replicaCommand(), a.backupCommand())
	return a
}

// Add puts commands in one group of the help.
func (a *App) Add(group string, commands ...*cobra.Command) {
	for _, command := range commands {
		command.GroupID = group
	}
	a.Root.AddCommand(commands...)
}

// Run executes the arguments, and returns the exit status.
func (a *App) Run(ctx context.Context, args []string) int {
	a.Root.InitDefaultCompletionCmd()
	began := false
	prepare(a.Root, &began)
	a.Root.SetArgs(a.ShieldNegative(args))
	command, err := a.Root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		err = errors.New("interrupted; whatever the cluster has accepted goes on")
	}
	a.Err.Lines("berth: " + err.Error())
	if _, misused := errors.AsType[usageError](err); began && !misused {
		return exitFailed
	}
	if !command.HasSubCommands() {
		a.Err.Linef("Usage: %s", command.UseLine())
	}
	a.Err.Linef("See `%s` for examples.", Typed(strings.TrimPrefix(command.CommandPath()+" --help", "berth ")))
	return exitUsage
}

// takesNegatives annotates a command whose last operand may be a number such as -2.
const takesNegatives = "negatives"

var negativeNumber = regexp.MustCompile(`^-\d`)

// ShieldNegative moves an operand such as -2 behind "--", where it is not taken for a flag.
func (a *App) ShieldNegative(args []string) []string {
	command, _, _ := a.Root.Find(args)
	if _, takes := command.Annotations[takesNegatives]; !takes || slices.Contains(args, "--") {
		return args
	}
	for i := 1; i < len(args); i++ {
		flag := command.Flags().Lookup(strings.TrimPrefix(args[i-1], "--"))
		if isValue := flag != nil && flag.NoOptDefVal == "" && strings.HasPrefix(args[i-1], "--"); negativeNumber.MatchString(args[i]) && !isValue {
			return slices.Concat(args[:i], args[i+1:], []string{"--", args[i]})
		}
	}
	return args
}

// prepare has each command note that it began, since every error before that is one of usage.
func prepare(command *cobra.Command, began *bool) {
	if command.Example != "" {
		command.Example = "  " + strings.ReplaceAll(command.Example, "\n", "\n  ")
	}
	if command.HasSubCommands() && !command.Runnable() {
		command.Args, command.RunE = cobra.ArbitraryArgs, needSubcommand
	}
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*began = true
			return run(c, args)
		}
	}
	for _, child := range command.Commands() {
		prepare(child, began)
	}
}

func needSubcommand(command *cobra.Command, args []string) error {
	if len(args) == 0 && !command.HasParent() {
		return command.Help()
	} else if len(args) == 0 {
		return Usagef("one of these must follow: %s", strings.Join(pluck(command.Commands(), (*cobra.Command).Name), ", "))
	}
	if advice := otherWords[command.Name()][args[0]]; advice != "" {
		return Usagef("there is no command %q here; %s", args[0], advice)
	}
	command.SuggestionsMinimumDistance = 2
	if near := command.SuggestionsFor(args[0]); len(near) > 0 {
		return Usagef("there is no command %q; did you mean `%s %s`?", args[0], command.CommandPath(), near[0])
	}
	// Whoever has named one kind of subject is not sent to a command that changes another.
	if elsewhere := commandsNamed(command.Root(), args[0]); len(elsewhere) > 0 && (!command.HasParent() || slices.Contains(onlyLook, args[0])) {
		return Usagef("there is no command %q here; did you mean %s?", args[0], strings.Join(elsewhere, " or "))
	} else if command.HasParent() {
		return Usagef("there is no command %q here, only %s", args[0], strings.Join(pluck(command.Commands(), (*cobra.Command).Name), ", "))
	}
	return Usagef("there is no command %q", args[0])
}

var onlyLook = []string{"logs", "events", "endpoints", "status", "history", "runs"}

const (
	toHoldAJob    = "`berth job stop JOB` kills its tasks and holds its schedule, and `berth job start JOB` undoes that"
	toHoldAnAgent = "`berth agent freeze HOST` keeps new tasks off it, and `berth agent activate HOST` undoes that"
	toDestroy     = "`berth volume destroy VOLUME` deletes a volume's data for good"
	toHoldARack   = "`berth rack freeze RACK` keeps new tasks off it, and `berth rack activate RACK` undoes that"
)

// otherWords answers, by group, the words that people bring from other tools.
var otherWords = map[string]map[string]string{
	"job":    {"pause": toHoldAJob, "suspend": toHoldAJob, "resume": toHoldAJob, "kill": toHoldAJob, "run": "`berth run FILE` submits a job, and `berth job trigger JOB` starts a run"},
	"volume": {"delete": toDestroy, "rm": toDestroy, "create": "a job creates its own: give it `volumes: [{name: data, size: 10GiB}]`"},
	"agent":  {"pause": toHoldAnAgent, "cordon": toHoldAnAgent, "resume": toHoldAnAgent, "drain": "did you mean `berth agent decommission`?"},
	"rack":   {"pause": toHoldARack, "cordon": toHoldARack, "resume": toHoldARack, "drain": "did you mean `berth rack decommission`?"},
}

// commandsNamed finds a name at any depth, for those who type `berth stop` or `berth job logs`.
func commandsNamed(parent *cobra.Command, name string) (paths []string) {
	for _, child := range parent.Commands() {
		if child.Name() == name || child.HasAlias(name) {
			paths = append(paths, "`"+child.CommandPath()+"`")
		}
		paths = append(paths, commandsNamed(child, name)...)
	}
	return paths
}

type usageError struct{ error }

// Usagef returns an error that ends the program with exit status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Operands checks the arguments against the command's Use line, such as "scale JOB COUNT", "run FILE..." or "list [JOB]".
func Operands(command *cobra.Command, args []string) error {
	names := strings.Fields(command.Use)[1:]
	if len(args) < len(names) && !strings.HasPrefix(names[len(args)], "[") {
		return Usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
	}
	if len(args) > len(names) && !strings.Contains(command.Use, "...") {
		return Usagef("%q is one argument too many", args[len(names)])
	}
	return nil
}

// RefuseJSON is the PreRunE of a command that has no JSON to print.
func (a *App) RefuseJSON(command *cobra.Command, _ []string) error {
	if a.JSON {
		return Usagef("%s prints no JSON", command.CommandPath())
	}
	return nil
}
