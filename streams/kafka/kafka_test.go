package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/schemas/state"
	"gpucast/streams"
	"gpucast/streams/kafka"
)

// A tally numbers the nodes that it is sent. Some names make it fail, after it has changed its state.
type tally struct {
	env    *streams.Env
	counts *streams.Table[*state.Instant]
	big    *streams.Table[*schemas.Node]
	n      int64
}

func (o *tally) Save() { o.counts.Put("", &state.Instant{Ms: o.n}) }

func (o *tally) Wake(string, int64) {}

func (o *tally) Step(r *schemas.Record) {
	o.n++
	n, name := o.n, r.GetNode().Name
	switch name {
	case "panic":
		panic("a bug")
	case "big state":
		o.big.Put("", &schemas.Node{Name: strings.Repeat("x", streams.MaxValueBytes)})
	case "big output":
		name = strings.Repeat("x", schemas.MaxRecordBytes)
	}
	o.env.Emit(&schemas.Record{Cluster: "c", Body: &schemas.Record_Reply{Reply: &schemas.Reply{QueryId: fmt.Sprint(name, n)}}})
}

type rig struct {
	*kafkatest.Broker
	t    *testing.T
	fake *kfake.Cluster
	// stateEvery is that of the hosts that it starts.
	stateEvery time.Duration
	// dropsValues lets them drop the stored count from memory.
	dropsValues bool
	// made, if set, is given each of them.
	made func(*kafka.Host)
}

func newRig(t *testing.T) rig {
	b, fake := kafkatest.Fake(t)
	b.Ensure(topics.Options{SamplePartitions: 1, JobPartitions: 1})
	return rig{Broker: b, t: t, fake: fake}
}

// start runs a host, and returns a function that stops it and returns its error. ended closes when it ends by itself.
func (r rig) start() (stop func() error, ended <-chan struct{}) {
	layout := r.Ensure(topics.Options{})
	stage := streams.Stage{Name: "cluster", Key: func(r *schemas.Record) (string, bool) { return r.Cluster, r.GetNode() != nil }, Operators: []streams.Spec{{
		Name: "tally", Build: func(env *streams.Env) streams.Operator {
			open := streams.OpenTable[*state.Instant]
			if r.dropsValues {
				open = streams.OpenSaverTable[*state.Instant]
			}
			counts := open(env, "counts", 1)
			return &tally{env, counts, streams.OpenTable[*schemas.Node](env, "big", 1), counts.Get("").GetMs()}
		},
	}}}
	host := kafka.New(kafka.Config{
		Conn: r.Conn, Stages: []streams.Stage{stage}, Wirings: []kafka.Wiring{{Input: layout[topics.Jobs], Changelog: layout[topics.ClusterChangelog], StateEvery: r.stateEvery, Linger: min(r.stateEvery, 40*time.Millisecond)}},
		Results: layout[topics.Results], Board: kafkatest.Board(r.t),
	}, prometheus.NewRegistry())
	if r.made != nil {
		r.made(host)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = host.Run(ctx, 0)
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		<-done
		return err
	})
	r.t.Cleanup(func() { _ = stop() })
	return stop, done
}

func (r rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r rig) send(names ...string) {
	for _, name := range names {
		data, err := schemas.Encode(&schemas.Record{Cluster: "c", TimeMs: streamtest.T0, Body: &schemas.Record_Node{Node: &schemas.Node{Name: name}}})
		r.must(err)
		r.Produce(topics.Jobs, "c", data)
	}
}

// expect waits for as many committed outputs as want has words. A rejection is spelled as its offset.
func (r rig) expect(want string) {
	r.t.Helper()
	var got []string
	kafkatest.Eventually(r.t, func() error {
		got = nil
		for _, record := range r.Read(topics.Results) {
			output, err := schemas.Decode(record.Value)
			r.must(err)
			if output.GetRejected() != nil {
				got = append(got, fmt.Sprint("!", output.GetRejected().GetOffset()))
			} else {
				got = append(got, output.GetReply().QueryId)
			}
		}
		if len(got) < len(strings.Fields(want)) {
			return fmt.Errorf("got %v, want %s", got, want)
		}
		return nil
	})
	if !slices.Equal(got, strings.Fields(want)) {
		r.t.Fatalf("got %v, want %s", got, want)
	}
}

