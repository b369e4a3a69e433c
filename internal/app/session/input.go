package session

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"gpucast/agents/files"
)

// problemsShown is how many problem rows are listed one by one.
const problemsShown = 100

// Read reads files, with progress, and reports their problems as it goes.
func (s *Session) Read(paths []string, options files.Options) (*files.Input, error) {
	if first := slices.Index(paths, "-"); first >= 0 && slices.Contains(paths[first+1:], "-") {
		return nil, Usagef("standard input can be read only once")
	}
	TuneGC(filesGCPercent)
	options.Open = s.open
	options.Problem = func(p files.Problem) {
		action := "warning"
		if p.Skipped {
			action, s.skipped = "skipped", s.skipped+1
		} else {
			s.doubted++
		}
		if n := s.skipped + s.doubted; n <= problemsShown {
			s.Problems = append(s.Problems, p)
			s.Warn("%s: line %d: %s: %s", p.File, p.Line, action, p.Cause)
		} else if n == problemsShown+1 {
			s.Warn("further problem rows are only counted")
		}
	}
	in, err := files.Read(paths, options)
	if err != nil {
		return nil, err
	}
	s.Note(in.Notes...)
	return in, nil
}

func (s *Session) open(path string) (io.ReadCloser, error) {
	source, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	size := int64(-1)
	if info, err := os.Stat(path); path != "-" && err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	if path == "-" && term.IsTerminal(int(os.Stdin.Fd())) {
		s.Warn("reading from the terminal; end with Ctrl-D")
	}
	return progressReader{source, s.StartProgress("reading "+path, size)}, nil
}

// GuardInputs refuses to write a file that is also an input.
func GuardInputs(output string, inputs ...string) error {
	existing, err := os.Stat(output)
	if err != nil {
		return nil //nolint:nilerr // What is not there cannot be an input.
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && info.Mode().IsRegular() && os.SameFile(existing, info) {
			return Usagef("writing %s would overwrite an input; choose another --out", output)
		}
	}
	return nil
}

// ReadRunnable reads files that must hold something to replay.
func (s *Session) ReadRunnable(paths []string, options files.Options) (*files.Input, error) {
	in, err := s.Read(paths, options)
	if err != nil {
		return nil, err
	}
	return in, checkRunnable(in)
}

func checkRunnable(in *files.Input) error {
	switch {
	case len(in.Pods) > 0:
		return errors.New("a table of pods has no times; it is for 'gpucast backtest placement'")
	case len(in.Jobs) > 0 || len(in.Samples) > 0 || slices.ContainsFunc(in.Series, func(s files.Series) bool { return len(s.HoursMs) > 0 }):
		return nil
	case len(in.Nodes)+len(in.Partitions) > 0 && !slices.ContainsFunc(in.Sources, func(s files.Source) bool { return strings.Contains(s.Kind, "sacct") }):
		return errors.New("the input only describes the cluster; give a history of its jobs beside it, such as the output of sacct")
	}
	return errors.New("the input has no jobs, samples or demand (sacct lists only today's jobs without -S, and only your own without -a)")
}
