package pipeline

import (
	"errors"
	"math"
	"testing"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
	"gpucast/tests/internal/kit"
)

func TestPublicMessagesMatchTheirSchemasAndTheResults(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	b, _ := kafkatest.Fake(t)
	reasons := kit.BadRecords(b, b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 2})[topics.Jobs])
	b.Produce(topics.Results, "x", []byte("junk"))
	b.Produce(topics.Results, "x", must(schemas.Encode(&schemas.Record{TimeMs: kit.Today, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{
		P10: []float64{0}, P50: []float64{math.NaN()}, P90: []float64{0},
	}}})))
	kit.Serve(t, b, "all")
	in := kit.RandomCluster(12, 80)
	in.Jobs[0].JobId, in.Jobs[1].Gpus, in.Jobs[2].Cpus = "\"<b>\n", nil, nil
	kit.Send(t, b, kit.Imported(in, 0)...)
	b.Settle("usage", "cluster", "topics")
	kit.ExpectRejected(t, b, append(reasons, `"stage":"sinks"`, "NaN"))
	for _, topic := range []string{topics.Forecasts, topics.Placements} {
		kit.ExpectSchema(t, topic, kit.Subscribed(t, b, topic))
	}

	results, options := newSite(t).send(kit.Imported(in, 0)...), subscribe.Options{Brokers: b.Conn.Brokers, FromStart: true, ToEnd: true}
	placements, forecasts := kit.Latest(kit.Only(results, (*schemas.Record).GetPlacement)), kit.Latest(kit.Only(results, (*schemas.Record).GetForecast))
	err := errors.Join(subscribe.Placements(t.Context(), options, func(p public.Placement) error {
		want := placements[p.ID]
		if p.Revision < want.GetRevision() {
			return nil
		}
		delete(placements, p.ID)
		if p.JobID != want.JobId || !p.Imported || p.Submit.UnixMilli() != want.SubmitMs || len(p.Slots) != len(want.Slots) ||
			(p.Need.GPUs == nil) != (want.Need.Gpus == nil) || p.Expires == nil {
			t.Errorf("got %+v, want %v", p, want)
		}
		return nil
	}), subscribe.Forecasts(t.Context(), options, func(f public.Forecast) error {
		want := forecasts[f.ID]
		if f.Revision < want.Revision {
			return nil
		}
		delete(forecasts, f.ID)
		for i, step := range f.Steps {
			var sum float64
			for _, c := range f.Components {
				sum += c.Values[i]
			}
			if math.Abs(step.P50-want.P50[i]) > 1e-4 || math.Abs(sum-step.P50) > 1e-3 || step.Time.Sub(f.Origin).Hours() != float64(i) {
				t.Fatalf("step %d of %+v, want %v", i, f, want)
			}
		}
		return nil
	}))
	if err != nil || len(placements)+len(forecasts) > 0 {
		t.Errorf("%d placements and %d forecasts are missing (%v)", len(placements), len(forecasts), err)
	}
}
