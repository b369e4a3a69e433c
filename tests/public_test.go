package tests

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
)

func values(records []*kgo.Record) [][]byte {
	var all [][]byte
	for _, r := range records {
		all = append(all, r.Value)
	}
	return all
}

func distinctIDs(messages [][]byte) []string {
	var ids []string
	for _, message := range messages {
		var header public.Header
		check(json.Unmarshal(message, &header))
		ids = append(ids, header.ID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// schemaOf returns a topic's published schema, closed so that a property which it does not describe fails too.
func schemaOf(topic string) *jsonschema.Schema {
	name := strings.TrimSuffix(topic, "s") + ".v1.json"
	text := bytes.ReplaceAll(must(public.Schemas.ReadFile(name)), []byte(`"properties":`), []byte(`"additionalProperties": false, "properties":`))
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	check(compiler.AddResource(name, must(jsonschema.UnmarshalJSON(bytes.NewReader(text)))))
	return must(compiler.Compile(name))
}

func expectSchema(t *testing.T, topic string, messages [][]byte) {
	t.Helper()
	if len(messages) == 0 {
		t.Fatalf("%s is empty", topic)
	}
	schema := schemaOf(topic)
	for _, message := range messages {
		if err := schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(message)))); err != nil {
			t.Fatalf("%.500s: %v", message, err)
		}
	}
	if schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(bytes.Replace(messages[0], []byte(`"revision"`), []byte(`"edition"`), 1))))) == nil {
		t.Error("the schema takes anything")
	}
}

// subscribed returns a public topic's messages as kafka-go reads them.
func subscribed(t *testing.T, b *kafkatest.Broker, topic string) (messages [][]byte) {
	options := subscribe.Options{Brokers: b.Conn.Brokers, Prefix: b.Conn.Prefix, FromStart: true, ToEnd: true}
	check(subscribe.Raw(t.Context(), options, topic, func(data []byte) error {
		messages = append(messages, data)
		return nil
	}))
	return messages
}

// badRecords writes five records that no stage can use, and returns a part of each one's reason.
func badRecords(b *kafkatest.Broker, jobs topics.Topic) []string {
	newer := must(schemas.Encode(heartbeat(today)))
	newer[1] = schemas.Version + 1
	elsewhere := "a"
	for jobs.Partition([]byte(elsewhere)) == jobs.Partition([]byte(schemas.DefaultName)) {
		elsewhere += "a"
	}
	b.Produce(topics.Samples, "x", []byte("\xff\xfe not a record"))
	b.Produce(topics.Jobs, schemas.DefaultName, bytes.Repeat([]byte{1}, 950_000))
	b.Produce(topics.Jobs, schemas.DefaultName, newer)
	b.Produce(topics.Jobs, schemas.DefaultName, must(schemas.Encode(heartbeat(schemas.MaxTimeMs))))
	b.Produce(topics.Jobs, elsewhere, must(schemas.Encode(heartbeat(today))))
	return []string{"not a gpucast record", "has 950000 bytes", "format version 2", "ahead of the broker's clock", "wrong partition"}
}

func expectRejected(t *testing.T, b *kafkatest.Broker, reasons []string) {
	t.Helper()
	messages := subscribed(t, b, topics.Rejected)
	expectSchema(t, topics.Rejected, messages)
	for _, reason := range reasons {
		if !slices.ContainsFunc(messages, func(m []byte) bool { return bytes.Contains(m, []byte(reason)) }) {
			t.Errorf("nothing was rejected for %q", reason)
		}
	}
	if ids := distinctIDs(messages); len(ids) != len(reasons) {
		t.Errorf("%d rejections, want %d", len(ids), len(reasons))
	}
}

func TestPublicMessagesMatchTheirSchemasAndTheResults(t *testing.T) {
	b, _ := kafkatest.Fake(t)
	reasons := badRecords(b, b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 2})[topics.Jobs])
	b.Produce(topics.Results, "x", []byte("junk"))
	b.Produce(topics.Results, "x", must(schemas.Encode(&schemas.Record{TimeMs: today, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{
		P10: []float64{0}, P50: []float64{math.NaN()}, P90: []float64{0},
	}}})))
	serve(t, b, "all")
	in := randomCluster(12, 80)
	in.Jobs[0].JobId, in.Jobs[1].Gpus, in.Jobs[2].Cpus = "\"<b>\n", nil, nil
	send(t, b, imported(in, 0)...)
	b.Settle("usage", "cluster", "topics")
	expectRejected(t, b, append(reasons, `"stage":"sinks"`, "NaN"))
	for _, topic := range []string{topics.Forecasts, topics.Placements} {
		expectSchema(t, topic, subscribed(t, b, topic))
	}

	results, options := newSite(t).send(imported(in, 0)...), subscribe.Options{Brokers: b.Conn.Brokers, FromStart: true, ToEnd: true}
	placements, forecasts := latest(only(results, (*schemas.Record).GetPlacement)), latest(only(results, (*schemas.Record).GetForecast))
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
