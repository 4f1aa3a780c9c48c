package shell

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// The reader of a pipeline usually dies of SIGTERM at once, and a writer that is still stopping would then die of
// SIGPIPE. So each reader runs under a shell that has the pipe open too. Without a SIGTERM that shell ends with the
// reader. After one it takes the reader's place, and discards the rest: the next stage and the task's log were never
// meant to see it unfiltered.
//
// The script around the command cannot do this. Mesos's command executor signals every process at once, so by the time
// the script could open the pipe, the writer may have found it closed.
const (
	drain = `trap : TERM; exec >/dev/null 2>&1; command -p cat || while read -r _; do :; done; exit 143`
	// berth_guard leaves $? as it was, and "&& :" keeps set -e from acting on that.
	defineGuard = `berth_guard() { set -- $?; trap "` + drain + `" TERM; return $1; }; `
	beginGuard  = " (berth_guard && :; ( "
	endGuard    = " ); exit)"

	// maxGuards keeps the script within the room that a launch leaves for it.
	maxGuards = 100
	// maxParsed bounds how deeply the parser recurses.
	maxParsed = 16 << 10
)

// disturbed matches what a guard would undo: a SIGTERM that the command's programs are to ignore, and bash's option that
// lets a reader set the command's own variables.
var disturbed = regexp.MustCompile(`trap\s+(--\s+)?(''|"")[^;&|\n]*((?i)TERM|15)|lastpipe`)

var killWord = regexp.MustCompile(`(^|[^\w-])kill\b`)

// guardPipelines returns a command whose pipes stay open after a SIGTERM. What it cannot parse, it leaves to the shell.
func guardPipelines(command string) string {
	if !strings.Contains(command, "|") || len(command) > maxParsed || disturbed.MatchString(command) {
		return command
	}
	file, ok := parse(command)
	if !ok {
		return command
	}
	readers := pipeReaders(file, killWord.MatchString(command))
	if len(readers) == 0 {
		return command
	}
	insertions := map[uint]string{}
	for _, reader := range readers[:min(len(readers), maxGuards)] {
		insertions[reader.Pos().Offset()] += beginGuard
		insertions[reader.End().Offset()] += endGuard
	}
	guarded := []byte(defineGuard)
	for i := range len(command) {
		guarded = append(append(guarded, command[i]), insertions[uint(i+1)]...)
	}
	if _, ok := parse(string(guarded)); !ok {
		return command
	}
	return string(guarded)
}

// parse takes bash's syntax, since that is some agents' sh and holds the others'.
func parse(command string) (*syntax.File, bool) {
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(command), "")
	return file, err == nil
}

// pipeReaders lists the stages that read from a pipe, and that a guard would not disturb. A command that kills may
// aim at $!, which for a pipeline in the background has to stay its last stage.
func pipeReaders(file *syntax.File, kills bool) (readers []*syntax.Stmt) {
	var spared *syntax.BinaryCmd
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			if node.Background && kills {
				spared, _ = node.Cmd.(*syntax.BinaryCmd)
			}
		case *syntax.BinaryCmd:
			piped := node.Op == syntax.Pipe || node.Op == syntax.PipeAll
			if piped && node != spared && !slices.ContainsFunc(node.Y.Redirs, isHereDocument) {
				readers = append(readers, node.Y)
			}
		case *syntax.CmdSubst:
			return !node.Backquotes // the shell reads their text twice
		case *syntax.Redirect:
			return !isHereDocument(node)
		}
		return true
	})
	return readers
}

func isHereDocument(r *syntax.Redirect) bool { return r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc }
