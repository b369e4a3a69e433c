package pages

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpucast/internal/results"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/chart"
)

type partition struct {
	*Outlook
	// Others are the partition's series, this one among them.
	Others []*Outlook
	// Partitions are those to choose from. "" is the whole cluster.
	Partitions []string
	Days, Lead int
	BurstAbove float64
	Soon       *chart.Forecast
	Steps      []step
	// Reasons are those of the hour from ExplainedMs.
	ExplainedMs int64
	Reasons     []reason
	// Surges are that hour and the forecast's bursts, with who has made them before. They are for admins.
	Surges   []surge
	Parts    *chart.Lines
	Shapes   []shape
	Spectrum *chart.Lines
	Cycles   []cycle
	Scores   []results.Accuracy
	Errors   *chart.Lines
}

type step struct {
	StartMs                      int64
	P10, P50, P90, Chance, Burst float64
}

// A reason is one component at one hour. Left and Width place its bar, in percent.
type reason struct {
	Name                string
	Amount, Left, Width float64
}

type shape struct {
	*schemas.Primitive
	Path    string
	Amount  float64
	Drivers []results.Driver
}

type cycle struct {
	Length           string
	Amplitude, Share float64
}

// leadChoices are the hours ahead that may be looked at one by one. The first is the default.
var leadChoices = []int{6, 1, 24}

// Partition shows one series: its forecast, the reasons, the model's shapes and cycles, and its accuracy.
func Partition(r *Request) (Page, error) {
	v := partition{Days: r.choice("days", 7, 2, 14, 28), Lead: r.choice("lead", leadChoices...)}
	r.standAtForecast()
	all, name := r.Store.Series(r.Cluster.Name), r.Query.Get("partition")
	if len(all) == 0 {
		return r.page("partition", "partition", "Forecasts", v), nil
	}
	name = cmp.Or(name, all[0].Partition)
	for _, s := range all {
		if len(v.Partitions) == 0 || v.Partitions[len(v.Partitions)-1] != s.Partition {
			v.Partitions = append(v.Partitions, s.Partition)
		}
		if s.Partition != name {
			continue
		}
		o := r.outlookOf(s)
		v.Others = append(v.Others, o)
		if v.Outlook == nil && cmp.Or(r.Query.Get("metric"), s.Metric.Word()) == s.Metric.Word() {
			v.Outlook = o
		}
	}
	if v.Outlook == nil {
		return Page{}, Missing("this cluster has no such partition or series; a series begins when its first hour closes")
	}
	if short := v.Current(); short != nil {
		v.Soon = v.chartOf(short, nil, wide, true)
	}
	if f := v.Hourly.GetForecast(); f != nil {
		for i := range f.P50 {
			v.Steps = append(v.Steps, step{
				v.Hourly.TimeMs + int64(i)*f.StepMs, v.scale * f.P10[i], v.scale * f.P50[i], v.scale * f.P90[i], chanceAt(f.OverCapacityChance, i), chanceAt(f.BurstChance, i),
			})
		}
		v.BurstAbove = v.scale * f.BurstThreshold
		v.explain(f)
		v.describeModel(f)
		v.findDrivers(f)
		v.score()
	}
	return r.page("partition", "partition", v.Name, v), nil
}

// chanceAt returns NaN where a forecast gives no such chance.
func chanceAt(chances []float64, step int) float64 {
	if step >= len(chances) {
		return math.NaN()
	}
	return chances[step]
}

// explain gives each component at the hour that is picked, or else at the shortage or the peak, and draws those that change most.
func (v *partition) explain(f *schemas.Forecast) {
	const mostLines = 5
	picked, _ := strconv.ParseInt(v.r.Query.Get("at"), 10, 64) // What is no number picks nothing.
	step := min(len(f.P50)-1, int(max(0, cmp.Or(picked, v.Short.StartMs, v.PeakMs)-v.Hourly.TimeMs)/f.StepMs))
	v.ExplainedMs = v.Hourly.TimeMs + int64(step)*f.StepMs
	lowest := 0.0
	highest := 0.0
	var lines []chart.Line
	for _, c := range f.Components {
		if len(c.Values) != len(f.P50) {
			continue
		}
		name, amount := cmp.Or(c.Description, c.Name), v.scale*c.Values[step]
		// Several shapes may have the same description.
		if id, isShape := strings.CutPrefix(c.Name, "primitive_"); isShape {
			name = "shape " + id + ": " + name
		}
		v.Reasons = append(v.Reasons, reason{Name: name, Amount: amount})
		lowest = min(lowest, amount)
		highest = max(highest, amount)
		if slices.Max(c.Values) > slices.Min(c.Values) {
			lines = append(lines, chart.Line{Name: name, Values: v.scaled(c.Values)})
		}
	}
	slices.SortStableFunc(v.Reasons, func(a, b reason) int { return cmp.Compare(math.Abs(b.Amount), math.Abs(a.Amount)) })
	for i, r := range v.Reasons {
		if span := highest - lowest; span > 0 {
			v.Reasons[i].Left, v.Reasons[i].Width = math.Round(100*(min(0, r.Amount)-lowest)/span), math.Floor(100*math.Abs(r.Amount)/span)
		}
	}
	swing := func(l chart.Line) float64 { return slices.Max(l.Values) - slices.Min(l.Values) }
	slices.SortStableFunc(lines, func(a, b chart.Line) int { return cmp.Compare(swing(b), swing(a)) })
	if len(lines) > 0 {
		axes := chart.Axes{Unit: v.Unit, Axis: v.r.zoneAxis(), Width: half, Label: v.r.timeAxis(v.Hourly.TimeMs, f.StepMs, len(f.P50), half)}
		v.Parts = new(chart.NewLines(axes, firstOf(lines, mostLines).Rows...))
	}
}

