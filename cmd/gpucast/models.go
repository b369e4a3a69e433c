package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/configs"
	"gpucast/operators/demand"
	"gpucast/operators/placement"
	"gpucast/operators/sizing"
	"gpucast/schemas"
)

// modelFlags are the settings of every operator.
type modelFlags struct {
	demand    demandFlags
	sizing    sizingFlags
	placement placementFlags
	// encodeRequests is a flag only where a worker may answer them.
	encodeRequests bool
}

func (f *modelFlags) register(command *cobra.Command) {
	f.demand.register(command)
	f.sizing.register(command)
	f.placement.register(command)
	if command.Flags().Lookup("brokers") != nil {
		command.Flags().BoolVar(&f.encodeRequests, "encode-requests", false, "ask 'gpucast encoder' about the scripts that history cannot size")
	}
}

func (f *modelFlags) load() (c pipeline.Config, err error) {
	c.Demand, err = f.demand.load()
	if err != nil {
		return c, err
	}
	c.Sizing, err = f.sizing.load()
	if err != nil {
		return c, err
	}
	c.Sizing.Encoder = f.encodeRequests
	c.Placement, err = f.placement.load()
	return c, err
}

// demandFlags are the demand operator's settings.
type demandFlags struct {
	hours    int
	timezone string
}

func (f *demandFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.IntVar(&f.hours, "forecast-hours", demand.DefaultHorizon, fmt.Sprintf("`HOURS` that a forecast covers, from %d to %d", leastForecastHours, demand.MaxHorizon))
	complete(command, "forecast-hours", "24", "48", "72", "168")
	// The commands that replay files take the zone from their input.
	if flags.Lookup("brokers") != nil {
		flags.StringVar(&f.timezone, "timezone", "", "`ZONE` of the site, whose days and weeks the forecasts follow, such as Europe/Paris (default UTC)")
		complete(command, "timezone", "UTC", "Local")
	}
}

// leastForecastHours is what the running accuracy and the report's scores cover.
const leastForecastHours = 24

func (f *demandFlags) load() (demand.Config, error) {
	if f.hours < leastForecastHours || f.hours > demand.MaxHorizon {
		return demand.Config{}, session.Usagef("--forecast-hours must be from %d to %d", leastForecastHours, demand.MaxHorizon)
	}
	zone, err := zoneFlag(f.timezone)
	return demand.Config{Horizon: f.hours, Zone: zone}, err
}

// sizingFlags are the sizing operator's settings.
type sizingFlags struct {
	coverage, headroom float64
	recommendTime      bool
	shapes             string
	// given reports whether a flag was set.
	given func(name string) bool
}

func (f *sizingFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.Float64Var(&f.coverage, "coverage", sizing.DefaultCoverage, "`SHARE` of jobs that should stay within their bound")
	flags.Float64Var(&f.headroom, "headroom", sizing.DefaultHeadroom, "`SHARE` that a recommended request adds for safety")
	flags.BoolVar(&f.recommendTime, "recommend-time", false,
		"recommend a shorter time limit wherever one is known, or with =false never (default: where it is measured and far too long)")
	flags.StringVar(&f.shapes, "model-shapes", "", "YAML `FILE` of the site's own transformer models: each one's name, over the keys of its config.json")
	f.given = flags.Changed
}

func (f *sizingFlags) load() (sizing.Config, error) {
	c := sizing.Config{Coverage: f.coverage, Headroom: &f.headroom}
	if f.given("recommend-time") {
		c.RecommendTime = &f.recommendTime
	}
	if err := schemas.CheckChoices(&f.coverage, &f.headroom); err != nil {
		return c, session.Usagef("--%v", err)
	}
	if f.shapes == "" {
		return c, nil
	}
	var err error
	c.Shapes, err = configs.ReadShapes(f.shapes)
	return c, err
}

// placementFlags are the placement operator's settings.
type placementFlags struct {
	sharePartitions []string
	maxBusy         float64
	maxDelay        config.Duration
}

func (f *placementFlags) register(command *cobra.Command) {
	command.Flags().StringSliceVar(&f.sharePartitions, "share-gpus", nil,
		"`PARTITIONS` in which jobs that ask for a whole GPU may be advised to share one; * is all")
	complete(command, "share-gpus")
	f.maxDelay = config.Duration(time.Duration(placement.DefaultMaxDelayMs) * time.Millisecond)
	command.Flags().Float64Var(&f.maxBusy, "max-busy", placement.DefaultMaxBusy,
		"`SUM` that the predicted busy shares on one GPU may reach; above 1 its jobs slow each other")
	command.Flags().Var(&f.maxDelay, "max-delay", "for how long later jobs may overtake a large one, and a deferrable one may be put off")
	complete(command, "max-busy")
	complete(command, "max-delay", "6h", "1d", "1w")
}

func (f *placementFlags) load() (placement.Config, error) {
	c := placement.Config{SharePartitions: f.sharePartitions, MaxBusy: f.maxBusy, MaxDelayMs: time.Duration(f.maxDelay).Milliseconds()}
	if c.MaxDelayMs < schemas.MinuteMs {
		return c, session.Usagef("--max-delay must be at least 1m")
	}
	return c, firstOutside(bounded{"max-busy", f.maxBusy, 1, 4})
}
