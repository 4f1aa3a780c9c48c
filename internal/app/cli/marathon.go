package cli

import (
	"bytes"

	"github.com/spf13/cobra"

	"github.com/berth-scheduler/berth/pkg/marathon"
)

func (a *App) importCommand() *cobra.Command {
	var options marathon.Options
	command := &cobra.Command{
		Use:   "marathon FILE...",
		Short: "Turn Marathon's app and group files into a job file",
		Long: "Turn Marathon's app and group files into one job file, on standard output. It needs no cluster.\n" +
			"A field that cannot be carried over fails the import by name.",
		Example: "berth import marathon app.json > app.yaml\nberth import marathon --allow-lossy groups/*.json | berth run - --dry-run",
		Args:    Operands,
		RunE:    func(_ *cobra.Command, paths []string) error { return a.importMarathon(paths, options) },
	}
	command.Flags().BoolVar(&options.AllowLossy, "allow-lossy", false, "leave out what cannot be carried over, and list it")
	command.Flags().StringVar(&options.RackAttribute, "rack-attribute", "", "the `NAME` of the attribute that gives racks in constraints (default: rack or rack_id)")
	return group("import", "Turn another scheduler's files into job files", "berth import marathon app.json", command)
}

func (a *App) importMarathon(paths []string, options marathon.Options) (err error) {
	files := make([]marathon.File, len(paths))
	for i, path := range paths {
		files[i].Name = path
		if files[i].Data, err = readFile(path); err != nil {
			return err
		}
	}
	result, err := marathon.Import(files, options)
	if err != nil {
		return err
	}
	for _, lost := range result.Lost {
		a.Err.Linef("left out: %s", lost)
	}
	for _, note := range result.Notes {
		a.Err.Linef("note: %s", note)
	}
	render := result.YAML
	if a.JSON {
		render = result.JSON
	}
	text, err := render()
	if err != nil {
		return err
	}
	return a.Out.Copy(bytes.NewReader(text))
}
