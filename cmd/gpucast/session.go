package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/health"
	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// A session is one command's streams, and what it must say at its end.
type session struct {
	ctx            context.Context
	stdout, stderr io.Writer
	progress       *progress
	// skipped and doubted count the input's problem rows.
	skipped, doubted int
	// encoder is nil unless a language model reads scripts. encoderNotes say how that went in the last replay.
	encoder      *encoder.Client
	encoderNotes []string
}

func newSession(command *cobra.Command) *session {
	return &session{ctx: command.Context(), stdout: command.OutOrStdout(), stderr: command.ErrOrStderr()}
}

// warn writes a line to standard error.
func (s *session) warn(format string, args ...any) {
	s.progress.clear()
	_, _ = fmt.Fprintln(s.stderr, plain.Text(fmt.Sprintf(format, args...))) // There is nowhere left to report it.
}

func (s *session) print(text string) error {
	_, err := io.WriteString(s.stdout, text)
	return err
}

// untilStopped returns a context that ends at the first SIGINT or SIGTERM. The second ends the process.
func (s *session) untilStopped() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(s.ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func (s *session) board() *health.Board {
	return health.NewBoard(slog.New(slog.NewTextHandler(s.stderr, nil)))
}

func (s *session) close() {
	if s.skipped > 0 {
		s.warn("%s skipped; --strict fails instead", units.Count(s.skipped, "bad row"))
	}
	if s.doubted > 0 {
		s.warn("%s kept with a warning", units.Count(s.doubted, "row"))
	}
}

// replay runs the pipeline with progress, and reports whatever it could not use. It is a backtest.Runner.
func (s *session) replay(config pipeline.Config, replay *files.Replay, sink func(*schemas.Record) error) error {
	return s.replayThen(config, replay, nil, sink)
}

// startReplay prints a replay's notes, and begins to show its progress.
func (s *session) startReplay(label string, replay *files.Replay) {
	for _, note := range replay.Notes {
		s.warn("note: %s", note)
	}
	s.progress = startProgress(s.stderr, label, int64(replay.Len()))
}

// replayThen sends one more record, unless it is nil, after the replay.
func (s *session) replayThen(config pipeline.Config, replay *files.Replay, last *schemas.Record, sink func(*schemas.Record) error) error {
	s.startReplay("replaying", replay)
	records := func(yield func(*schemas.Record) bool) {
		for r := range replay.Records() {
			if r.GetHeartbeat() == nil {
				s.progress.add(1)
			}
			if !yield(r) {
				return
			}
		}
		if last != nil {
			yield(last)
		}
	}
	if s.encoder != nil {
		model := encoder.NewReplay(s.encoder, func(text string) { s.warn("%s", text) })
		config.Encode = model.Answer
		defer func() {
			s.encoderNotes = model.Notes()
			for _, note := range s.encoderNotes {
				s.warn("note: %s", note)
			}
		}()
	}
	rejected := 0
	counts, err := pipeline.Run(s.ctx, config, records, func(r *schemas.Record) error {
		if cause := r.GetRejected(); cause != nil {
			rejected++
			if rejected <= problemsShown {
				s.warn("an event was rejected: %s", cause.Reason)
			}
		}
		return sink(r)
	})
	s.progress.finish()
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		s.warn("note: %s: %d", reason, counts[reason])
	}
	return err
}
