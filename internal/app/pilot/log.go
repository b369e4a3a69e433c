package pilot

import (
	"bytes"
	"cmp"
	"fmt"

	"go.etcd.io/bbolt"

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

// rewrite puts what change returns in each record's place. The record itself leaves it as it is, and nil deletes it.
func (l log) rewrite(tx *bbolt.Tx, change func(*schemas.Record) *schemas.Record) error {
	// A bucket must not be changed while it is walked.
	type edit struct {
		key, data []byte
	}
	var edits []edit
	err := l.eachKey(tx, func(key []byte, r *schemas.Record) (err error) {
		changed := change(r)
		if changed == r {
			return nil
		}
		var data []byte
		if changed != nil {
			data, err = schemas.Encode(changed)
		}
		edits = append(edits, edit{bytes.Clone(key), data})
		return err
	})
	if err != nil {
		return err
	}
	return l.edit(tx, func(records *bbolt.Bucket, size *uint64) (err error) {
		for _, e := range edits {
			*size = *size + uint64(len(e.data)) - uint64(len(records.Get(e.key)))
			if e.data == nil {
				err = records.Delete(e.key)
			} else {
				err = records.Put(e.key, e.data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
