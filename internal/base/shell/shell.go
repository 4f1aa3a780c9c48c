// Package shell writes the POSIX shell text that Berth has agents run.
package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Quote returns text as one word that a shell reads back unchanged.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Delivery says which processes of a task get the SIGTERM that begins its kill.
type Delivery int

const (
	// EveryProcess is what Mesos's command executor does.
	EveryProcess Delivery = iota
	// FirstProcess is what Docker and Mesos's default executor do.
	FirstProcess
	// toProgram is FirstProcess for a command that ends as one program, started by exec. Such a program may stop its
	// children in an order of its own, so they get the signal only if they outlast it.
	toProgram
	// underWaitingShell is EveryProcess with a shell that outlives its child. Mesos stops every process while it signals them, and
	// if the shell died before a child with its own process group was continued, the kernel would send that group SIGHUP.
	// A command that kills goes without: a child that has just been forked would inherit the trap, and miss the signal.
	underWaitingShell
)

// endsInExec reports whether a command's shell becomes one program, and leaves nothing else running beside it.
func endsInExec(command string) bool {
	if !strings.Contains(command, "exec") || len(command) > maxParsed {
		return false
	}
	file, ok := parse(command)
	if !ok || len(file.Stmts) == 0 {
		return false
	}
	alone := true
	syntax.Walk(file, func(node syntax.Node) bool {
		stmt, isStmt := node.(*syntax.Stmt)
		_, substitutes := node.(*syntax.ProcSubst)
		alone = alone && !substitutes && (!isStmt || !stmt.Background)
		return alone
	})
	last := file.Stmts[len(file.Stmts)-1].Cmd
	if list, isList := last.(*syntax.BinaryCmd); isList && list.Op == syntax.AndStmt {
		last = list.Y.Cmd
	}
	call, isCall := last.(*syntax.CallExpr)
	return alone && isCall && len(call.Args) > 1 && call.Args[0].Lit() == "exec"
}

// The parts of a script. Every task carries one, so it is short, and it needs no program but sh and sleep.
//
// A task's processes are the script's children and those of its session, apart from the script's own and its parent, which may be a helper of
// Mesos. live narrows the /proc directories that it is given to those, and sends $sig to any outside the script's
// process group. Reading all of /proc is slow, so that is done again only when the processes found so far have ended.
//
// A shell runs no trap while a command is in the foreground, so one that has to pass the signal on runs it in the
// background. There it starts with SIGINT and SIGQUIT ignored, which only some shells let the subshell undo. No
// variable is set before the command starts, so the job's own are not disturbed.
//
// Until that subshell has started its program it may still have the script's handler, which would swallow the signal.
// settle waits for that: the kernel's flag 64 marks a process that has been forked and has not called exec.
const (
	opening = "set -- "
	begin   = `
live() { left=; for p; do read -r s <$p/stat && set -- ${s##*) } && [ "$4" = "$sid" -o "$2" = $$ ] && [ "$1" != Z -a $p != /proc/$$ -a $p != /proc/$PPID ] || continue
left="$left $p"; [ "$sig" -a "$3" != "$pgid" ] && kill -$sig ${p##*/}; done; [ "$left" ]; }
stop() { code=$?; trap '' TERM; exec 2>/dev/null; read -r s </proc/$$/stat; set -- ${s##*) }; pgid=$3 sid=$4
`
	settle      = `while [ "$!" ] && read -r s </proc/$!/stat && set -- ${s##*) } && [ $1 != Z -a $(($7&64)) != 0 ]; do :; done; `
	signalAll   = "kill -TERM 0; sig=TERM; live /proc/[0-9]*; "
	signalFirst = "kill -TERM $!; "
	reap        = "wait $!; code=$?; "
	await       = `sig=; while live /proc/[0-9]*; do while live $left; do command -p sleep 0.1 || sleep 1; done; done; exit $code; }
trap stop TERM; `
	foreground = `/bin/sh -c "$1" sh; exit`
	waiting    = `/bin/sh -c "trap 'exit 143' TERM; $1" sh; exit`
	background = `(trap - INT QUIT; exec /bin/sh -c "$1" sh) & wait $!`
)

var endings = [...]string{
	EveryProcess:      begin + await + foreground,
	underWaitingShell: begin + await + waiting,
	FirstProcess:      begin + settle + signalAll + reap + await + background,
	toProgram:         begin + settle + signalFirst + reap + signalAll + await + background,
}

// Supervise returns a script that runs a command, and exits as it does. After a SIGTERM, each process of the command
// has had that signal once, and the script lasts until they have all ended.
//
// Mesos and Docker kill what is left of a task when its first process ends. Left to itself that is a shell, which
// dies of SIGTERM at once or, as process 1 of a container, ignores it, and in neither case passes it on.
func Supervise(command string, delivery Delivery) string {
	if delivery == FirstProcess && endsInExec(command) {
		delivery = toProgram
	} else if delivery == EveryProcess && !killWord.MatchString(command) {
		delivery = underWaitingShell
	}
	return opening + Quote(guardPipelines(command)) + endings[delivery]
}

// Supervised returns the command inside a script of Supervise, with the guards of its pipelines.
// It returns any other text as it is.
func Supervised(script string) string {
	for _, ending := range endings {
		quoted, ends := strings.CutSuffix(script, ending)
		if quoted, opens := strings.CutPrefix(quoted, opening); opens && ends && len(quoted) >= 2 {
			return strings.ReplaceAll(quoted[1:len(quoted)-1], `'\''`, "'")
		}
	}
	return script
}