func TestAHostIsStartingUntilItsTasksHaveCaughtUp(t *testing.T) {
	r := newRig(t)
	r.send("a", "b")
	var host *kafka.Host
	r.made = func(h *kafka.Host) { host = h }
	var startingAtCommit atomic.Int32
	r.fake.ControlKey(kmsg.EndTxn.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		if host.Starting() {
			startingAtCommit.Add(1)
		}
		return nil, nil, false
	})
	r.start()
	r.expect("a1 b2")
	kafkatest.Eventually(t, func() error {
		if host.Starting() {
			return errors.New("the host is still starting")
		}
		return nil
	})
	// The first commit is the fence.
	if n := startingAtCommit.Load(); n < 2 {
		t.Errorf("it was starting at only %d commits", n)
	}
}

func TestAFailedCommitIsRolledBackAndDoneAgain(t *testing.T) {
	for i, code := range slices.Repeat([]*kerr.Error{kerr.TransactionAbortable, kerr.ProducerFenced, kerr.UnknownServerError}, 3) {
		t.Run(code.Message, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.stateEvery, r.dropsValues = time.Duration(i%2)*time.Hour, i >= 6
			r.start()
			r.send("a")
			r.expect("a1")
			var failed atomic.Bool
			r.fake.ControlKey(kmsg.EndTxn.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				failed.Store(true)
				response := request.ResponseKind().(*kmsg.EndTxnResponse)
				response.ErrorCode = code.Code
				return response, nil, true
			})
			r.send("b", "c")
			r.expect("a1 b2 c3")
			if !failed.Load() {
				t.Error("no commit failed")
			}
		})
	}
}

// Another owner takes the task over and commits, and this one learns of it only when it tries to.
func TestAFencedOwnerGoesOnFromWhatTheOtherCommitted(t *testing.T) {
	r := newRig(t)
	r.start()
	r.send("a")
	r.expect("a1")
	other, err := r.Conn.Franz(t.Context(), kgo.TransactionalID(r.Conn.Name("cluster.0")))
	r.must(err)
	defer other.Close()
	r.must(other.BeginTransaction())
	r.must(other.ProduceSync(t.Context(), &kgo.Record{Topic: r.Conn.Name(topics.ClusterChangelog), Key: []byte("c\x00tally.counts\x00"), Value: entry(1, 40)}).FirstErr())
	r.must(other.EndTransaction(t.Context(), kgo.TryCommit))
	// What it leaves open must not count.
	r.must(other.BeginTransaction())
	r.must(other.ProduceSync(t.Context(), &kgo.Record{Topic: r.Conn.Name(topics.ClusterChangelog), Key: []byte("c\x00tally.counts\x00"), Value: entry(1, 90)}).FirstErr())
	r.send("b")
	r.expect("a1 b41")
}

func entry(version uint32, count int64) []byte {
	value, _ := proto.Marshal(&state.Instant{Ms: count})
	data, _ := proto.Marshal(&state.Entry{Version: version, Value: value})
	return data
}

func TestARecordThatBreaksTheStageIsRejectedAlone(t *testing.T) {
	r := newRig(t)
	r.send("a", "b", "panic", "c", "big state", "d", "big output", "e")
	r.start()
	r.expect("a1 b2 !2 c3 !4 d4 !6 e6")
}

func TestATaskThatHasShedItsStateStillFindsARecordThatBreaksIt(t *testing.T) {
	r := newRig(t)
	r.dropsValues = true
	r.start()
	r.send("a", "b")
	r.expect("a1 b2")
	r.send("c", "panic", "d", "big state", "e")
	r.expect("a1 b2 c3 !3 d4 !5 e5")
}

func (r rig) stateWrites() int {
	return len(slices.DeleteFunc(r.Read(topics.ClusterChangelog), func(record *kgo.Record) bool { return !kafka.IsState(record) }))
}