func (v *partition) describeModel(f *schemas.Forecast) {
	for _, p := range f.Primitives {
		v.Shapes = append(v.Shapes, shape{Primitive: p, Path: chart.Shape(p.Shape), Amount: v.scale * p.Activation})
	}
	slices.SortStableFunc(v.Shapes, func(a, b shape) int {
		return cmp.Or(cmp.Compare(math.Abs(b.Amount), math.Abs(a.Amount)), cmp.Compare(b.Usage, a.Usage))
	})
	cycleOf := func(p *schemas.Period) cycle {
		return cycle{units.Duration(int64(float64(p.Hours) * float64(schemas.HourMs))), v.scale * float64(p.Amplitude), float64(p.Share)}
	}
	for _, p := range f.DominantPeriods {
		v.Cycles = append(v.Cycles, cycleOf(p))
	}
	var amplitudes []float64
	for _, p := range f.Spectrum {
		amplitudes = append(amplitudes, cycleOf(p).Amplitude)
	}
	if len(amplitudes) > 0 {
		// The strongest cycle has a label, and so do the steps at even distances from it.
		strongest, every := slices.Index(amplitudes, slices.Max(amplitudes)), len(amplitudes)/7+1
		v.Spectrum = new(chart.NewLines(chart.Axes{
			Unit: "amplitude, " + v.Unit, Axis: "length of the cycle", Width: half,
			Label: func(i int) string {
				if (i-strongest)%every != 0 {
					return ""
				}
				return cycleOf(f.Spectrum[i]).Length
			},
			Tip: func(i int) string {
				return fmt.Sprintf("%s: ±%s %s", cycleOf(f.Spectrum[i]).Length, units.Number(amplitudes[i]), v.Unit)
			},
		}, chart.Line{Values: amplitudes, Filled: true}))
	}
}

// score scores the kept hours as a whole at each lead, and a day at a time at the chosen one.
func (v *partition) score() {
	history := v.r.Store.History(v.Series)
	accuracyOf := func(h results.History, fromMs int64, leads score.Leads) results.Accuracy {
		accuracy := h.Accuracy(fromMs, leads)
		accuracy.DemandScore = accuracy.Per(1 / v.scale)
		return accuracy
	}
	for _, leads := range []score.Leads{{First: 1, Last: 1}, {First: 6, Last: 6}, {First: 24, Last: 24}, results.DayAhead} {
		if accuracy := accuracyOf(history, 0, leads); accuracy.Points > 0 {
			v.Scores = append(v.Scores, accuracy)
		}
	}
	const mostDays = 28
	days := min(mostDays, (len(history.Hours)+23)/24)
	model := make([]float64, days)
	lastValue := make([]float64, days)
	scored := false
	for day := range days {
		untilMs := v.Hourly.TimeMs - int64(days-1-day)*schemas.DayMs
		// The day's first hour was forecast this long before it ended.
		madeMs := untilMs - schemas.DayMs - int64(v.Lead-1)*schemas.HourMs
		accuracy := accuracyOf(history.Between(0, untilMs), madeMs, score.Leads{First: v.Lead, Last: v.Lead})
		model[day] = accuracy.Model.MAE
		lastValue[day] = accuracy.LastValue.MAE
		scored = scored || accuracy.Points > 0
	}
	if scored {
		day := func(i int) string { return v.r.format(v.Hourly.TimeMs-int64(days-i)*schemas.DayMs, "2 Jan") }
		v.Errors = new(chart.NewLines(chart.Axes{
			Unit: "mean error, " + v.Unit, Axis: v.r.zoneAxis(), Width: half, Label: day,
			Tip: func(i int) string {
				return fmt.Sprintf("24 hours from %s: %s; last value %s", day(i), units.Number(model[i]), units.Number(lastValue[i]))
			},
		}, chart.Line{Name: "gpucast", Values: model}, chart.Line{Name: "last value", Values: lastValue}))
	}
}
