package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/api/wording"
)

func (a *App) endpointsCommand() *cobra.Command {
	return a.client(&cobra.Command{
		Use:     "endpoints [JOB]",
		Short:   "List the addresses at which services take requests",
		Example: "berth endpoints web",
	}, func(ctx context.Context, s *session, args []string) error {
		endpoints, err := s.api.Endpoints(ctx, cmp.Or(args...))
		if err != nil {
			return err
		}
		return s.Emit(endpoints, func() {
			if len(endpoints.Items) == 0 {
				s.Err.Linef("No endpoints: only the ready tasks of services and system jobs have them.")
				return
			}
			table := s.Out.Table("JOB", "INSTANCE", "HOST", "RACK", "ADDRESS", "PORTS", "VERSION")
			for _, e := range endpoints.Items {
				table.Row(e.Job, e.Instance, e.Host, e.Rack, e.Address(), joinPorts(e.Ports), wording.TaskVersion(e.Version))
			}
			table.Print()
		})
	})
}
