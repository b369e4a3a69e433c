package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"gpucast/agents/files"
)

// problemsShown is how many problem rows are listed one by one.
const problemsShown = 100

// inputFlags are the flags of every command that reads users' files.
type inputFlags struct {
	timezone, dateOrder string
	strict              bool
}

func (f *inputFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.timezone, "timezone", "", "`ZONE` of the site, and of times that name none, such as Europe/Paris or Local (default UTC)")
	flags.StringVar(&f.dateOrder, "date-order", "", "`ORDER` of dates like 01/02/2026: dmy or mdy (default: as the file shows)")
	flags.BoolVar(&f.strict, "strict", false, "fail at a bad or doubtful row instead of going on")
	complete(command, "date-order", "dmy", "mdy")
	complete(command, "timezone", "UTC", "Local")
}

// complete offers fixed values for a flag, in place of file names.
func complete(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *inputFlags) options() (files.Options, error) {
	options := files.Options{DateOrder: f.dateOrder, Strict: f.strict}
	if !slices.Contains([]string{"", "dmy", "mdy"}, f.dateOrder) {
		return options, usagef("--date-order must be dmy or mdy, not %q", f.dateOrder)
	}
	var err error
	options.Zone, err = zoneFlag(f.timezone)
	return options, err
}

// zoneFlag reads --timezone, or returns nil if it was not given.
func zoneFlag(name string) (*time.Location, error) {
	if name == "" {
		return nil, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, usagef("--timezone: %q is not a time zone; give a name like Europe/Paris", name)
	}
	return zone, nil
}

// timeFlag reads a flag's time, or returns 0 if it was not given.
func timeFlag(name, text string, options files.Options) (int64, error) {
	if text == "" {
		return 0, nil
	}
	ms, err := files.ParseTime(text, options)
	if err != nil {
		return 0, usagef("--%s: %w", name, err)
	}
	return ms, nil
}

// read reads files, with progress, and reports their problems as it goes.
func (s *session) read(paths []string, options files.Options) (*files.Input, error) {
	if first := slices.Index(paths, "-"); first >= 0 && slices.Contains(paths[first+1:], "-") {
		return nil, usagef("standard input can be read only once")
	}
	filesPace.keep()
	options.Open = s.open
	options.Problem = func(p files.Problem) {
		action := "warning"
		if p.Skipped {
			action, s.skipped = "skipped", s.skipped+1
		} else {
			s.doubted++
		}
		if n := s.skipped + s.doubted; n <= problemsShown {
			s.warn("%s: line %d: %s: %s", p.File, p.Line, action, p.Cause)
		} else if n == problemsShown+1 {
			s.warn("further problem rows are only counted")
		}
	}
	in, err := files.Read(paths, options)
	if err != nil {
		return nil, err
	}
	for _, note := range in.Notes {
		s.warn("note: %s", note)
	}
	return in, nil
}

func (s *session) open(path string) (io.ReadCloser, error) {
	source, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	size := int64(-1)
	if info, err := os.Stat(path); path != "-" && err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	if path == "-" && term.IsTerminal(int(os.Stdin.Fd())) {
		s.warn("reading from the terminal; end with Ctrl-D")
	}
	s.progress = startProgress(s.stderr, "reading "+path, size)
	return progressReader{source, s.progress}, nil
}

// guardInputs refuses to write a file that is also an input.
func guardInputs(output string, inputs ...string) error {
	existing, err := os.Stat(output)
	if err != nil {
		return nil //nolint:nilerr // What is not there cannot be an input.
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && info.Mode().IsRegular() && os.SameFile(existing, info) {
			return usagef("writing %s would overwrite an input; choose another --out", output)
		}
	}
	return nil
}

// someFiles accepts one or more arguments, or exactly one.
func someFiles(name string, several bool) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return fmt.Errorf("give a %s, or - for standard input", name)
		case len(args) > 1 && !several:
			return fmt.Errorf("give one %s, not %d", name, len(args))
		}
		return nil
	}
}
