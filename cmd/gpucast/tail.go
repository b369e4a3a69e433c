package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/app/session"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/plain"
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
)

type tailFlags struct {
	serviceFlags
	fromStart, toEnd, json bool
	count                  uint
	group                  string
}

func newTail() *cobra.Command {
	f := &tailFlags{}
	command := &cobra.Command{
		Use:   "tail [forecasts|placements|warnings|rejected]...",
		Short: "Print the public topics as messages arrive",
		Long:  "Print a line for each new message of the public topics: by default forecasts, placements and warnings.",
		Example: `  gpucast tail --brokers 127.0.0.1:9092
  gpucast tail rejected --brokers 127.0.0.1:9092 --to-end
  gpucast tail placements --brokers 127.0.0.1:9092 --json --count 10`,
		ValidArgs: []string{topics.Forecasts, topics.Placements, topics.Warnings, topics.Rejected},
		RunE:      work(func(s *session.Session, names []string) error { return runTail(s, f, names) }),
	}
	f.register(command)
	flags := command.Flags()
	flags.BoolVar(&f.fromStart, "from-start", false, "begin with the oldest message that Kafka has kept")
	flags.BoolVar(&f.toEnd, "to-end", false, "print the messages that are there now, and exit")
	flags.BoolVar(&f.json, "json", false, "print each message as it is")
	flags.UintVar(&f.count, "count", 0, "exit after this `NUMBER` of messages")
	flags.StringVar(&f.group, "group", "", "consumer group `NAME`, to go on where it last stopped")
	return command
}

var errEnough = errors.New("enough messages")

func runTail(s *session.Session, f *tailFlags, names []string) error {
	conn, err := f.load()
	if err != nil {
		return err
	}
	names, err = f.topicNames(names, conn.Name(""))
	if err != nil {
		return err
	}
	stopped, stop := s.UntilStopped()
	defer stop()
	board, out := s.Board(), &linePrinter{out: s.Stdout, limit: f.count}
	group, ctx := errgroup.WithContext(stopped)
	for _, name := range names {
		options, err := subscriber(conn, board, name)
		if err != nil {
			return err
		}
		options.Group = f.group
		options.FromStart = f.fromStart || f.toEnd
		options.ToEnd = f.toEnd
		group.Go(func() error {
			switch {
			case f.json:
				return subscribe.Raw(ctx, options, name, func(data []byte) error { return out.line(plain.JSON(string(data))) })
			case name == topics.Forecasts:
				return subscribe.Forecasts(ctx, options, func(m public.Forecast) error { return out.line(forecastLine(m)) })
			case name == topics.Placements:
				return subscribe.Placements(ctx, options, func(m public.Placement) error { return out.line(placementLine(m)) })
			case name == topics.Warnings:
				return subscribe.Warnings(ctx, options, func(m public.Warning) error { return out.line(warningLine(m)) })
			default:
				return subscribe.Rejected(ctx, options, func(m public.Rejected) error { return out.line(rejectedLine(m)) })
			}
		})
	}
	if err := group.Wait(); !errors.Is(err, errEnough) && stopped.Err() == nil {
		return err
	}
	return nil
}

// topicNames checks the arguments, which may have the topics' prefix.
func (f *tailFlags) topicNames(args []string, prefix string) ([]string, error) {
	if f.toEnd && f.group != "" {
		return nil, session.Usagef("--to-end and --group do not go together")
	}
	if len(args) == 0 {
		return []string{topics.Forecasts, topics.Placements, topics.Warnings}, nil
	}
	var names []string
	for _, arg := range args {
		name := strings.TrimPrefix(arg, prefix)
		if !slices.Contains(f.command.ValidArgs, name) {
			return nil, session.Usagef("%q is not a public topic; there are %s", arg, strings.Join(f.command.ValidArgs, ", "))
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// A linePrinter prints whole lines from several goroutines, up to a limit unless that is 0.
type linePrinter struct {
	out            io.Writer
	mu             sync.Mutex
	limit, printed uint
}

func (p *linePrinter) line(text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.limit > 0 && p.printed == p.limit {
		return errEnough
	}
	_, err := fmt.Fprintln(p.out, plain.Text(text))
	p.printed++
	if err == nil && p.printed == p.limit {
		return errEnough
	}
	return err
}

func lineStart(at time.Time, kind string, header public.Header) string {
	return fmt.Sprintf("%s %-9s %s", at.Format(time.RFC3339), kind, header.Cluster)
}

func forecastLine(f public.Forecast) string {
	line := lineStart(f.Origin, "forecast", f.Header) + "/" + *cmp.Or(f.Partition, new(results.WholeCluster)) + " " + f.Metric
	if len(f.Steps) == 0 {
		return line
	}
	next, peak := f.Steps[0], slices.MaxFunc(f.Steps, func(a, b public.Step) int { return cmp.Compare(a.P50, b.P50) })
	return fmt.Sprintf("%s: next %s (%s to %s), peak %s on %s", line,
		units.Number(next.P50), units.Number(next.P10), units.Number(next.P90), units.Number(peak.P50), peak.Time.Format("Mon 15:04 MST"))
}

func placementLine(p public.Placement) string {
	var details []string
	for _, slot := range p.Slots {
		details = append(details, fmt.Sprintf("%s GPUs %v", slot.Node, slot.GPUs))
	}
	if len(details) == 0 {
		details = p.Reasons
	}
	line := fmt.Sprintf("%s/%s job %s %s: %s", lineStart(p.Time, "placement", p.Header), p.Partition, p.JobID, p.Verdict, strings.Join(details, "; "))
	switch {
	case p.Outcome != nil:
		line += " (" + *p.Outcome + ")"
	case len(p.Slots) == 0 && p.ExpectedStart != nil:
		line += " (expected to start " + p.ExpectedStart.Format("Mon 15:04 MST") + ")"
	}
	return line
}

func warningLine(w public.Warning) string {
	trouble := w.Trouble
	if w.Cleared != nil {
		trouble += " cleared"
	}
	return fmt.Sprintf("%s/%s %s: %s", lineStart(w.Time, "warning", w.Header), w.Node, trouble, w.Text)
}

func rejectedLine(r public.Rejected) string {
	return fmt.Sprintf("%s stage %s, partition %d, offset %d: %s", strings.TrimSpace(lineStart(r.Time, "rejected", r.Header)), r.Stage, r.Partition, r.Offset, r.Reason)
}
