// Package doctor follows the data's path through a deployment, and says where it stops. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/units"
	"gpucast/sinks/clickhouse"
	"gpucast/sinks/web/client"
)

const (
	// patience bounds each look at a service.
	patience  = 20 * time.Second
	lookEvery = time.Second
	// A source is silent after this. Live ones send at least a heartbeat in every poll.
	silentAfter = 10 * time.Minute
	// A fault of a source's that is older than this is not reported.
	recent = 24 * time.Hour
)

// A Level is how a step of the path stands.
type Level int

// The levels. At Warning the data flows, but results suffer.
const (
	OK Level = iota
	Warning
	Stopped
)

// A Finding is about one step of the path.
type Finding struct {
	Level Level
	Step  string
	Text  string
	// Remedy says what to do, unless the level is OK.
	Remedy string
	notYet bool
}

// Config names the parts to look at. Each may be nil.
type Config struct {
	Kafka      *kafkaconn.Config
	ClickHouse *clickhouse.Target
	Server     *client.Client
	// Now is what ages are measured from.
	Now time.Time
	// Wait is how long a deployment is given to start. Waiting, if set, is called when that wait begins.
	Wait    time.Duration
	Waiting func()
}

type doctor struct {
	Config
	report func(Finding)
	// waited has the offsets that each group had yet to read at the first look.
	waited map[string]int64
}

// Examine returns its findings, in the order of the data's path. If all that stops the data
// may be a part that is starting, it looks again until that has passed or [Config.Wait] is over.
func Examine(ctx context.Context, c Config) []Finding {
	began, waited := time.Now(), map[string]int64{}
	for first := true; ; first = false {
		var findings []Finding
		d := doctor{Config: c, waited: waited, report: func(found Finding) {
			// A source's status may come both from Kafka and from the server.
			if found.Step != stepServer || !slices.ContainsFunc(findings, func(f Finding) bool { return f.Text == found.Text }) {
				findings = append(findings, found)
			}
		}}
		d.Now = c.Now.Add(time.Since(began))
		d.look(ctx)
		if !mayBeStarting(findings) || time.Since(began) >= c.Wait {
			return findings
		}
		if first && c.Waiting != nil {
			c.Waiting()
		}
		if !health.Sleep(ctx, lookEvery) {
			return findings
		}
	}
}

func (d doctor) look(ctx context.Context) {
	if d.Kafka != nil {
		d.kafka(ctx)
	}
	if d.ClickHouse != nil {
		d.clickHouse(ctx)
	}
	if d.Server != nil {
		d.server(ctx)
	}
}

// mayBeStarting reports whether the data stops, and only where it does for a moment at a healthy start.
func mayBeStarting(findings []Finding) bool {
	stops := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Level != Stopped })
	return len(stops) > 0 && !slices.ContainsFunc(stops, func(f Finding) bool { return !f.notYet })
}

func (d doctor) ok(step, format string, args ...any) {
	d.report(Finding{Level: OK, Step: step, Text: fmt.Sprintf(format, args...)})
}

func (d doctor) warn(step, remedy, format string, args ...any) {
	d.report(Finding{Level: Warning, Step: step, Text: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (d doctor) stop(step, remedy, format string, args ...any) {
	d.report(Finding{Level: Stopped, Step: step, Text: fmt.Sprintf(format, args...), Remedy: remedy})
}

// notYet is stop for what a healthy deployment also shows while it starts.
func (d doctor) notYet(step, remedy, format string, args ...any) {
	d.report(Finding{Level: Stopped, Step: step, Text: fmt.Sprintf(format, args...), Remedy: remedy, notYet: true})
}

func (d doctor) age(t time.Time) string {
	return units.Duration(max(0, d.Now.Sub(t).Truncate(time.Second).Milliseconds()))
}
