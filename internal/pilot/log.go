package pilot

import (
	"cmp"
	"fmt"

	"go.etcd.io/bbolt"

	"gpucast/internal/advice"
	"gpucast/internal/boltmap"
	"gpucast/schemas"
)

// A log is a bucket of records in order. Past its size, the oldest go.
type log struct {
	name     string
	maxBytes uint64
}

// The events are what a move to Kafka publishes, and the results what the dashboard shows after a restart.
var eventLog, resultLog = log{"events", 4 << 30}, log{"results", 512 << 20}

// edit lets change alter the records and their total size, and then applies the bound.
func (l log) edit(tx *bbolt.Tx, change func(records *bbolt.Bucket, size *uint64) error) error {
	records, err := tx.CreateBucketIfNotExists([]byte(l.name))
	if err != nil {
		return err
	}
	records.FillPercent = 1 // Keys only rise.
	notes, note := tx.Bucket(notesBucket), []byte("size of "+l.name)
	size := boltmap.NumberOf(notes.Get(note))
	err = change(records, &size)
	cursor := records.Cursor()
	for key, data := cursor.First(); err == nil && key != nil && size > l.maxBytes; key, data = cursor.First() {
		size, err = size-uint64(len(data)), cursor.Delete()
	}
	return cmp.Or(err, notes.Put(note, boltmap.Number(size)))
}

func (l log) add(tx *bbolt.Tx, added []*schemas.Record) error {
	return l.edit(tx, func(records *bbolt.Bucket, size *uint64) error {
		for _, r := range added {
			sequence, sequenceErr := records.NextSequence()
			data, err := schemas.Encode(r)
			if err := cmp.Or(sequenceErr, err); err != nil {
				return err
			}
			if err := records.Put(boltmap.Number(sequence), data); err != nil {
				return err
			}
			*size += uint64(len(data))
		}
		return nil
	})
}

func (l log) each(tx *bbolt.Tx, visit func(*schemas.Record) error) error {
	return l.eachKey(tx, func(_ []byte, r *schemas.Record) error { return visit(r) })
}

func (l log) eachKey(tx *bbolt.Tx, visit func(key []byte, r *schemas.Record) error) error {
	records := tx.Bucket([]byte(l.name))
	if records == nil {
		return nil
	}
	return records.ForEach(func(key, data []byte) error {
		r, err := schemas.Decode(data)
		if err != nil {
			return fmt.Errorf("its %s are damaged: %w", l.name, err)
		}
		return visit(key, r)
	})
}

// erase deletes all that is about a user's attempts. Only an attempt's first record need name the user.
func (l log) erase(tx *bbolt.Tx, cluster, user string) error {
	theirs := map[string]bool{}
	var doomed []uint64
	err := l.eachKey(tx, func(key []byte, r *schemas.Record) error {
		id, job := advice.AttemptOf(r), r.GetAttempt().GetJob()
		if event := r.GetJobEvent(); event != nil {
			id, job = event.Job.AttemptID(r.Cluster), event.Job
		}
		if r.Cluster == cluster && job.GetUser() == user {
			theirs[id] = true
		}
		if theirs[id] || r.GetErase() != nil {
			doomed = append(doomed, boltmap.NumberOf(key))
		}
		return nil
	})
	return cmp.Or(err, l.edit(tx, func(records *bbolt.Bucket, size *uint64) error {
		for _, sequence := range doomed {
			*size -= uint64(len(records.Get(boltmap.Number(sequence))))
			if err := records.Delete(boltmap.Number(sequence)); err != nil {
				return err
			}
		}
		return nil
	}))
}
