package report_test

import (
	"strings"
	"testing"

	"gpucast/internal/results"
	"gpucast/schemas"
	"gpucast/sinks/internal/report"
)

func TestAForecastIsShownWithItsRisksAndReasons(t *testing.T) {
	gib := func(a, b float64) []float64 { return []float64{a * (1 << 30), b * (1 << 30)} }
	series, capacity := &schemas.Series{Partition: "p", Metric: schemas.Metric_METRIC_VRAM_BYTES}, new(100.0*(1<<30))
	window := &schemas.DemandWindow{Series: series, Value: new(80.0 * (1 << 30)), Capacity: capacity}
	hourly := &schemas.Forecast{
		Series: series, StepMs: hour, ObservedSteps: 500, LastValue: window.Value, P10: gib(70, 90), P50: gib(80, 110), P90: gib(90, 130), P99: gib(95, 150),
		BurstChance: []float64{0.1, 0.8}, BurstThreshold: 95 * (1 << 30), Capacity: capacity, OverCapacityChance: []float64{0, 0.7}, FirstOverCapacityMs: at(2 * hour),
		Components: []*schemas.Component{
			{Name: "level", Description: "base", Values: gib(80, 85)}, {Name: "calendar", Description: "tiny", Values: gib(0, 0.2)},
			{Name: "primitive_3", Description: "spike", Values: gib(0, -5.2)}, {Name: "band_daily", Description: "daily cycle", Values: gib(0, 30)},
		},
		DominantPeriods: []*schemas.Period{{Hours: 24, Amplitude: 15 * (1 << 30), Share: 0.6}},
	}
	var set results.Set
	for _, r := range []*schemas.Record{
		{TimeMs: *at(hour), Body: &schemas.Record_DemandWindow{DemandWindow: window}},
		{TimeMs: *at(hour), Body: &schemas.Record_Forecast{Forecast: hourly}},
		{TimeMs: *at(hour + 300_000), Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{Series: series, StepMs: 300_000}}},
	} {
		if err := set.Add(r); err != nil {
			t.Fatal(err)
		}
	}
	var out strings.Builder
	if err := report.New(&set, report.Options{UntilMs: *at(hour)}).WriteHTML(&out); err != nil {
		t.Fatal(err)
	}
	if err := set.WriteForecasts(&out, nil); err != nil {
		t.Fatal(err)
	}
	text := strings.NewReplacer(`<td class="text">`, "|", "<td>", "|", "\n<tr>", "", "&#43;", "+").Replace(out.String())
	for _, want := range []string{
		"80 in the last hour; the next 2 h peak at 110 (band 90 to 130), Mon 2 Mar 02:00; capacity 100",
		"Likely to exceed capacity from Mon 2 Mar 02:00 (70% chance).",
		"80% chance of over 95 at Mon 2 Mar 02:00", "|level|base|85.2|band daily|daily cycle|+30|primitive 3|spike|−5.2\n", "24 h (±15, 60% of the variance)",
		",vram_bytes,107374182400,,161061273600,0.8,0.7\n",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("there is no %q in\n%s", want, text)
		}
	}
}
