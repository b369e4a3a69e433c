package kit

import (
	"bytes"
	"encoding/json"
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

// Values returns the records' values.
func Values(records []*kgo.Record) [][]byte {
	var all [][]byte
	for _, r := range records {
		all = append(all, r.Value)
	}
	return all
}

// DistinctIDs returns the ids of a public topic's messages, each once.
func DistinctIDs(messages [][]byte) []string {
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

// ExpectSchema wants a public topic's messages to match its published schema.
func ExpectSchema(t *testing.T, topic string, messages [][]byte) {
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

// Subscribed returns a public topic's messages as kafka-go reads them.
func Subscribed(t *testing.T, b *kafkatest.Broker, topic string) (messages [][]byte) {
	options := subscribe.Options{Brokers: b.Conn.Brokers, Prefix: b.Conn.Prefix, FromStart: true, ToEnd: true}
	check(subscribe.Raw(t.Context(), options, topic, func(data []byte) error {
		messages = append(messages, data)
		return nil
	}))
	return messages
}

// BadRecords writes five records that no stage can use, and returns a part of each one's reason.
func BadRecords(b *kafkatest.Broker, jobs topics.Topic) []string {
	newer := must(schemas.Encode(Heartbeat(Today)))
	newer[1] = schemas.Version + 1
	elsewhere := "a"
	for jobs.Partition([]byte(elsewhere)) == jobs.Partition([]byte(schemas.DefaultName)) {
		elsewhere += "a"
	}
	b.Produce(topics.Samples, "x", []byte("\xff\xfe not a record"))
	b.Produce(topics.Jobs, schemas.DefaultName, bytes.Repeat([]byte{1}, 950_000))
	b.Produce(topics.Jobs, schemas.DefaultName, newer)
	b.Produce(topics.Jobs, schemas.DefaultName, must(schemas.Encode(Heartbeat(schemas.MaxTimeMs))))
	b.Produce(topics.Jobs, elsewhere, must(schemas.Encode(Heartbeat(Today))))
	return []string{"not a gpucast record", "has 950000 bytes", "format version 2", "ahead of the broker's clock", "wrong partition"}
}

// ExpectRejected wants one rejection for each of the reasons.
func ExpectRejected(t *testing.T, b *kafkatest.Broker, reasons []string) {
	t.Helper()
	messages := Subscribed(t, b, topics.Rejected)
	ExpectSchema(t, topics.Rejected, messages)
	for _, reason := range reasons {
		if !slices.ContainsFunc(messages, func(m []byte) bool { return bytes.Contains(m, []byte(reason)) }) {
			t.Errorf("nothing was rejected for %q", reason)
		}
	}
	if ids := DistinctIDs(messages); len(ids) != len(reasons) {
		t.Errorf("%d rejections, want %d", len(ids), len(reasons))
	}
}
