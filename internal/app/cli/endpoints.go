package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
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
				s.Err.Linef("No endpoints: only a service's ready tasks have them.")
				return
			}
			table := s.Out.Table("JOB", "INSTANCE", "HOST", "RACK", "ADDRESS", "PORTS")
			for _, e := range endpoints.Items {
				table.Row(e.Job, e.Instance, e.Host, e.Rack, e.Address(), joinPorts(e.Ports))
			}
			table.Print()
		})
	})
}
