package publish

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"gpucast/internal/boltmap"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/schemas"
)

const spoolVersion = "1"

// The spool's buckets: records by sequence, a few notes, and what a collector remembers.
var (
	memoryBucket               = []byte("memory")
	recordsBucket, notesBucket = []byte("records"), []byte("notes")
	versionNote, bootNote      = []byte("version"), []byte("boot")
	// sizeNote is the bytes of all records, and sentNote the last sequence that Kafka has stored.
	sizeNote, sentNote = []byte("size"), []byte("sent")
)

// A Spool keeps events on disk until Kafka has them. Their numbers are kept with
// them, so one that is sent again after a crash is counted once. One goroutine may add while another drains.
type Spool struct {
	db        *bbolt.DB
	publisher *Publisher
	maxBytes  uint64
	added     chan struct{}
	// Dropped counts the events that had to make room, since the spool was opened.
	Dropped atomic.Int64
}

// DefaultSpoolDir returns the folder for spools where a site names none.
func DefaultSpoolDir() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "gpucast"), err
}

// OpenSpool opens the spool in dir, or makes one. It takes over the publisher's numbering, so nothing else may use that.
func OpenSpool(dir string, maxBytes uint64, publisher *Publisher) (*Spool, error) {
	path := filepath.Join(dir, "spool.db")
	db, err := boltmap.Open(path)
	if err != nil {
		return nil, err
	}
	err = db.Update(func(tx *bbolt.Tx) error {
		if notes := tx.Bucket(notesBucket); notes != nil {
			if version := string(notes.Get(versionNote)); version != spoolVersion {
				return fmt.Errorf("a newer gpucast wrote it (version %q)", version)
			}
			publisher.config.BootID = string(notes.Get(bootNote))
			return nil
		}
		_, recordsErr := tx.CreateBucket(recordsBucket)
		notes, err := tx.CreateBucket(notesBucket)
		if err := errors.Join(recordsErr, err); err != nil {
			return err
		}
		return errors.Join(notes.Put(versionNote, []byte(spoolVersion)), notes.Put(bootNote, []byte(publisher.config.BootID)))
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return &Spool{db: db, publisher: publisher, maxBytes: maxBytes, added: make(chan struct{}, 1)}, nil
}

// Add stores events durably. Past the spool's size, the oldest are dropped.
func (s *Spool) Add(events []*schemas.Record) error { return s.AddRemembering(events, nil) }

// Memory returns what AddRemembering has stored.
func (s *Spool) Memory() (map[string][]byte, error) { return boltmap.Load(s.db, memoryBucket) }

// AddRemembering is like Add, and in the same transaction changes the source's memory. A nil value deletes its key.
func (s *Spool) AddRemembering(events []*schemas.Record, memory map[string][]byte) error {
	dropped := 0
	err := s.db.Update(func(tx *bbolt.Tx) error {
		if err := boltmap.Change(tx, memoryBucket, memory); err != nil {
			return err
		}
		records, notes := tx.Bucket(recordsBucket), tx.Bucket(notesBucket)
		records.FillPercent = 1 // Keys only rise.
		size := boltmap.NumberOf(notes.Get(sizeNote))
		for _, r := range events {
			sequence, err := records.NextSequence()
			if err != nil {
				return err
			}
			data, err := s.publisher.encode(r, sequence)
			if err == nil {
				err = records.Put(boltmap.Number(sequence), data)
			}
			size += uint64(len(data))
			if err != nil {
				return err
			}
		}
		for cursor := records.Cursor(); size > s.maxBytes; dropped++ {
			_, data := cursor.First()
			size -= uint64(len(data))
			if data == nil {
				break
			}
			if err := cursor.Delete(); err != nil {
				return err
			}
		}
		return notes.Put(sizeNote, boltmap.Number(size))
	})
	if err != nil {
		s.Dropped.Add(int64(len(events)))
		return err
	}
	s.Dropped.Add(int64(dropped))
	select {
	case s.added <- struct{}{}:
	default:
	}
	return nil
}

// Drain sends what is stored and what is added, through any outage. It returns once
// finish is closed and nothing is left, or when ctx ends. If ownsClock is true, it
// tells the cluster that the time of dropped events went unseen.
func (s *Spool) Drain(ctx context.Context, finish <-chan struct{}, ownsClock bool) error {
	for finishing := false; ; {
		last, err := s.queue(ownsClock)
		if err == nil && last > 0 {
			err = s.publisher.Flush(ctx)
			if err == nil {
				err = s.forget(last)
			}
		}
		switch {
		case err != nil || (last == 0 && finishing):
			return err
		case last == 0:
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-finish:
				finishing = true
			case <-s.added:
			}
		}
	}
}

// DrainWithGrace is like Drain, but goes on for a moment after ctx ends. What cannot be sent in time waits for the next start.
func (s *Spool) DrainWithGrace(ctx context.Context, finish <-chan struct{}, ownsClock bool) error {
	graceCtx, cancel := kafkaconn.WithGrace(ctx)
	defer cancel()
	if err := s.Drain(graceCtx, finish, ownsClock); graceCtx.Err() == nil {
		return err
	}
	return nil
}

// queue gives the publisher as many of the oldest events as it can send at once, and returns the last one's sequence.
func (s *Spool) queue(ownsClock bool) (last uint64, err error) {
	err = s.db.View(func(tx *bbolt.Tx) error {
		sent, cursor := boltmap.NumberOf(tx.Bucket(notesBucket).Get(sentNote)), tx.Bucket(recordsBucket).Cursor()
		for key, data := cursor.First(); key != nil; key, data = cursor.Next() {
			r, err := schemas.Decode(data)
			if err != nil {
				// The stage rejects it, with the reason.
				r = &schemas.Record{}
			}
			if last == 0 && ownsClock && boltmap.NumberOf(key) > sent+1 && err == nil {
				gap := schemas.GapUntil(r.TimeMs)
				gap.Cluster = r.Cluster
				encoded, err := schemas.Encode(gap)
				if err != nil {
					return err
				}
				s.publisher.queue(gap, encoded)
			}
			if last > 0 && !s.publisher.hasRoom(r, data) {
				break
			}
			s.publisher.queue(r, append([]byte(nil), data...))
			last = boltmap.NumberOf(key)
		}
		return nil
	})
	return last, err
}

func (s *Spool) forget(last uint64) error {
	return s.db.Update(func(tx *bbolt.Tx) error {
		notes, cursor := tx.Bucket(notesBucket), tx.Bucket(recordsBucket).Cursor()
		size := boltmap.NumberOf(notes.Get(sizeNote))
		for key, data := cursor.First(); key != nil && boltmap.NumberOf(key) <= last; key, data = cursor.First() {
			size -= uint64(len(data))
			if cursor.Delete() != nil {
				return errors.New("the spool is damaged")
			}
		}
		return errors.Join(notes.Put(sizeNote, boltmap.Number(size)), notes.Put(sentNote, boltmap.Number(last)))
	})
}

// Bytes returns the size of the events that are waiting.
func (s *Spool) Bytes() (size uint64) {
	_ = s.db.View(func(tx *bbolt.Tx) error { // It fails only once the spool is closed.
		size = boltmap.NumberOf(tx.Bucket(notesBucket).Get(sizeNote))
		return nil
	})
	return size
}

// Close closes the file.
func (s *Spool) Close() error { return s.db.Close() }
