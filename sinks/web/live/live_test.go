package live

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// encode makes a result from words such as "attempt:1:ann", "placement:1", "warning:1" and "erase:ann".
func encode(t *testing.T, word string) []byte {
	parts := strings.Split(word, ":")
	r := &schemas.Record{Cluster: "c", TimeMs: streamtest.T0}
	switch parts[0] {
	case "attempt":
		r.Body = &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: parts[1], Job: &schemas.Job{User: parts[2]}}}
	case "placement":
		r.Body = &schemas.Record_Placement{Placement: &schemas.Placement{Id: parts[1], Need: &schemas.Need{}}}
	case "warning":
		r.Body = &schemas.Record_Warning{Warning: &schemas.Warning{AttemptId: parts[1]}}
	case "erase":
		r.Body = &schemas.Record_Erase{Erase: &schemas.Erase{User: parts[1]}}
	}
	data, err := schemas.Encode(r)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func wordOf(r *schemas.Record) string {
	switch {
	case r.GetAttempt() != nil:
		return "attempt:" + r.GetAttempt().Id + ":" + r.GetAttempt().Job.User
	case r.GetPlacement() != nil:
		return "placement:" + r.GetPlacement().Id
	case r.GetWarning() != nil:
		return "warning:" + r.GetWarning().AttemptId
	default:
		return "erase:" + r.GetErase().GetUser()
	}
}

type rig struct {
	*kafkatest.Broker
	t     *testing.T
	link  *Link
	given chan string
}

func newRig(t *testing.T) rig {
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{})
	return rig{b, t, NewLink(b.Conn, kafkatest.Board(t).Add("web")), make(chan string, 100)}
}

func (r rig) send(words string) {
	for word := range strings.FieldsSeq(words) {
		r.Produce(topics.Results, "c", encode(r.t, word))
	}
}

// expect runs the link until it has given the server as many results as there are words.
func (r rig) expect(words string) {
	r.t.Helper()
	layout := r.Ensure(topics.Options{})
	ctx, stop := context.WithTimeout(r.t.Context(), time.Minute)
	defer stop()
	ended := make(chan error)
	go func() {
		ended <- r.link.Run(ctx, layout, func(result *schemas.Record) { r.given <- wordOf(result) }, func() {})
	}()
	var got []string
	for range strings.Fields(words) {
		select {
		case word := <-r.given:
			got = append(got, word)
		case <-ctx.Done():
		}
	}
	stop()
	if err := <-ended; err != nil || strings.Join(got, " ") != words {
		r.t.Fatalf("got %v and %v, want %s", got, err, words)
	}
}

func TestAServerThatStartsIsNeverGivenErasedJobs(t *testing.T) {
	r := newRig(t)
	// The first revision of attempt 1 has expired, so nothing before its warning says whose it is.
	r.send("warning:1 attempt:1:ann placement:1 attempt:2:bob placement:2 erase:ann attempt:1: placement:1 attempt:3:ann")
	r.expect("attempt:2:bob placement:2 erase:ann attempt:1: placement:1 attempt:3:ann")
}

func TestErasedJobsStayHiddenWhileARestoredStageRepeatsThem(t *testing.T) {
	r := newRig(t)
	r.send("attempt:1:ann erase:ann attempt:2:ann")
	r.expect("erase:ann attempt:2:ann")
	r.send("attempt:1:ann warning:1 attempt:2:ann")
	r.expect("attempt:2:ann")
}

func TestALinkThatRunsAgainGivesEachResultOnce(t *testing.T) {
	r := newRig(t)
	r.send("attempt:1:ann attempt:2:ann")
	r.expect("attempt:1:ann attempt:2:ann")
	r.send("attempt:3:ann")
	r.expect("attempt:3:ann")
	r.Remake(topics.Results)
	r.send("attempt:4:ann")
	r.expect("attempt:4:ann")
}

func TestAnErasureOvertakesTheResultsThatAreStillToBeRead(t *testing.T) {
	var got []string
	in := &reader{next: map[int32]int64{}, add: func(r *schemas.Record) { got = append(got, wordOf(r)) }}
	in.open(&feed.Erasures{})
	var records []*kgo.Record
	for i, word := range strings.Fields("attempt:1:ann attempt:2:ann warning:2 attempt:3:bob erase:ann attempt:4:ann") {
		records = append(records, &kgo.Record{Offset: int64(i), Value: encode(t, word)})
	}
	erasure := records[4]
	in.take(records[0])
	in.eraseEarly(erasure, feed.Result(erasure))
	for _, record := range records[1:] {
		in.take(record)
	}
	// The client at the topic's end may also be the slower one.
	in.eraseEarly(erasure, feed.Result(erasure))
	if want := "attempt:1:ann erase:ann attempt:3:bob erase:ann attempt:4:ann"; strings.Join(got, " ") != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
