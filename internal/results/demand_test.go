package results

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gpucast/schemas"
)

// rising returns the windows and forecasts of a series that rises by 1 an hour, and whose forecasts are always 2 too high.
func rising(partition string, hours int) (records []*schemas.Record) {
	series := &schemas.Series{Partition: partition}
	for hour := range hours {
		var steps []float64
		for step := range DayAhead.Last {
			steps = append(steps, float64(hour+1+step+2))
		}
		endMs := int64(hour+1) * schemas.HourMs
		records = append(records,
			&schemas.Record{TimeMs: endMs, Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{Series: series, Value: new(float64(hour))}}},
			&schemas.Record{TimeMs: endMs, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{Series: series, StepMs: schemas.HourMs, P10: steps, P50: steps, P90: steps}}})
	}
	return records
}

func TestAccuracyDoesNotDependOnOrderOrRepeats(t *testing.T) {
	records := slices.Concat(rising("p", 100), rising("p", 100))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	var d Demand
	for _, r := range records {
		d.Add(r)
	}
	// The origins run from hour 24 to hour 76.
	a := d.History(d.Series("")[0]).Accuracy(0, DayAhead)
	if a.Points != 53*24 || a.Model.MAE != 2 || a.LastValue.MAE != 12.5 || a.Yesterday.MAE != 24 || a.FromMs != schemas.DayMs || a.UntilMs != 100*schemas.HourMs {
		t.Errorf("got %+v", a)
	}
}

func TestABoundedDemandStaysBounded(t *testing.T) {
	d := Demand{MaxSeries: 1, KeptHours: 72}
	for _, r := range rising("p", 1000) {
		d.Add(r)
	}
	if d.Add(rising("q", 1)[0]) || len(d.series) != 1 {
		t.Error("it took a series beyond its bound")
	}
	series := d.Series("")[0]
	if kept, a := len(d.series[series.SeriesKey].hours), d.History(series).Accuracy(0, DayAhead); kept > 72+24 || a.FromMs != (1000-48)*schemas.HourMs {
		t.Errorf("it keeps %d hours, and scores %+v", kept, a)
	}
}
