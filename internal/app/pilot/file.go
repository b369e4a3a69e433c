package pilot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"go.etcd.io/bbolt"

	"gpucast/agents/collect"
	"gpucast/internal/atomicfile"
	"gpucast/internal/boltmap"
	"gpucast/internal/redact"
)

const (
	fileName = "gpucast.db"
	// copyName is that of the file's copy while it is being made.
	copyName = fileName + ".new"
	version  = "1"
	// cleanNote is among the notes while the file's free pages hold nothing that was erased. Release 0.1 never wrote it.
	cleanNote = "clean"
	// copyBatchBytes bounds the memory that making the copy takes.
	copyBatchBytes = 64 << 20
)

// IsState reports whether path is a pilot's folder.
func IsState(path string) bool {
	_, err := os.Stat(filepath.Join(path, fileName))
	return err == nil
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
			return boltmap.Change(tx, notesBucket, map[string][]byte{"version": []byte(version), "key": []byte("=" + key.Fingerprint()), cleanNote: {1}})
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

// makePrivate takes others' rights from a folder that existed before. It leaves one that is meant to be
// shared, as /tmp is, and one that belongs to someone else, as a container's volume may. The file is private in any case.
func makePrivate(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&fs.ModeSticky != 0 {
		return err
	}
	err = os.Chmod(dir, 0o700)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

// clean replaces the file with a copy of only its live keys and values, unless it is clean already.
// bbolt leaves deleted values in free pages. After a crash at any step the next start comes here again.
func (p *Pilot) clean() error {
	notes, err := boltmap.Load(p.db, notesBucket)
	if err != nil || notes[cleanNote] != nil {
		return err
	}
	// 1. Release 0.1 kept jobs' names in the collector's memory, even after an erasure.
	memory, err := boltmap.Load(p.db, memoryBucket)
	if err != nil {
		return err
	}
	change, err := collect.DropNames(memory)
	if err != nil {
		return err
	}
	err = p.db.Update(func(tx *bbolt.Tx) error { return boltmap.Change(tx, memoryBucket, change) })
	if err != nil {
		return err
	}

	// 2. The copy is synced, and stays locked while it takes the file's name.
	path, copyPath := filepath.Join(p.config.Dir, fileName), filepath.Join(p.config.Dir, copyName)
	if err := os.RemoveAll(copyPath); err != nil {
		return err
	}
	fresh, err := boltmap.Open(copyPath)
	if err != nil {
		return err
	}
	err = bbolt.Compact(fresh, p.db, copyBatchBytes)
	if err == nil {
		err = os.Rename(copyPath, path)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("copying %s to clear its free pages needs as much room again: %w", fileName, err), fresh.Close(), os.Remove(copyPath))
	}
	old := p.db
	p.db = fresh

	// 3. The note comes last, once the new name is on the disk.
	if err := errors.Join(old.Close(), atomicfile.SyncDir(p.config.Dir)); err != nil {
		return err
	}
	return p.db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(notesBucket).Put([]byte(cleanNote), []byte{1}) })
}
