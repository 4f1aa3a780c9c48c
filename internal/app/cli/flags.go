package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/internal/base/spelling"
	"github.com/berth-scheduler/berth/pkg/job"
)

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return "WORD" }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.allowed, text) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = T(text)
	return nil
}

func choiceFlag[T ~string](command *cobra.Command, value *T, name, usage, words string) {
	allowed := strings.Fields(words)
	command.Flags().Var(choice[T]{value, allowed}, name, usage+": "+strings.Join(allowed, ", "))
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
}

// bounded is a flag that takes a whole number within limits.
type bounded struct {
	value       *int
	least, most int
}

func (b bounded) String() string { return strconv.Itoa(*b.value) }
func (b bounded) Type() string   { return "N" }

func (b bounded) Set(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < b.least || n > b.most {
		return fmt.Errorf("it must be a whole number from %d to %d", b.least, b.most)
	}
	*b.value = n
	return nil
}

// NumberFlag defines a flag that takes a number from least to most. Its default is what value holds.
func NumberFlag(command *cobra.Command, value *int, name string, least, most int, usage string) {
	command.Flags().Var(bounded{value, least, most}, name, usage)
}

// duration is a flag that takes a length of time, as job files write it.
type duration time.Duration

func (d *duration) Type() string { return "DURATION" }

func (d *duration) String() string {
	if *d == 0 {
		return "" // so that the help shows no default
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	var parsed job.Duration
	if err := spelling.CheckMonths(text); err != nil {
		return err
	}
	if parsed.UnmarshalText([]byte(text)) != nil || parsed == 0 || parsed == job.Forever {
		return errors.New("it must be a length of time above zero, such as 30s, 5m, 2h or 7d")
	}
	*d = duration(parsed)
	return nil
}

func searchFlag(command *cobra.Command, words *string) {
	command.Flags().StringVar(words, "search", "", "only names that hold each of these `WORDS`, in any case")
}

func reasonFlag(command *cobra.Command, note *v1.Note) {
	command.Flags().StringVar(&note.Reason, "reason", "", "keep this `TEXT` in the event log")
}
