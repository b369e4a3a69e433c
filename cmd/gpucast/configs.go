package main

import (
	"encoding/json"

	"github.com/spf13/cobra"

	"gpucast/internal/app/advise"
	"gpucast/internal/app/session"
	"gpucast/sinks/web/client"
)

func newConfigs() *cobra.Command {
	return &cobra.Command{
		Use:   "configs SCRIPT",
		Short: "Show what is read of the config files that a script names",
		Long: `Print the settings that 'advise' and the filter at sbatch send with a script, as one line of JSON: those of its YAML, JSON and
TOML files and of its model's config.json, less their secrets. Nothing is printed if there are none.`,
		Example: "  gpucast configs train.sbatch",
		Args:    someFiles("SCRIPT", false),
		RunE: work(func(s *session.Session, args []string) error {
			script := &advise.Script{Path: args[0]}
			config, err := script.Config()
			s.Note(script.Notes...)
			if err != nil || config == nil {
				return err
			}
			line, err := json.Marshal(client.ConfigOf(config))
			if err != nil {
				return err
			}
			return s.Print(string(line) + "\n")
		}),
	}
}
