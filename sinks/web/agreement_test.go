package web

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/internal/report"
)

const agreementHours = 6 * 7 * 24

// sixWeeks returns results with gaps in the demand, and with jobs that fail, span nodes, go over their request or lack a figure.
// Its first weeks are harder to forecast, so that a score of only the last four differs.
func sixWeeks() (records []*schemas.Record) {
	random := rand.New(rand.NewPCG(1, 2))
	series := &schemas.Series{Partition: "p", Metric: schemas.Metric_METRIC_REQUESTED_GPUS}
	for hour := range int64(agreementHours) {
		endMs := startMs + (hour+1)*schemas.HourMs
		window := &schemas.DemandWindow{Series: series}
		if hour%100 != 50 {
			window.Value = new(random.Float64() * float64(agreementHours-hour))
		}
		f := &schemas.Forecast{Series: series, StepMs: schemas.HourMs}
		for step := range 24 {
			f.P10, f.P50, f.P90 = append(f.P10, 0), append(f.P50, float64(step)), append(f.P90, 100)
		}
		job := &schemas.Job{
			JobId: fmt.Sprint(hour), State: []string{schemas.StateCompleted, schemas.StateFailed, ""}[hour%3], Nodes: new(1 + random.Int32N(3)),
			SubmitMs: new(endMs - 9*schemas.HourMs), StartMs: new(endMs - 8*schemas.HourMs), EndMs: new(endMs - schemas.MinuteMs),
			MemRequestBytes: new(100 * units.GiB), PeakMem: &schemas.Peak{Bytes: random.Int64N(120 * units.GiB)},
		}
		switch hour % 7 {
		case 0:
			job.MemRequestBytes = nil
		case 1:
			job.PeakMem = nil
		case 2:
			job.StartMs = nil
		}
		records = append(records,
			&schemas.Record{Cluster: "lab", TimeMs: endMs, Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: job.JobId, Phase: schemas.Phase_PHASE_FINAL, Job: job}}},
			&schemas.Record{Cluster: "lab", TimeMs: endMs, Body: &schemas.Record_DemandWindow{DemandWindow: window}},
			&schemas.Record{Cluster: "lab", TimeMs: endMs, Body: &schemas.Record_Forecast{Forecast: f}})
	}
	return records
}

func TestTheReportTheDashboardAndTheGaugeAgree(t *testing.T) {
	s := emptySite(t)
	var set results.Set
	for _, r := range sixWeeks() {
		s.Add(r)
		if err := set.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	whole := report.New(&set, report.Options{})
	d := whole.Demand[0]
	if d.Score.Points == 0 {
		t.Fatal("the report scored nothing")
	}
	figures := []string{units.Number(d.Score.Model.MAE), units.Number(d.Score.LastValue.MAE), units.Number(d.Score.Yesterday.MAE)}
	s.shows("/partition", "Tue 3 Mar 00:00 to Mon 13 Apr 00:00", "1 to 24 h "+strings.Join(figures, " "))

	registry := prometheus.NewRegistry()
	registry.MustRegister(s)
	gauge := math.NaN()
	for _, family := range must(registry.Gather()) {
		if family.GetName() == "gpucast_forecast_mean_absolute_error" {
			gauge = family.Metric[1].GetGauge().GetValue() // The method "model" sorts after "last_value".
		}
	}
	if gauge != d.Score.Model.MAE {
		t.Errorf("the gauge is %v, and the report has %v", gauge, d.Score.Model.MAE)
	}

	lastWeek := report.New(&set, report.Options{SinceMs: startMs + agreementHours*schemas.HourMs - 7*schemas.DayMs})
	for days, m := range map[string]report.Memory{"0": whole.Memory[0], "7": lastWeek.Memory[0]} {
		s.shows("/waste?days="+days, fmt.Sprintf("%s %.0f%%", units.Number(m.Unused), 100*m.Share()))
	}
}
