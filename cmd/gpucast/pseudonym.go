package main

import (
	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/plain"
	"gpucast/internal/redact"
)

func newPseudonym() *cobra.Command {
	var privacy redact.Flags
	command := &cobra.Command{
		Use:   "pseudonym USER...",
		Short: "Print the names under which users are published",
		Long:  "Print each user's pseudonym and name. A pseudonym cannot be turned back, so to find whose it is, list every user.",
		Example: `  gpucast pseudonym ann
  gpucast pseudonym $(sacctmgr -nP list users format=user) --config /etc/gpucast/gpucast.yaml`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = work(func(s *session.Session, names []string) error {
		if err := applySettings(command); err != nil {
			return err
		}
		key, err := privacy.Load(nil)
		if err != nil {
			return session.Usage(err)
		}
		for _, name := range names {
			if err := s.Print(plain.Text(key.User(name)+" "+name) + "\n"); err != nil {
				return err
			}
		}
		return nil
	})
	config.Register(command.Flags())
	privacy.Register(command.Flags())
	return command
}
