package publish

import (
	"bytes"
	"errors"
	"testing"

	"go.etcd.io/bbolt"

	"gpucast/internal/boltmap"
	"gpucast/schemas"
)

// FuzzSpool damages the oldest record, and the note of the last that was sent. Neither may hold up the records behind it.
func FuzzSpool(f *testing.F) {
	event := &schemas.Record{Cluster: "c", TimeMs: schemas.MinTimeMs, Body: &schemas.Record_Node{Node: &schemas.Node{Name: "n"}}}
	encoded, err := schemas.Encode(event)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(encoded, boltmap.Number(0))
	f.Add(encoded[:len(encoded)-1], []byte{1})
	f.Fuzz(func(t *testing.T, record, sent []byte) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		publisher := &Publisher{}
		spool, err := OpenSpool(t.TempDir(), 1<<20, publisher)
		must(err)
		defer func() { must(spool.Close()) }()
		spool.db.NoSync = true
		must(spool.Add([]*schemas.Record{event, event, event}))
		// The first is gone, as if it had been dropped.
		must(spool.db.Update(func(tx *bbolt.Tx) error {
			records := tx.Bucket(recordsBucket)
			return errors.Join(records.Delete(boltmap.Number(1)), records.Put(boltmap.Number(2), record), tx.Bucket(notesBucket).Put(sentNote, sent))
		}))
		for last := uint64(0); last != 3; {
			publisher.waiting, publisher.size = nil, 0
			last, err = spool.queue(true)
			if err != nil || last == 0 {
				t.Fatalf("it stopped at %d: %v", last, err)
			}
			must(spool.forget(last))
		}
		want, err := publisher.encode(event, 3)
		must(err)
		if !bytes.Equal(publisher.waiting[len(publisher.waiting)-1].Value, want) {
			t.Fatal("the sound record was changed")
		}
	})
}
