package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/slurmcli"
	"gpucast/internal/units"
	"gpucast/sinks/adapt"
	slurmsink "gpucast/sinks/slurm"
)

func newAuditCommand(name, short string, body func(*session.Session, *adapt.Audit) error) *cobra.Command {
	var path string
	command := &cobra.Command{
		Use: name, Short: short, Example: "  gpucast adapt " + name + " --audit-file /var/lib/gpucast/audit.jsonl",
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
	}
	command.RunE = work(func(s *session.Session, _ []string) error {
		if err := applySettings(command); err != nil {
			return err
		}
		if path == "" {
			return session.Usagef("give the adapter's --audit-file")
		}
		audit, err := adapt.OpenAudit(path, false)
		if err != nil {
			return fmt.Errorf("--audit-file: %w", err)
		}
		return errors.Join(body(s, audit), audit.Close())
	})
	config.Register(command.Flags())
	registerAudit(command, &path)
	return command
}

func undo(s *session.Session, audit *adapt.Audit) error {
	if err := audit.Write(adapt.Entry{Action: adapt.Stopped, Reason: "undo"}); err != nil {
		return err
	}
	text, onSlurm := "Advice is no longer applied; 'gpucast adapt resume' starts it again.\n", false
	for _, e := range audit.Open() {
		// A Slurm job's key has its submit time after a slash.
		if e.Action != adapt.DryRun && strings.Contains(e.Key, "/") {
			onSlurm = true
		} else if e.Action == adapt.Applied {
			text += fmt.Sprintf("Pod %q in %q has %d MiB in place of %d. A pod cannot be changed: make it again.\n", e.Job, e.Account, e.ToMiB, e.FromMiB)
		}
	}
	if !onSlurm {
		return s.Print(text)
	}
	restored, err := slurmsink.Undo(s.Context, slurmcli.Run, ownLogin(), audit)
	return errors.Join(err, s.Print(text+fmt.Sprintf("Gave %s its own request back. Jobs that have started keep what they have.\n", units.Count(restored, "pending job"))))
}
