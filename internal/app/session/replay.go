package session

import (
	"maps"
	"slices"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/schemas"
)

// Replay runs the pipeline with progress, and reports whatever it could not use. It is a backtest.Runner.
func (s *Session) Replay(config pipeline.Config, replay *files.Replay, sink func(*schemas.Record) error) error {
	s.Note(replay.Notes...)
	progress := s.StartProgress("replaying", int64(replay.Len()))
	records := func(yield func(*schemas.Record) bool) {
		for r := range replay.Records() {
			if r.GetHeartbeat() == nil {
				progress.Add(1)
			}
			if !yield(r) {
				return
			}
		}
	}
	if s.Encoder != nil {
		model := encoder.NewReplay(s.Encoder, func(text string) { s.Warn("%s", text) })
		config.Encode = model.Answer
		defer func() {
			s.EncoderNotes = model.Notes()
			s.Note(s.EncoderNotes...)
		}()
	}
	rejected := 0
	counts, err := pipeline.Run(s.Context, config, records, func(r *schemas.Record) error {
		if cause := r.GetRejected(); cause != nil {
			rejected++
			if rejected <= problemsShown {
				s.Warn("an event was rejected: %s", cause.Reason)
			}
		}
		return sink(r)
	})
	progress.Finish()
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		s.Warn("note: %s: %d", reason, counts[reason])
	}
	return err
}

// UseEncoder has replays ask the endpoint that the flags name, if they name one.
func (s *Session) UseEncoder(flags *encoder.Flags) (err error) {
	s.Encoder, err = flags.Load()
	return Usage(err)
}
