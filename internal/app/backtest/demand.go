package backtest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/csvout"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/operators/demand"
	"gpucast/schemas"
)

// DemandOptions says which forecasts to make.
type DemandOptions struct {
	// Horizon is the number of rows ahead. From is the first origin, in rows seen.
	Horizon, From int
	// StartMs is the time of row 0 for jobs; 0 is the hour of the first submission.
	StartMs int64
	// Zone and Without are as in [demand.Config].
	Zone    *time.Location
	Without demand.Parts
}

// A track is one series' values and forecasts, each by the time at which its hour ended.
type track struct {
	values    map[int64]*float64
	forecasts map[int64]*schemas.Forecast
}

// Demand forecasts every series of a series file, or every partition of some jobs, from each origin.
func Demand(in *files.Input, options DemandOptions, run Runner) (*Result, error) {
	rowsMs, err := rows(in, options)
	if err != nil {
		return nil, err
	}
	if options.From > len(rowsMs) {
		return nil, fmt.Errorf("--from is %d, but the input has only %s", options.From, units.Count(len(rowsMs), "row"))
	}
	// Partitions with GPUs are scored on GPUs. Only an input with none is scored on CPUs.
	metric, unit := schemas.Metric_METRIC_REQUESTED_GPUS, "GPUs"
	if len(in.Jobs) > 0 && !slices.ContainsFunc(in.Jobs, func(job *schemas.Job) bool { return job.GetGpus() > 0 }) {
		metric, unit = schemas.Metric_METRIC_REQUESTED_CPUS, "CPUs"
	}
	tracks := map[string]*track{}
	trackOf := func(series *schemas.Series) *track {
		if series.Metric != metric || series.Partition == "" {
			return nil
		}
		if tracks[series.Partition] == nil {
			tracks[series.Partition] = &track{map[int64]*float64{}, map[int64]*schemas.Forecast{}}
		}
		return tracks[series.Partition]
	}
	config := pipeline.Config{NoWaits: true, Demand: demand.Config{Horizon: max(options.Horizon, demand.DefaultHorizon), Zone: options.Zone, Without: options.Without}}
	err = run(config, in.Replay(rowsMs[len(rowsMs)-1]+schemas.HourMs), func(r *schemas.Record) error {
		if window := r.GetDemandWindow(); window != nil {
			if t := trackOf(window.Series); t != nil {
				t.values[r.TimeMs] = window.Value
			}
		} else if forecast := r.GetForecast(); forecast.GetStepMs() == schemas.HourMs {
			if t := trackOf(forecast.Series); t != nil {
				t.forecasts[r.TimeMs] = &schemas.Forecast{P10: forecast.P10, P50: forecast.P50, P90: forecast.P90}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(tracks) == 0 {
		return nil, errors.New("the input has no GPU or CPU requests to forecast")
	}
	return demandResult(tracks, rowsMs, options, unit, len(in.Jobs) > 0), nil
}

// rows returns the start of each row's hour.
func rows(in *files.Input, options DemandOptions) ([]int64, error) {
	if len(in.Series) > 0 && len(in.Series[0].HoursMs) > 0 {
		if options.StartMs != 0 {
			return nil, errors.New("--start is for job files; a series file has its own rows")
		}
		return in.Series[0].HoursMs, nil
	}
	if len(in.Jobs) == 0 {
		return nil, errors.New("the input has neither a demand series nor jobs")
	}
	if slices.ContainsFunc(in.Jobs, func(job *schemas.Job) bool { return job.Cluster != in.Jobs[0].Cluster }) {
		return nil, errors.New("the jobs are of several clusters; backtest one at a time")
	}
	var rowsMs []int64
	endMs := max(in.LastMs(), in.Jobs[len(in.Jobs)-1].ArrivalMs()+1)
	for ms := cmp.Or(options.StartMs, schemas.Floor(in.Jobs[0].ArrivalMs(), schemas.HourMs)); ms < endMs; ms += schemas.HourMs {
		rowsMs = append(rowsMs, ms)
	}
	if len(rowsMs) == 0 {
		return nil, errors.New("--start is after the last job")
	}
	return rowsMs, nil
}

// byOrigin returns a forecast by rows for each origin from options.From on. A
// file may leave out hours, so a row can lie further ahead than its step says.
func (t *track) byOrigin(rowsMs []int64, options DemandOptions) []*schemas.Forecast {
	var all []*schemas.Forecast
	var latest *schemas.Forecast
	var madeMs int64
	for origin := range len(rowsMs) + 1 {
		originMs := rowsMs[0]
		if origin > 0 {
			originMs = rowsMs[origin-1] + schemas.HourMs
		}
		if f := t.forecasts[originMs]; f != nil {
			latest, madeMs = f, originMs
		}
		if origin < options.From {
			continue
		}
		// Until a series has been seen, nothing has been asked of it.
		n := options.Horizon
		out := &schemas.Forecast{P10: make([]float64, n), P50: make([]float64, n), P90: make([]float64, n)}
		for step := 0; step < n && latest != nil; step++ {
			row := min(origin+step, len(rowsMs)-1)
			ahead := int((rowsMs[row]-madeMs)/schemas.HourMs) + origin + step - row
			if beyond := ahead - len(latest.P50); beyond >= 0 {
				ahead -= (beyond/24 + 1) * 24 // The forecast's last day stands for later ones.
			}
			out.P10[step] = latest.P10[ahead]
			out.P50[step] = latest.P50[ahead]
			out.P90[step] = latest.P90[ahead]
		}
		all = append(all, out)
	}
	return all
}

func demandResult(tracks map[string]*track, rowsMs []int64, options DemandOptions, unit string, fromJobs bool) *Result {
	names := slices.Sorted(maps.Keys(tracks))
	forecasts := map[string][]*schemas.Forecast{}
	var scores, ridgeScores []score.DemandScore
	for _, name := range names {
		t := tracks[name]
		forecasts[name] = t.byOrigin(rowsMs, options)
		firstMs := slices.Min(slices.Collect(maps.Keys(t.values)))
		hours, ridgeHours := make([]score.Hour, len(rowsMs)), make([]score.Hour, len(rowsMs))
		for row, ms := range rowsMs {
			hours[row].Value = t.values[ms+schemas.HourMs]
			if fromJobs && ms+schemas.HourMs < firstMs {
				hours[row].Value = new(0.0) // The partition had no jobs yet.
			}
		}
		score.MarkBursts(hours)
		copy(ridgeHours, hours)
		ridge := score.NewRidge(options.Horizon)
		for row := range hours {
			if row >= options.From {
				rival := ridge.Forecast()
				hours[row].Forecast = score.Bands(forecasts[name][row-options.From], options.Horizon)
				ridgeHours[row].Forecast = score.Bands(&schemas.Forecast{P10: rival, P50: rival, P90: rival}, options.Horizon)
			}
			ridge.Observe(hours[row].Value)
		}
		leads := score.Leads{First: 1, Last: options.Horizon}
		scores, ridgeScores = append(scores, score.Demand(hours, 0, leads)), append(ridgeScores, score.Demand(ridgeHours, 0, leads))
	}
	return &Result{
		Summary: fmt.Sprintf("%d series of %s, origins %d to %d, %d h ahead. Errors are in %s, averaged over series.\n\n%s",
			len(names), units.Count(len(rowsMs), "row"), options.From, len(rowsMs), options.Horizon, unit, demandTable(score.MeanDemand(scores), score.MeanDemand(ridgeScores).Model)),
		WriteCSV: func(w io.Writer) error {
			out := csvout.New(w, "series", "origin", "step", "forecast", "p10", "p90")
			for _, name := range names {
				for i, f := range forecasts[name] {
					for step := range f.P50 {
						out.Row(name, options.From+i, step+1, f.P50[step], f.P10[step], f.P90[step])
					}
				}
			}
			return out.Close()
		},
	}
}

func demandTable(s score.DemandScore, ridge score.Errors) string {
	if s.Points == 0 {
		return "Nothing could be scored: an origin needs 24 rows before it and a whole horizon after it.\n"
	}
	row := func(method string, e score.Errors, coverage string) []string {
		return []string{method, units.Number(e.MAE), units.Number(e.RMSE), units.Number(e.BurstMAE), coverage}
	}
	return table([]string{"method", "MAE", "RMSE", "burst MAE", "p10 to p90 coverage"},
		row("gpucast", s.Model, units.Percent(s.Coverage)), row("last value", s.LastValue, "–"), row("yesterday", s.Yesterday, "–"), row("ridge", ridge, "–"))
}
