// Package streamtest runs operators on hand-made records, for tests.
package streamtest

import (
	"cmp"
	"testing"

	"google.golang.org/protobuf/proto"

	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// T0 is the start of Monday, 2 March 2026. A Rig's times count from it.
const T0 int64 = 1_772_409_600_000

// At returns a pointer to the time that is ms after T0.
func At(ms int64) *int64 { return new(T0 + ms) }

// A Rig is a chain of operators for one key. It is restored from its own snapshot
// after every record, so every test also checks that all state is in tables. When the test
// ends its records are replayed, to check that the operators change nothing that they have taken or emitted.
type Rig struct {
	// Out holds everything that the operators have emitted.
	Out []*schemas.Record

	t      testing.TB
	stages []streams.Stage
	host   *local.Host
	sent   []*schemas.Record
}

// New returns a rig whose clock is not set.
func New(t testing.TB, operators ...streams.Spec) *Rig {
	stage := streams.Stage{
		Name: "test", Operators: operators, Key: func(*schemas.Record) (string, bool) { return "c", true },
		ReusesOutputs: operators[0].Name == "usage",
	}
	r := &Rig{t: t, stages: []streams.Stage{stage}}
	r.host = local.New(r.stages, r.collect)
	t.Cleanup(r.checkShared)
	return r
}

func (r *Rig) checkShared() {
	var shared, copies []*schemas.Record
	watch := func(record *schemas.Record) error {
		shared = append(shared, record)
		copies = append(copies, proto.CloneOf(record))
		return nil
	}
	replay := local.NewReplay(r.stages, watch)
	for _, record := range r.sent {
		if err := cmp.Or(watch(record), replay.Publish(record)); err != nil {
			r.t.Error(err)
			return
		}
	}
	for i, record := range shared {
		if !proto.Equal(record, copies[i]) {
			r.t.Errorf("an operator has changed a record that it had taken or emitted, from\n%v\nto\n%v", copies[i], record)
			return
		}
	}
}

func (r *Rig) collect(record *schemas.Record) error {
	if rejected := record.GetRejected(); rejected != nil {
		r.t.Errorf("rejected: %s", rejected.Reason)
	}
	r.Out = append(r.Out, record)
	return nil
}

// Send sends a record with the time ms. It does not move the clock.
func (r *Rig) Send(ms int64, record *schemas.Record) {
	r.t.Helper()
	record.Cluster, record.TimeMs = "c", T0+ms
	r.sent = append(r.sent, proto.CloneOf(record))
	err := r.host.Publish(record)
	if err == nil {
		err = r.host.Commit()
	}
	if err == nil {
		r.host, err = local.Restore(r.stages, r.collect, r.host.Snapshot())
	}
	if err != nil {
		r.t.Fatal(err)
	}
}

// Advance moves the clock to ms.
func (r *Rig) Advance(ms int64) {
	r.t.Helper()
	r.Send(ms, &schemas.Record{CompleteThroughMs: At(ms), Body: &schemas.Record_Heartbeat{Heartbeat: &schemas.Heartbeat{}}})
}

// Job sends a scheduler's event for a job that has no samples.
func (r *Rig) Job(ms int64, job *schemas.Job) {
	r.t.Helper()
	r.Send(ms, &schemas.Record{Body: &schemas.Record_JobEvent{JobEvent: &schemas.JobEvent{Job: job, Unsampled: true}}})
}

// Node sends a node's inventory.
func (r *Rig) Node(node *schemas.Node) {
	r.t.Helper()
	r.Send(0, &schemas.Record{Body: &schemas.Record_Node{Node: node}})
}

// All returns the emitted bodies of one kind, given that kind's getter.
func All[T any](r *Rig, get func(*schemas.Record) *T) []*T {
	var bodies []*T
	for _, record := range r.Out {
		if body := get(record); body != nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}

// Last returns the last emitted body of one kind, or nil.
func Last[T any](r *Rig, get func(*schemas.Record) *T) *T {
	if all := All(r, get); len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}
