package tests

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"gpucast/internal/app/pipeline"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/streams/local"
)

// A scenarioHost is what a file in scenarios can do to a host. scenarios/README.md has the language.
type scenarioHost interface {
	send(*schemas.Record)
	restart()
	results() []*schemas.Record
}

type localHost struct {
	t    *testing.T
	host *local.Host
	all  []*schemas.Record
}

func newLocalHost(t *testing.T) scenarioHost {
	h := &localHost{t: t}
	h.host = local.New(pipeline.Stages(pipeline.Config{}), appendTo(&h.all))
	return h
}

func (h *localHost) send(r *schemas.Record)     { check(h.host.Publish(r)) }
func (h *localHost) results() []*schemas.Record { return h.all }
func (h *localHost) restart() {
	h.host = must(local.Restore(pipeline.Stages(pipeline.Config{}), appendTo(&h.all), snapshot(h.t, h.host)))
}

type kafkaHost struct {
	t      *testing.T
	broker *kafkatest.Broker
	stop   func()
}

func newKafkaHost(t *testing.T, b *kafkatest.Broker) scenarioHost {
	b.Ensure(topics.Options{SamplePartitions: 2, JobPartitions: 2})
	return &kafkaHost{t, b, serve(t, b, "stages")}
}

func (h *kafkaHost) results() []*schemas.Record { return committedResults(h.broker) }

func (h *kafkaHost) send(r *schemas.Record) {
	topic := topics.Samples
	if !r.ForNode() {
		// Two topics have no order between them unless the test makes one.
		h.broker.Settle("usage")
		topic = topics.Jobs
	}
	h.broker.Produce(topic, r.Key(), must(schemas.Encode(r)))
}

func (h *kafkaHost) restart() {
	h.broker.Settle("usage", "cluster")
	h.stop()
	h.stop = serve(h.t, h.broker, "stages")
}

func TestScenariosInProcess(t *testing.T) { runScenarios(t, newLocalHost) }

func TestScenariosOnAFakeBroker(t *testing.T) {
	runScenarios(t, func(t *testing.T) scenarioHost {
		b, _ := kafkatest.Fake(t)
		return newKafkaHost(t, b)
	})
}

func TestAScenarioCanFail(t *testing.T) {
	const sent = "send @0s job_event { job { job_id: '1' submit_ms: @0s mem_request_bytes: 5 } }\n"
	for _, text := range []string{
		sent, sent + "expect 0 sizing {}", sent + "expect 1 sizing { mem { bound_bytes: 6 } }", sent + "expect 1 placement { slots {} }", sent + "hope 1 sizing {}",
	} {
		if playScenario(newLocalHost(t), text) == nil {
			t.Errorf("%q passed", text)
		}
	}
}

func runScenarios(t *testing.T, newHost func(*testing.T) scenarioHost) {
	paths := must(filepath.Glob("scenarios/*.txt"))
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			if err := playScenario(newHost(t), string(must(os.ReadFile(path)))); err != nil {
				t.Error(err)
			}
		})
	}
}

var (
	scenarioTime = regexp.MustCompile(`@-?\d[\dhms]*`)
	scenarioStep = regexp.MustCompile(`(?m)^(\w+) *(\d*)(.*(?:\n +.*)*)`)
)

func playScenario(host scenarioHost, text string) error {
	text = scenarioTime.ReplaceAllStringFunc(text, func(word string) string {
		return fmt.Sprint(streamtest.T0 + must(time.ParseDuration(word[1:])).Milliseconds())
	})
	expected := false
	for _, step := range scenarioStep.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseInt(step[2], 10, 64)
		r := &schemas.Record{}
		if err := prototext.Unmarshal([]byte(step[3]), r); err != nil {
			return fmt.Errorf("%s: %w", step[0], err)
		}
		switch step[1] {
		case "send":
			r.Cluster, r.TimeMs = schemas.DefaultName, number
			host.send(r)
		case "clock":
			host.send(heartbeat(number))
		case "restart":
			host.restart()
		case "expect":
			var found int64
			var ofKind []string
			for _, result := range host.results() {
				if matches(result.ProtoReflect(), r.ProtoReflect()) {
					found++
				}
				if fmt.Sprintf("%T", result.Body) == fmt.Sprintf("%T", r.Body) {
					ofKind = append(ofKind, fmt.Sprintf("%.400v", result))
				}
			}
			expected = true
			if found != number {
				return fmt.Errorf("%s\nmatches %d of\n%s", step[0], found, strings.Join(ofKind, "\n"))
			}
		default:
			return fmt.Errorf("%s: unknown step", step[0])
		}
	}
	if !expected {
		return fmt.Errorf("the scenario expects nothing")
	}
	return nil
}

// matches reports whether got has every field that pattern sets. A pattern's list must start got's.
func matches(got, pattern protoreflect.Message) bool {
	same := true
	pattern.Range(func(field protoreflect.FieldDescriptor, want protoreflect.Value) bool {
		equal := func(a, b protoreflect.Value) bool {
			if field.Message() != nil {
				return matches(a.Message(), b.Message())
			}
			return a.Equal(b)
		}
		same = got.Has(field)
		if same && field.IsList() {
			list := got.Get(field).List()
			for i := range want.List().Len() {
				same = same && i < list.Len() && equal(list.Get(i), want.List().Get(i))
			}
		} else if same {
			same = equal(got.Get(field), want)
		}
		return same
	})
	return same
}
