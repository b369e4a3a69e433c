package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/internal/pipeline"
	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/schemas"
)

func newAdvise() *cobra.Command {
	var input inputFlags
	var history []string
	var owner string
	var asJSON bool
	command := &cobra.Command{
		Use:   "advise SCRIPT --history FILE",
		Short: "Predict one script's peak RAM and VRAM",
		Long: `Predict a batch script's peak RAM per node and VRAM per GPU from job history, with a bound that
should hold for 95% of jobs, and the reasons. The script is read, never run.`,
		Example: `  gpucast advise train.sbatch --history jobs.jsonl
  gpucast advise train.sbatch --history sacct.txt --history scripts.txt --user u07 --json`,
		Args: someFiles("SCRIPT", false),
		RunE: work(func(s *session, args []string) error {
			options, err := input.options()
			if err != nil {
				return err
			}
			if args[0] == "-" && slices.Contains(history, "-") {
				return usagef("standard input can be read only once")
			}
			job, err := files.ReadScript(args[0], options)
			if err != nil {
				return err
			}
			if job.User = owner; owner == "" {
				if current, err := user.Current(); err == nil {
					job.User = current.Username
				}
			}
			in, err := s.read(history, options)
			if err != nil {
				return err
			}
			sizing, err := s.ask(in, job)
			if err != nil {
				return err
			}
			if asJSON {
				return s.printJSON(adviceOf(job, sizing))
			}
			return s.print(adviceText(job, sizing))
		}),
	}
	input.register(command)
	flags := command.Flags()
	flags.StringArrayVar(&history, "history", nil, "`FILE` of past jobs, of any kind that 'run' reads; may be repeated")
	flags.StringVar(&owner, "user", "", "`USER` who would submit it (default: you)")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	cobra.CheckErr(command.MarkFlagRequired("history"))
	complete(command, "user")
	return command
}

// ask replays the history, then asks for the job's sizing as if it were submitted after all of it.
func (s *session) ask(in *files.Input, job *schemas.Job) (*schemas.Sizing, error) {
	if len(in.Jobs) == 0 {
		return nil, errors.New("the history has no jobs")
	}
	// The user's latest job says which cluster is meant.
	cluster, known, named := in.Jobs[len(in.Jobs)-1].Cluster, false, false
	for _, past := range in.Jobs {
		if named = named || past.User != ""; past.User == job.User {
			cluster, known = past.Cluster, true
		}
	}
	if !named {
		job.User = ""
	} else if !known {
		s.warn("note: the history has no job of user %q; --user names another", job.User)
	}
	job.JobId, job.SubmitMs = "advice", new(in.LastMs()+1)
	if err := job.Validate(); err != nil {
		return nil, fmt.Errorf("the script's request: %w", err)
	}
	query := &schemas.Record{
		Cluster: cmp.Or(cluster, schemas.DefaultName), TimeMs: *job.SubmitMs,
		Body: &schemas.Record_Query{Query: &schemas.Query{Id: job.JobId, Job: job}},
	}
	var sizing *schemas.Sizing
	err := s.replayThen(pipeline.Config{}, in.Replay(0), query, func(r *schemas.Record) error {
		sizing = cmp.Or(r.GetReply().GetSizing(), sizing)
		return nil
	})
	if err == nil && sizing == nil {
		err = errors.New("the question was rejected")
	}
	return sizing, err
}

// advice is the output of --json. A resource of which nothing is known is null.
type advice struct {
	User string          `json:"user,omitempty"`
	Name string          `json:"name"`
	Mem  *resourceAdvice `json:"mem"`
	VRAM *resourceAdvice `json:"vram"`
}

type resourceAdvice struct {
	EstimateBytes int64    `json:"estimate_bytes"`
	BoundBytes    int64    `json:"bound_bytes"`
	RequestBytes  *int64   `json:"request_bytes,omitempty"`
	Route         string   `json:"route"`
	Reasons       []string `json:"reasons"`
}

func adviceOf(job *schemas.Job, sizing *schemas.Sizing) advice {
	of := func(e *schemas.Estimate) *resourceAdvice {
		if e == nil {
			return nil
		}
		return &resourceAdvice{e.EstimateBytes, e.BoundBytes, e.LimitBytes, e.Route, e.Reasons}
	}
	return advice{job.User, job.Name, of(sizing.Mem), of(sizing.Vram)}
}

func (s *session) printJSON(value any) error {
	encoder := json.NewEncoder(s.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func adviceText(job *schemas.Job, sizing *schemas.Sizing) string {
	var b strings.Builder
	b.WriteString(plain.Text(job.Name))
	if job.User != "" {
		b.WriteString(", for " + plain.Text(job.User))
	}
	describe := func(title string, e *schemas.Estimate) {
		if e == nil {
			fmt.Fprintf(&b, "\n%s: unknown\n  no earlier run like this one has a measured peak\n", title)
			return
		}
		fmt.Fprintf(&b, "\n%s: about %s, bound %s", title, units.Bytes(e.EstimateBytes), units.Bytes(e.BoundBytes))
		if e.LimitBytes != nil {
			fmt.Fprintf(&b, " (the script asks for %s)", units.Bytes(*e.LimitBytes))
		}
		b.WriteString("\n  " + strings.Join(e.Reasons, "\n  ") + "\n")
	}
	b.WriteString("\n")
	describe("RAM per node", sizing.Mem)
	if job.GetGpus() > 0 || sizing.Vram != nil {
		describe("VRAM per GPU", sizing.Vram)
	}
	return b.String()
}
