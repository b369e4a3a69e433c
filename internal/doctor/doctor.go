// Package doctor follows the data's path through a deployment, and says where it stops. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"time"

	"gpucast/internal/kafkaconn"
	"gpucast/internal/units"
	"gpucast/sinks/clickhouse"
	"gpucast/sinks/web/client"
)

const (
	// patience bounds each look at a service.
	patience = 20 * time.Second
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
}

// Config names the parts to look at. Each may be nil.
type Config struct {
	Kafka      *kafkaconn.Config
	ClickHouse *clickhouse.Target
	Server     *client.Client
	// Now is what ages are measured from.
	Now time.Time
}

type doctor struct {
	Config
	report func(Finding)
}

// Examine reports its findings as it makes them, in the order of the data's path.
func Examine(ctx context.Context, c Config, report func(Finding)) {
	d := doctor{c, report}
	if c.Kafka != nil {
		d.kafka(ctx)
	}
	if c.ClickHouse != nil {
		d.clickHouse(ctx)
	}
	if c.Server != nil {
		d.server(ctx)
	}
}

func (d doctor) ok(step, format string, args ...any) {
	d.report(Finding{OK, step, fmt.Sprintf(format, args...), ""})
}

func (d doctor) warn(step, remedy, format string, args ...any) {
	d.report(Finding{Warning, step, fmt.Sprintf(format, args...), remedy})
}

func (d doctor) stop(step, remedy, format string, args ...any) {
	d.report(Finding{Stopped, step, fmt.Sprintf(format, args...), remedy})
}

func (d doctor) age(t time.Time) string {
	return units.Duration(max(0, d.Now.Sub(t).Truncate(time.Second).Milliseconds()))
}
