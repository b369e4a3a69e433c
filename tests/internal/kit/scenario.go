package kit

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

// A ScenarioHost is what a file in scenarios can do to a host. scenarios/README.md has the language.
type ScenarioHost interface {
	Send(*schemas.Record)
	Restart()
	Results() []*schemas.Record
}

// LocalHost runs every stage in process.
type LocalHost struct {
	T    *testing.T
	Host *local.Host
	All  []*schemas.Record
}

// NewLocalHost returns a [LocalHost] with no state.
func NewLocalHost(t *testing.T) ScenarioHost {
	h := &LocalHost{T: t}
	h.Host = local.New(pipeline.Stages(pipeline.Config{}), AppendTo(&h.All))
	return h
}

// Send has the stages process a record.
func (h *LocalHost) Send(r *schemas.Record) { check(h.Host.Publish(r)) }

// Results returns all that the stages have given.
func (h *LocalHost) Results() []*schemas.Record { return h.All }

// Restart builds the stages anew from their stored state.
func (h *LocalHost) Restart() {
	h.Host = must(local.Restore(pipeline.Stages(pipeline.Config{}), AppendTo(&h.All), Snapshot(h.T, h.Host)))
}

type kafkaHost struct {
	t      *testing.T
	broker *kafkatest.Broker
	stop   func()
}

// NewKafkaHost runs the stages on a broker.
func NewKafkaHost(t *testing.T, b *kafkatest.Broker) ScenarioHost {
	b.Ensure(topics.Options{SamplePartitions: 2, JobPartitions: 2})
	return &kafkaHost{t, b, Serve(t, b, "stages")}
}

func (h *kafkaHost) Results() []*schemas.Record { return CommittedResults(h.broker) }

func (h *kafkaHost) Send(r *schemas.Record) {
	topic := topics.Samples
	if !r.ForNode() {
		// Two topics have no order between them unless the test makes one.
		h.broker.Settle("usage")
		topic = topics.Jobs
	}
	h.broker.Produce(topic, r.Key(), must(schemas.Encode(r)))
}

func (h *kafkaHost) Restart() {
	h.broker.Settle("usage", "cluster")
	h.stop()
	h.stop = Serve(h.t, h.broker, "stages")
}

// RunScenarios plays each scenario on a host of its own.
func RunScenarios(t *testing.T, newHost func(*testing.T) ScenarioHost) {
	paths := must(filepath.Glob("../scenarios/*.txt"))
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			if err := PlayScenario(newHost(t), string(must(os.ReadFile(path)))); err != nil {
				t.Error(err)
			}
		})
	}
}

var (
	scenarioTime = regexp.MustCompile(`@-?\d[\dhms]*`)
	scenarioStep = regexp.MustCompile(`(?m)^(\w+) *(\d*)(.*(?:\n +.*)*)`)
)

// PlayScenario plays one scenario, and returns the first expectation that fails.
func PlayScenario(host ScenarioHost, text string) error {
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
			host.Send(r)
		case "clock":
			host.Send(Heartbeat(number))
		case "restart":
			host.Restart()
		case "expect":
			var found int64
			var ofKind []string
			for _, result := range host.Results() {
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
