package redact

import "strings"

// IsStock reports whether a message is one of those that Mesos sends for nearly every task, in which at most an exit
// status varies. Such a message repeats no value, whatever it shares with one.
func IsStock(message string) bool {
	switch words := strings.TrimRight(message, "0123456789"); words {
	case "Command exited with status ", "Container exited with status ":
		return len(message)-len(words) <= 3
	case "", "Command terminated with signal Killed", "Command terminated with signal Terminated", "Executor terminated":
		return words == message
	}
	return false
}
