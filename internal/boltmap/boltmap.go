// Package boltmap has what the embedded stores share: opening a bbolt file, and buckets as maps.
package boltmap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"
)

// Open opens a file for this process alone. It makes the file and its folder, both private, if need be.
func Open(path string) (*bbolt.DB, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	var file *os.File
	openFile := func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
		file, err = os.OpenFile(name, flag, mode)
		return file, err
	}
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{Timeout: time.Second, OpenFile: openFile})
	if errors.Is(err, bberrors.ErrTimeout) {
		err = ErrInUse
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := own(file, path); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return db, nil
}

// ErrInUse is why a file cannot be opened twice.
var ErrInUse = errors.New("another process is using it")

// own checks that the locked file is still the one at path, since the process that had the lock may have replaced it.
// It also makes it private, as one that was copied into place may not be.
func own(file *os.File, path string) error {
	locked, err := file.Stat()
	if err != nil {
		return err
	}
	named, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !os.SameFile(locked, named) {
		return ErrInUse
	}
	// A container may be given a file that belongs to another user.
	if err := file.Chmod(0o600); !errors.Is(err, os.ErrPermission) {
		return err
	}
	return nil
}

// Load returns a copy of a bucket, which need not exist.
func Load(db *bbolt.DB, name []byte) (map[string][]byte, error) {
	all := map[string][]byte{}
	return all, db.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(name)
		if bucket == nil {
			return nil
		}
		return bucket.ForEach(func(key, value []byte) error {
			all[string(key)] = bytes.Clone(value)
			return nil
		})
	})
}

// Change applies changes to a bucket, which it makes if need be. A nil value deletes its key.
func Change(tx *bbolt.Tx, name []byte, changes map[string][]byte) error {
	if len(changes) == 0 {
		return nil
	}
	bucket, err := tx.CreateBucketIfNotExists(name)
	// Out of order, a large transaction takes quadratic time.
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		switch {
		case err != nil:
			return err
		case changes[key] == nil:
			err = bucket.Delete([]byte(key))
		default:
			err = bucket.Put([]byte(key), changes[key])
		}
	}
	return err
}

// Number spells a number so that keys sort by it.
func Number(n uint64) []byte { return binary.BigEndian.AppendUint64(nil, n) }

// NumberOf undoes Number. Anything else is 0.
func NumberOf(data []byte) uint64 {
	if len(data) != 8 {
		return 0
	}
	return binary.BigEndian.Uint64(data)
}
