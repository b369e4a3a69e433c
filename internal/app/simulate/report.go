package simulate

import (
	"errors"
	"fmt"
	"path/filepath"

	"gpucast/agents/files"
	"gpucast/internal/app/session"
	sink "gpucast/sinks/files"
)

// Report is the work of `gpucast simulate`: it compares the policies on an input, writes the files to a folder, and prints a summary.
func Report(s *session.Session, in *files.Input, options Options, dir string) error {
	if len(in.Jobs) == 0 {
		return errors.New("the input has no jobs")
	}
	plan, err := NewPlan(in.Jobs, in.Nodes, options)
	if err != nil {
		return err
	}
	s.Note(plan.Notes()...)
	progress := s.StartProgress("simulating", int64(plan.Steps()))
	simulation, err := plan.Run(s.Context, func() { progress.Add(1) })
	progress.Finish()
	if err != nil {
		return err
	}
	about := sink.Options{Notes: in.Notes, Version: session.Version()}
	for _, source := range in.Sources {
		source.Name = filepath.Base(source.Name)
		about.Sources = append(about.Sources, sink.Source(source))
	}
	summary, err := sink.WriteSimulation(dir, simulation, about)
	if err != nil {
		return err
	}
	names := sink.SimulationNames()
	return s.Print(fmt.Sprintf("%s\nWrote %s, and beside it %s.\n", summary, filepath.Join(dir, names[0]), names[1]))
}
