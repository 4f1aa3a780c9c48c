package cli

import (
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/berth-scheduler/berth/api/v1"
	"github.com/berth-scheduler/berth/api/wording"
	"github.com/berth-scheduler/berth/pkg/client"
)

// paging is the part of a list that a command shows.
type paging struct {
	v1.Page
	all bool
}

func (p *paging) addFlags(command *cobra.Command) {
	p.Limit = v1.DefaultLimit
	NumberFlag(command, &p.Limit, "limit", 1, v1.MaxLimit, "show at most so many")
	command.Flags().StringVar(&p.After, "after", "", "continue from this `CURSOR`")
	command.Flags().BoolVar(&p.all, "all", false, "show all, however many")
	command.MarkFlagsMutuallyExclusive("limit", "all")
}

// listing is one kind of list.
type listing[T any] struct {
	fetch    func(context.Context, v1.Page) (v1.List[T], error)
	headings []string
	row      func(T) []any
	none     string // what is said in place of an empty table
}

func (l listing[T]) show(ctx context.Context, s *session, p paging) (err error) {
	var list v1.List[T]
	if p.all {
		list.Items, err = client.All(ctx, l.fetch, v1.Page{Limit: v1.MaxLimit, After: p.After})
	} else {
		list, err = l.fetch(ctx, p.Page)
	}
	if err != nil {
		return err
	}
	return s.Emit(list, func() {
		if len(list.Items) == 0 && list.Next == "" {
			s.Err.Linef("%s", l.none)
			return
		}
		table := s.Out.Table(l.headings...)
		for _, item := range list.Items {
			table.Row(l.row(item)...)
		}
		table.Print()
		if list.Next != "" {
			s.Err.Linef("There are more: add --all, or --after %s for the next page.", wording.ShellWord(list.Next))
		}
	})
}

// takeJob lets a list's JOB operand stand for its --job.
func takeJob(filter *string, args []string) error {
	if len(args) == 0 {
		return nil
	} else if *filter != "" {
		return Usagef("name the job once, as JOB or with --job")
	}
	*filter = args[0]
	return nil
}
