package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpucast/internal/advice"
	"gpucast/internal/app/advise"
	"gpucast/internal/app/session"
	"gpucast/internal/units"
	"gpucast/sinks/web"
	"gpucast/sinks/web/client"
)

// evidenceFlags say where past jobs are to be had: in files, or from a server.
type evidenceFlags struct {
	input           inputFlags
	history         []string
	settings        sizingFlags
	server          client.Flags
	cluster         string
	asJSON, noCache bool
	flags           *pflag.FlagSet
}

func (f *evidenceFlags) register(command *cobra.Command) {
	f.input.register(command)
	f.settings.register(command)
	flags := command.Flags()
	f.server.Register(flags)
	flags.StringArrayVar(&f.history, "history", nil, "`FILE` of past jobs, of any kind that 'run' reads; may be repeated")
	flags.StringVar(&f.cluster, "cluster", "", "`NAME` of the cluster, where there are several")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	flags.BoolVar(&f.noCache, "no-cache", false, "neither use nor keep what was learned from --history, which is otherwise kept in your cache folder")
	f.flags = flags
	command.MarkFlagsMutuallyExclusive("history", "server")
	complete(command, "cluster")
}

func (f *evidenceFlags) load(s *session.Session) (advise.Evidence, error) {
	server, err := f.server.Load()
	if err != nil {
		return nil, session.Usage(err)
	}
	history := &advise.History{Session: s, Paths: f.history, Reuse: f.reuse()}
	history.Options, err = f.input.options()
	if err != nil {
		return nil, err
	}
	history.Config.Sizing, err = f.settings.load()
	switch {
	case err != nil:
		return nil, err
	case server != nil:
		return advise.Server{Context: s.Context, Client: server, Choices: f.choices()}, nil
	}
	return history, nil
}

// questionFlags change what is asked or how it is told, and not what is learned.
var questionFlags = []string{"user", "cluster", "json", "diff", "write"}

// reuse returns nil with --no-cache.
func (f *evidenceFlags) reuse() *advise.Reuse {
	if f.noCache {
		return nil
	}
	reuse := &advise.Reuse{}
	f.flags.Visit(func(flag *pflag.Flag) {
		if !slices.Contains(questionFlags, flag.Name) {
			reuse.Settings = append(reuse.Settings, flag.Name+"="+flag.Value.String())
		}
	})
	if f.settings.shapes != "" {
		reuse.Paths = append(reuse.Paths, f.settings.shapes)
	}
	return reuse
}

// choices returns the settings that were given. For the others, a server's own hold.
func (f *evidenceFlags) choices() (c client.Choices) {
	if f.settings.given("coverage") {
		c.Coverage = &f.settings.coverage
	}
	if f.settings.given("headroom") {
		c.Headroom = &f.settings.headroom
	}
	if f.settings.given("recommend-time") {
		c.RecommendTime = &f.settings.recommendTime
	}
	return c
}

// adviseFlags are the flags of 'gpucast advise'.
type adviseFlags struct {
	evidenceFlags
	owner       string
	diff, write bool
}

func newAdvise() *cobra.Command {
	var f adviseFlags
	command := &cobra.Command{
		Use:   "advise [--history FILE | --server URL] (SCRIPT | -- COMMAND...)",
		Short: "Say what a script or a pod should ask for",
		Long: `Predict the peak RAM per node, the VRAM per GPU, the run time and the CPUs of a batch script or a Kubernetes manifest.
Print the lines to change, how far the evidence goes, and the reasons. The script and the configs that it names are read, never run.

With no history, a job that trains, runs or serves a transformer still gets its VRAM, from its model and its settings.

After --, give a command line as you would run it on a machine with no scheduler. The answer names the GPU that has room now.`,
		Example: `  gpucast advise train.sbatch
  gpucast advise train.sbatch --history jobs.jsonl
  gpucast advise train.sbatch --history sacct.txt --history scripts.txt --user u07 --json
  gpucast advise pod.yaml --server http://127.0.0.1:8080 --diff
  gpucast advise train.sbatch --server http://127.0.0.1:8080 --write
  gpucast advise -- python train.py --batch-size 128`,
	}
	command.Args = func(command *cobra.Command, args []string) error {
		if isCommandLine(command, args) {
			return nil
		}
		return someFiles("SCRIPT", false)(command, args)
	}
	command.RunE = work(func(s *session.Session, args []string) error {
		if isCommandLine(command, args) {
			return f.runOnCommand(s, args)
		}
		return f.run(s, args[0])
	})
	f.register(command)
	flags := command.Flags()
	flags.StringVar(&f.owner, "user", "", "`USER` who would submit it (default: you, or a manifest's namespace)")
	flags.BoolVar(&f.diff, "diff", false, "print the edits as a unified diff")
	flags.BoolVar(&f.write, "write", false, "make the edits in the file")
	command.MarkFlagsMutuallyExclusive("json", "diff", "write")
	complete(command, "user")
	return command
}

func (f *adviseFlags) run(s *session.Session, path string) error {
	evidence, err := f.load(s)
	switch {
	case err != nil:
		return err
	case path == "-" && slices.Contains(f.history, "-"):
		return session.Usagef("standard input can be read only once")
	case path == "-" && f.write:
		return session.Usagef("--write needs a file; --diff takes standard input")
	}
	options, err := f.input.options()
	if err != nil {
		return err
	}
	script := &advise.Script{Path: path, User: f.owner, Cluster: f.cluster, Encoding: options.Encoding}
	answer, err := script.Ask(evidence)
	s.Note(script.Notes...)
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return s.PrintJSON(answer)
	case f.diff:
		return printDiff(s, answer, path)
	case !f.write:
		return s.Print(answer.Text())
	}
	if err := script.Write(answer); err != nil {
		return err
	}
	if len(answer.Edits) > 0 {
		defer s.Warn("made %s in %s", units.Count(len(answer.Edits), "edit"), path)
	}
	return s.Print(answer.Text())
}

// isCommandLine reports whether the words are a command. One word after -- is still a script, whose name may start with a dash.
func isCommandLine(command *cobra.Command, args []string) bool {
	return command.ArgsLenAtDash() == 0 && len(args) > 1
}

func (f *adviseFlags) runOnCommand(s *session.Session, words []string) error {
	if f.diff || f.write {
		return session.Usagef("a command line has no request to edit, so --diff and --write are for a script")
	}
	// Only root can have put a server there, so the command line goes to nobody else.
	if _, err := os.Stat(web.DefaultSocket); err == nil && len(f.history) == 0 {
		f.server.Default("unix:" + web.DefaultSocket)
	}
	evidence, err := f.load(s)
	if err != nil {
		return err
	}
	line := &advise.Command{Words: words, User: f.owner, Cluster: f.cluster}
	answer, err := line.Ask(s.Context, evidence)
	s.Note(line.Notes...)
	switch {
	case err != nil:
		return err
	case f.asJSON:
		return s.PrintJSON(answer)
	}
	return s.Print(answer.Text())
}

// printDiff keeps standard output for patch. What a diff cannot say goes to standard error.
func printDiff(s *session.Session, answer advice.Answer, path string) error {
	diff, err := answer.Diff(path)
	if err != nil {
		return err
	}
	for _, remark := range answer.Remarks() {
		s.Warn("%s", remark)
	}
	return s.Print(string(diff))
}
