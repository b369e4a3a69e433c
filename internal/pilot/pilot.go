// Package pilot runs the stages in one process, with their state in an embedded store.
//
// Each batch of a collector's is one transaction: the collector's memory, the stages' changes,
// the events and the results. So a crash loses nothing and repeats nothing.
package pilot

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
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

const (
	fileName = "gpucast.db"
	version  = "1"
)

var notesBucket, memoryBucket = []byte("notes"), []byte("memory")

func stateBucket(stage string) []byte { return []byte("state." + stage) }

// IsState reports whether path is a pilot's folder.
func IsState(path string) bool {
	_, err := os.Stat(filepath.Join(path, fileName))
	return err == nil
}

// Config describes a pilot.
type Config struct {
	Dir    string
	Stages []streams.Stage
	Key    redact.Key
	// Result is given each result once it is stored, and at the start those that were kept. It must not call the pilot.
	Result func(*schemas.Record)
}

// A Pilot is safe for concurrent use.
type Pilot struct {
	config Config
	db     *bbolt.DB

	mu   sync.Mutex
	host *local.Host
	// err is the failure after which memory is ahead of the store.
	err error
	// beatHourMs has, by cluster, the hour of the last heartbeat among the events.
	beatHourMs map[string]int64
	// What the batch in hand has given:
	changes         map[string]map[string][]byte
	events, results []*schemas.Record
}

// open opens the store. It refuses one that a later release wrote, or that was filled with another key than one that is given.
func open(dir string, key *redact.Key) (*bbolt.DB, error) {
	db, err := boltmap.Open(filepath.Join(dir, fileName))
	if err != nil {
		return nil, err
	}
	stored, err := boltmap.Load(db, notesBucket)
	switch {
	case err != nil:
	case len(stored) == 0 && key != nil:
		err = db.Update(func(tx *bbolt.Tx) error {
			return boltmap.Change(tx, notesBucket, map[string][]byte{"version": []byte(version), "key": []byte("=" + key.Fingerprint())})
		})
	case string(stored["version"]) != version:
		err = fmt.Errorf("a newer gpucast wrote it (version %q)", stored["version"])
	case key != nil && string(stored["key"]) != "="+key.Fingerprint():
		err = errors.New("its users were named with another --pseudonym-key-file or --real-names setting, and would lose their history; give the same one")
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), db.Close())
	}
	return db, nil
}

// Open makes the folder or resumes from it.
func Open(c Config) (*Pilot, error) {
	db, err := open(c.Dir, &c.Key)
	if err != nil {
		return nil, err
	}
	p := &Pilot{config: c, db: db, beatHourMs: map[string]int64{}, changes: map[string]map[string][]byte{}}
	if err := p.restore(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", c.Dir, err), db.Close())
	}
	return p, nil
}

func (p *Pilot) restore() error {
	snapshot := map[string][]streams.Change{}
	for _, stage := range p.config.Stages {
		rows, err := boltmap.Load(p.db, stateBucket(stage.Name))
		if err != nil {
			return err
		}
		for key, value := range rows {
			snapshot[stage.Name] = append(snapshot[stage.Name], streams.Change{Key: key, Value: value})
		}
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
func (p *Pilot) Close() error { return p.db.Close() }

// Memory returns what the collectors have stored.
func (p *Pilot) Memory() (collect.Memory, error) { return boltmap.Load(p.db, memoryBucket) }

// Store is a [collect.Store]. After one error it always fails, and the process must start again.
func (p *Pilot) Store(records []*schemas.Record, change collect.Memory) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err == nil {
		if err := p.store(records, change); err != nil {
			p.err = fmt.Errorf("%s: %w", p.config.Dir, err)
		}
	}
	return p.err
}

func (p *Pilot) store(records []*schemas.Record, change collect.Memory) error {
	for _, r := range records {
		// A question has its pseudonym from whoever asked it.
		if r.GetQuery() == nil {
			r = publish.Private(r, p.config.Key)
		}
		p.keep(r)
		if err := p.host.Publish(r); err != nil {
			return err
		}
	}
	if err := p.host.Commit(); err != nil {
		return err
	}
	if err := p.write(change); err != nil {
		return err
	}
	for _, r := range p.results {
		p.config.Result(r)
	}
	p.events, p.results = nil, nil
	return nil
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
	case *schemas.Record_JobEvent, *schemas.Record_Node, *schemas.Record_JobUsage, *schemas.Record_NodeWindow:
	default:
		return
	}
	p.events = append(p.events, r)
}

func (p *Pilot) write(memory collect.Memory) error {
	var results []*schemas.Record
	for _, r := range p.results {
		// Short forecasts are made anew within minutes.
		if r.GetReply() == nil && r.GetEncodeRequest() == nil && (r.GetForecast() == nil || r.GetForecast().StepMs >= schemas.HourMs) {
			results = append(results, r)
		}
	}
	changed := len(memory) + len(p.events) + len(results)
	for _, changes := range p.changes {
		changed += len(changes)
	}
	if changed == 0 {
		return nil
	}
	return p.db.Update(func(tx *bbolt.Tx) error {
		err := errors.Join(boltmap.Change(tx, memoryBucket, memory), eventLog.add(tx, p.events), resultLog.add(tx, results))
		for stage, changes := range p.changes {
			err = errors.Join(err, boltmap.Change(tx, stateBucket(stage), changes))
			clear(changes)
		}
		for _, r := range results {
			if erase := r.GetErase(); erase != nil {
				err = errors.Join(err, eventLog.erase(tx, r.Cluster, erase.User), resultLog.erase(tx, r.Cluster, erase.User))
			}
		}
		return err
	})
}
