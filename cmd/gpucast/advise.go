package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os/user"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/agents/kube"
	"gpucast/internal/advice"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

// evidenceFlags say where past jobs are to be had: in files, or from a server.
type evidenceFlags struct {
	input    inputFlags
	history  []string
	settings sizingFlags
	server   client.Flags
	cluster  string
	asJSON   bool
}

func (f *evidenceFlags) register(command *cobra.Command) {
	f.input.register(command)
	f.settings.register(command)
	flags := command.Flags()
	f.server.Register(flags)
	flags.StringArrayVar(&f.history, "history", nil, "`FILE` of past jobs, of any kind that 'run' reads; may be repeated")
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the cluster, where there are several")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	command.MarkFlagsOneRequired("history", "server")
	// A server has settings of its own.
	for _, local := range []string{"history", "coverage", "headroom", "recommend-time", "encoding"} {
		command.MarkFlagsMutuallyExclusive("server", local)
	}
	complete(command, "cluster")
}

// evidence is the flags, checked. It has a server, or else the settings for a replay.
type evidence struct {
	server  *client.Client
	options files.Options
	config  pipeline.Config
}

func (f *evidenceFlags) load() (e evidence, err error) {
	e.server, err = f.server.Load()
	if err != nil {
		return e, session.Usage(err)
	}
	if e.server == nil && len(f.history) == 0 {
		return e, session.Usagef("give --history or --server")
	}
	e.options, err = f.input.options()
	if err != nil {
		return e, err
	}
	e.config.Sizing, err = f.settings.load()
	return e, err
}

func newAdvise() *cobra.Command {
	var f evidenceFlags
	var owner string
	command := &cobra.Command{
		Use:   "advise SCRIPT (--history FILE | --server URL)",
		Short: "Say what a script or a pod should ask for",
		Long: `Predict the peak RAM per node, the VRAM per GPU and the run time of a batch script or a pod manifest.
Print the lines to use, the smallest GPU that fits, and the reasons. The script is read, never run.`,
		Example: `  gpucast advise train.sbatch --history jobs.jsonl
  gpucast advise train.sbatch --history sacct.txt --history scripts.txt --user u07 --json
  gpucast advise pod.yaml --server http://127.0.0.1:8080`,
		Args: someFiles("SCRIPT", false),
		RunE: work(func(s *session.Session, args []string) error { return runAdvise(s, &f, args[0], owner) }),
	}
	f.register(command)
	command.Flags().StringVar(&owner, "user", "", "`USER` who would submit it (default: you, or a manifest's namespace)")
	complete(command, "user")
	return command
}

func runAdvise(s *session.Session, f *evidenceFlags, path, owner string) error {
	e, err := f.load()
	if err != nil {
		return err
	}
	if path == "-" && slices.Contains(f.history, "-") {
		return session.Usagef("standard input can be read only once")
	}
	job, syntax, err := readRequest(path, e.options)
	if err != nil {
		return err
	}
	job.User, job.Cluster = cmp.Or(owner, job.User), f.cluster
	if job.User == "" {
		if current, err := user.Current(); err == nil {
			job.User = current.Username
		}
	}
	var sizing *schemas.Sizing
	if e.server != nil {
		sizing, err = e.server.Advise(s.Context, job)
	} else {
		sizing, err = ask(s, f.history, e, job)
	}
	if err != nil {
		return err
	}
	answer := advice.For(job, sizing, syntax)
	if f.asJSON {
		return s.PrintJSON(answer)
	}
	return s.Print(answer.Text(job))
}

// maxRequestBytes is far more than any scheduler takes.
const maxRequestBytes = 16 << 20

var manifestStart = regexp.MustCompile(`\A(\x{FEFF})?(\s*(#.*|---.*)\n)*\s*(\{\s*")?(apiVersion|kind|metadata|spec)"?\s*:`)

// readRequest reads a batch script or a pod manifest. A script may hold a manifest, so the first line that is no comment decides.
func readRequest(path string, options files.Options) (*schemas.Job, advice.Syntax, error) {
	var data []byte
	source, err := files.Open(path)
	if err == nil {
		defer source.Close() //nolint:errcheck // It was only read.
		data, err = io.ReadAll(io.LimitReader(source, maxRequestBytes+1))
		if len(data) > maxRequestBytes {
			err = errors.New("it is too long for a script or a manifest")
		}
	}
	if err == nil {
		if job, err := readManifest(data); err != nil {
			return nil, 0, fmt.Errorf("%s: %w", path, err)
		} else if job != nil {
			return job, advice.Pod, nil
		}
	}
	options.Open = func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), err }
	job, err := files.ReadScript(path, options)
	return job, advice.Sbatch, err
}

// readManifest returns no job for a text that is not a manifest.
func readManifest(data []byte) (*schemas.Job, error) {
	// PowerShell saves kubectl's output as UTF-16.
	data = []byte(plain.Decode(string(data)))
	if !manifestStart.Match(data) {
		return nil, nil
	}
	job, err := kube.JobOfManifest(data)
	if err != nil {
		return nil, err
	}
	script.Attach(job, job.Script)
	return job, nil
}

// ask replays the history, then asks for the job's sizing as if it were submitted after all of it.
func ask(s *session.Session, history []string, e evidence, job *schemas.Job) (*schemas.Sizing, error) {
	in, err := s.Read(history, e.options)
	if err != nil {
		return nil, err
	}
	// The user's latest job says which cluster is meant.
	cluster := ""
	known := false
	named := false
	for _, past := range in.Jobs {
		at := cmp.Or(past.Cluster, schemas.DefaultName)
		if job.Cluster != "" && job.Cluster != at {
			continue
		}
		named = named || past.User != ""
		if past.User == job.User || !known {
			cluster, known = at, past.User == job.User
		}
	}
	switch {
	case cluster == "" && job.Cluster != "":
		return nil, fmt.Errorf("the history has no jobs of cluster %q", job.Cluster)
	case cluster == "":
		return nil, errors.New("the history has no jobs")
	case !named:
		job.User = ""
	case !known:
		s.Warn("note: the history has no job of user %q; --user names another", job.User)
	}
	job.JobId, job.SubmitMs = "advice", new(in.LastMs()+1)
	if err := job.Validate(); err != nil {
		return nil, fmt.Errorf("the script's request: %w", err)
	}
	query := &schemas.Record{Cluster: cluster, TimeMs: *job.SubmitMs, Body: &schemas.Record_Query{Query: &schemas.Query{Id: job.JobId, Job: job}}}
	var sizing *schemas.Sizing
	e.config.SizingOnly = true
	err = s.ReplayThen(e.config, in.Replay(0), query, func(r *schemas.Record) error {
		sizing = cmp.Or(r.GetReply().GetSizing(), sizing)
		return nil
	})
	if err == nil && sizing == nil {
		err = errors.New("the question was rejected")
	}
	return sizing, err
}
