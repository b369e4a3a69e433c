// Package pilot runs the stages in one process, with their state in an embedded store.
//
// Each batch of a collector's is one transaction: the collector's memory, the stages' changes,
// the events and the results. So a crash loses nothing and repeats nothing.
package pilot

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/bbolt"

	"gpucast/agents/collect"
	"gpucast/agents/publish"
	"gpucast/internal/boltmap"
	"gpucast/internal/redact"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

var (
	notesBucket  = []byte("notes")
	memoryBucket = []byte("memory")
	erasedBucket = []byte("erased")
)

func stateBucket(stage string) []byte { return []byte("state." + stage) }

// Config describes a pilot.
type Config struct {
	Dir    string
	Stages []streams.Stage
	Key    redact.Key
	// NowMs, if set, is the sources' clock. It does for their records what a broker's does on Kafka.
	NowMs func() int64
	// Result is given each result once it is stored, and at the start those that were kept. It must not call the pilot.
	Result func(*schemas.Record)
}

// A Pilot is safe for concurrent use.
type Pilot struct {
	config Config

	mu     sync.Mutex
	db     *bbolt.DB
	erased erasures
	// justErased has the keys of the users of whom nothing has come since this process erased them.
	justErased map[string]bool
	host       *local.Host
	// err is the failure after which memory is ahead of the store.
	err error
	// beatHourMs has, by cluster, the hour of the last heartbeat among the events.
	beatHourMs map[string]int64
	// What the batch in hand has given:
	changes         map[string]map[string][]byte
	events, results []*schemas.Record
}

// Open makes the folder or resumes from it.
func Open(c Config) (*Pilot, error) {
	db, err := open(c.Dir, &c.Key)
	if err != nil {
		return nil, err
	}
	p := &Pilot{config: c, db: db, justErased: map[string]bool{}, beatHourMs: map[string]int64{}, changes: map[string]map[string][]byte{}}
	for _, step := range []func() error{func() error { return makePrivate(c.Dir) }, p.clean, p.restore} {
		if err := step(); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", c.Dir, err), p.db.Close())
		}
	}
	return p, nil
}

func (p *Pilot) restore() (err error) {
	p.erased, err = boltmap.Load(p.db, erasedBucket)
	if err != nil {
		return err
	}
	snapshot, err := snapshotOf(p.db, p.config.Stages)
	if err != nil {
		return err
	}
	for _, stage := range p.config.Stages {
		p.changes[stage.Name] = map[string][]byte{}
	}
	host, err := local.Restore(p.config.Stages, func(r *schemas.Record) error { p.results = append(p.results, r); return nil }, snapshot)
	if err != nil {
		return err
	}
	p.host, host.Passed = host, p.keep
	host.Committed = func(stage string, changes []streams.Change) {
		for _, change := range changes {
			p.changes[stage][change.Key] = change.Value
		}
	}
	return p.db.View(func(tx *bbolt.Tx) error {
		return resultLog.each(tx, func(r *schemas.Record) error { p.config.Result(r); return nil })
	})
}

// Close closes the store.
func (p *Pilot) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.db.Close()
}

// Memory returns what the collectors have stored.
func (p *Pilot) Memory() (collect.Memory, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return boltmap.Load(p.db, memoryBucket)
}

// Store is a [collect.Store]. After a batch could not be stored it always fails, and the process must start again.
// When it returns from an Erase with no error, nothing of what was erased is left in the folder.
func (p *Pilot) Store(records []*schemas.Record, change collect.Memory) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	if err := p.store(records, change); err != nil {
		p.err = fmt.Errorf("%s: %w", p.config.Dir, err)
		return p.err
	}
	// If this fails the erasure stands, and the pilot goes on. The next erasure or start cleans the file.
	var err error
	if slices.ContainsFunc(p.results, isErasure) {
		err = p.clean()
	}
	for _, r := range p.results {
		p.config.Result(r)
	}
	p.events, p.results = nil, nil
	return err
}

func (p *Pilot) store(records []*schemas.Record, change collect.Memory) error {
	var nowMs int64
	if p.config.NowMs != nil {
		nowMs = p.config.NowMs()
	}
	for _, r := range records {
		// A question or an erasure comes from the dashboard, which has its own clock and makes its own pseudonyms.
		p.host.AppendMs = 0
		if r.GetQuery() == nil && r.GetErase() == nil {
			p.host.AppendMs = nowMs
			// An agent numbers its records, so that one which it sends again counts once.
			sender := r.Sender
			r = p.erased.anonymise(publish.Private(r, p.config.Key))
			r.Sender = sender
		}
		p.noteUser(r)
		// The events get what the stages will admit, as they will admit it.
		if r.HoldToClock(p.host.AppendMs) == nil {
			p.keep(r)
		}
		if err := p.host.Publish(r); err != nil {
			return err
		}
	}
	if err := p.host.Commit(); err != nil {
		return err
	}
	p.results = slices.DeleteFunc(p.results, p.erased.hides)
	return p.write(change)
}

// keep adds r to the events if it is history. Samples are not: what the usage stage makes of them is.
func (p *Pilot) keep(r *schemas.Record) {
	switch r.Body.(type) {
	case *schemas.Record_Gap:
		delete(p.beatHourMs, r.Cluster)
	case *schemas.Record_Heartbeat:
		hourMs := schemas.Floor(r.TimeMs, schemas.HourMs)
		if r.ForNode() || hourMs == p.beatHourMs[r.Cluster] {
			return
		}
		p.beatHourMs[r.Cluster] = hourMs
	case *schemas.Record_JobEvent, *schemas.Record_Node, *schemas.Record_Partition, *schemas.Record_JobUsage, *schemas.Record_NodeWindow:
	default:
		return
	}
	p.events = append(p.events, r)
}

func isErasure(r *schemas.Record) bool { return r.GetErase() != nil }

// isPassing reports whether a result is of no use after a restart. Short forecasts and sources' statuses are made anew within
// minutes, and an erasure has been applied to the log.
func isPassing(r *schemas.Record) bool {
	short := r.GetForecast() != nil && r.GetForecast().StepMs < schemas.HourMs
	return short || r.GetWait() != nil || r.GetReply() != nil || r.GetEncodeRequest() != nil || r.GetSourceStatus() != nil || r.GetErase() != nil
}

func (p *Pilot) write(memory collect.Memory) error {
	results := slices.DeleteFunc(slices.Clone(p.results), isPassing)
	changed := len(memory) + len(p.events) + len(results)
	for _, changes := range p.changes {
		changed += len(changes)
	}
	if changed == 0 && !slices.ContainsFunc(p.results, isErasure) {
		return nil
	}
	return p.db.Update(func(tx *bbolt.Tx) error {
		err := errors.Join(boltmap.Change(tx, memoryBucket, memory), eventLog.add(tx, p.events), resultLog.add(tx, results))
		for stage, changes := range p.changes {
			err = errors.Join(err, boltmap.Change(tx, stateBucket(stage), changes))
			clear(changes)
		}
		for _, r := range p.results {
			switch {
			case r.GetErase() != nil:
				err = errors.Join(err, p.erase(tx, r))
			case r.GetClockReset() != nil:
				err = errors.Join(err, dateBack(tx, r))
			}
		}
		return err
	})
}