// The first host loses its broker, so the second has only the outputs and the input to go on.
func TestStateThatWasNotStoredIsMadeUpFromTheInput(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	r := newRig(t)
	r.stateEvery = time.Hour
	stop, _ := r.start()
	r.send("a", "b")
	r.expect("a1 b2")
	var cut atomic.Bool
	cut.Store(true)
	r.fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		return nil, io.ErrClosedPipe, cut.Load()
	})
	r.must(stop())
	cut.Store(false)
	if r.stateWrites() != 0 {
		t.Fatal("the state was stored before it was due")
	}
	r.send("c")
	r.start()
	r.expect("a1 b2 c3")
}

func TestStateIsStoredAtAStopAndWhenItIsDue(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	r := newRig(t)
	r.stateEvery = time.Hour
	stop, _ := r.start()
	r.send("a")
	r.expect("a1")
	r.must(stop())
	if r.stateWrites() != 1 {
		t.Errorf("%d writes after a stop", r.stateWrites())
	}
	r.stateEvery = time.Second
	r.start()
	r.send("b")
	r.expect("a1 b2")
	kafkatest.Eventually(t, func() error {
		if r.stateWrites() != 2 {
			return errors.New("an idle task has not stored its state")
		}
		return nil
	})
}

func TestARecordThatBreaksTheStageCostsNoStateThatWasWaiting(t *testing.T) {
	r := newRig(t)
	r.stateEvery = time.Hour
	r.start()
	r.send("a", "b")
	r.expect("a1 b2")
	r.send("c", "panic", "d")
	r.expect("a1 b2 c3 !3 d4")
}

func TestStateFromANewerBuildIsRefusedAndLeftAsItWas(t *testing.T) {
	r := newRig(t)
	r.Produce(topics.ClusterChangelog, "c\x00tally.counts\x00", entry(2, 1))
	r.send("a")
	stop, ended := r.start()
	<-ended
	if stop() == nil || !strings.Contains(stop().Error(), "written by a newer gpucast") || len(r.Read(topics.Results)) > 0 || r.stateWrites() != 1 {
		t.Errorf("got %v", stop())
	}
}

func TestInputThatHasGoneIsPassedOverAndStateIsKept(t *testing.T) {
	r := newRig(t)
	stop, _ := r.start()
	r.send("a")
	r.expect("a1")
	r.must(stop())
	r.send("expired", "b")
	var before kadm.Offsets
	before.AddOffset(r.Conn.Name(topics.Jobs), 0, 2, -1)
	_, err := r.Admin.DeleteRecords(t.Context(), before)
	r.must(err)
	stop, _ = r.start()
	r.expect("a1 b2")

	// A topic that is made anew counts its offsets from zero again.
	r.must(stop())
	_, err = r.Admin.DeleteTopic(t.Context(), r.Conn.Name(topics.Jobs))
	r.must(err)
	r.Ensure(topics.Options{JobPartitions: 1})
	r.Broker = kafkatest.Use(t, r.Conn)
	r.send("c", "d", "e", "f")
	r.start()
	r.expect("a1 b2 c3 d4 e5 f6")
}

// Its wiring has the old topic's id, so any position that it stored would be taken for one in that topic.
func TestAHostTakesNothingFromAnInputThatReplacedItsOwn(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	r := newRig(t)
	r.stateEvery = time.Hour
	var old *kafka.Host
	r.made = func(h *kafka.Host) { old = h }
	stop, _ := r.start()
	r.send("a", "b")
	r.expect("a1 b2")
	r.Remake(topics.Jobs)
	r.send("c", "d", "e")
	kafkatest.Eventually(t, func() error {
		if troubles := strings.Join(old.Board.Troubles(), "\n"); !strings.Contains(troubles, topics.ErrReplaced.Error()) {
			return fmt.Errorf("the troubles are %q", troubles)
		}
		return nil
	})
	r.must(stop())
	// The count was only in memory, and the input that it came from is gone.
	r.start()
	r.expect("a1 b2 c3 d4 e5")
}

func TestAStopNeedsNoBroker(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	r := newRig(t)
	stop, _ := r.start()
	r.send("a")
	r.expect("a1")
	r.fake.Close()
	r.must(stop())
}
