package pilot

import (
	"cmp"
	"errors"
	"fmt"

	"go.etcd.io/bbolt"

	"gpucast/internal/boltmap"
	"gpucast/internal/redact"
	"gpucast/schemas"
	"gpucast/streams"
	"gpucast/streams/local"
)

// Read gives sink the results that a stopped pilot has kept, with users' login names. It changes nothing in the folder.
// publish sends a question to a copy of the pilot's stages, whose results go to sink too.
func Read(dir string, stages []streams.Stage, key redact.Key, sink func(*schemas.Record) error) (publish func(*schemas.Record) error, err error) {
	db, err := open(dir, &key)
	if errors.Is(err, boltmap.ErrInUse) {
		return nil, fmt.Errorf("%w; stop the pilot first, or use its dashboard or 'gpucast digest --server'", err)
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	pseudonyms := map[string]string{}
	named := func(r *schemas.Record) error {
		if job := r.GetAttempt().GetJob(); job != nil && len(key) > 0 {
			name := cmp.Or(key.Unseal(job.User, job.SealedUser), job.User)
			pseudonyms[name] = job.User
			job.User = name
		}
		return sink(r)
	}
	if err := db.View(func(tx *bbolt.Tx) error { return resultLog.each(tx, named) }); err != nil {
		return nil, err
	}
	snapshot, err := snapshotOf(db, stages)
	if err != nil {
		return nil, err
	}
	host, err := local.Restore(stages, sink, snapshot)
	return func(r *schemas.Record) error {
		if job := r.GetQuery().GetJob(); job != nil {
			job.User = cmp.Or(pseudonyms[job.User], key.User(job.User))
		}
		return cmp.Or(host.Publish(r), host.Commit())
	}, err
}

func snapshotOf(db *bbolt.DB, stages []streams.Stage) (map[string][]streams.Change, error) {
	snapshot := map[string][]streams.Change{}
	for _, stage := range stages {
		rows, err := boltmap.Load(db, stateBucket(stage.Name))
		if err != nil {
			return nil, err
		}
		for key, value := range rows {
			snapshot[stage.Name] = append(snapshot[stage.Name], streams.Change{Key: key, Value: value})
		}
	}
	return snapshot, nil
}
