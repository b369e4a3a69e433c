// Package session is what every command needs around its work: its output streams, progress,
// signals, and the reading and replaying of users' files with their problems reported.
package session

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"gpucast/agents/encoder"
	"gpucast/agents/files"
	"gpucast/internal/health"
	"gpucast/internal/plain"
	"gpucast/internal/units"
)

// A Session is one run of one command.
type Session struct {
	Context        context.Context
	Stdout, Stderr io.Writer
	// Encoder, if set, has a language model read scripts during replays.
	Encoder *encoder.Client
	// EncoderNotes say how that went in the last replay.
	EncoderNotes []string

	progress *Progress
	// skipped and doubted count the input's rows that were left out, and those that were kept with a warning.
	skipped, doubted int
	// Problems are the first few of those, with their causes.
	Problems []files.Problem
	// heard, unless it is nil, gathers the lines that are written to standard error.
	heard *[]string
}

// Remarks are what a piece of work said of its input.
type Remarks struct {
	Lines            []string
	Skipped, Doubted int
}

// Overhear does some work, and adds what it says to remarks.
func (s *Session) Overhear(remarks *Remarks, work func() error) error {
	skipped, doubted := s.skipped, s.doubted
	s.heard = &remarks.Lines
	err := work()
	s.heard = nil
	remarks.Skipped += s.skipped - skipped
	remarks.Doubted += s.doubted - doubted
	return err
}

// Repeat says again what was overheard, in place of the work.
func (s *Session) Repeat(remarks Remarks) {
	for _, line := range remarks.Lines {
		s.Warn("%s", line)
	}
	s.skipped += remarks.Skipped
	s.doubted += remarks.Doubted
}

// New returns a session. Close it when the command ends.
func New(ctx context.Context, stdout, stderr io.Writer) *Session {
	return &Session{Context: ctx, Stdout: stdout, Stderr: stderr}
}

// Close reports how many rows of the input had problems.
func (s *Session) Close() {
	if s.skipped > 0 {
		s.Warn("%s skipped; --strict fails instead", units.Count(s.skipped, "bad row"))
	}
	if s.doubted > 0 {
		s.Warn("%s kept with a warning", units.Count(s.doubted, "row"))
	}
}

// Warn writes a line to standard error, with control characters escaped.
func (s *Session) Warn(format string, args ...any) {
	s.progress.clear()
	line := fmt.Sprintf(format, args...)
	if s.heard != nil {
		*s.heard = append(*s.heard, line)
	}
	_, _ = fmt.Fprintln(s.Stderr, plain.Text(line)) // There is nowhere left to report it.
}

// Note writes each note to standard error.
func (s *Session) Note(notes ...string) {
	for _, note := range notes {
		s.Warn("note: %s", note)
	}
}

// Print writes text to standard output as it is.
func (s *Session) Print(text string) error {
	_, err := io.WriteString(s.Stdout, text)
	return err
}

// PrintJSON writes a value to standard output as indented JSON.
func (s *Session) PrintJSON(value any) error {
	out := json.NewEncoder(s.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(value)
}

// UntilStopped returns a context that ends at the first SIGINT or SIGTERM. The second ends the process.
func (s *Session) UntilStopped() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(s.Context, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// Board returns a new board of health checks, which logs to standard error.
func (s *Session) Board() *health.Board {
	return health.NewBoard(slog.New(slog.NewTextHandler(s.Stderr, nil)))
}

// Version returns the module's version, which the Go tool takes from git when it can.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "0.2.0"
}
