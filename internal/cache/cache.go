// Package cache keeps what was worked out from a user's files, in that user's cache folder.
// An entry is a zip file, so each part has a checksum and can be read alone. Whatever is doubtful counts as absent.
package cache

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"gpucast/internal/atomicfile"
)

const (
	// The entries that were used longest ago go once all take more than maxBytes, and any that has not been used for maxAge.
	maxBytes = 1 << 30
	maxAge   = 14 * 24 * time.Hour
)

// A Folder holds entries.
type Folder struct{ path string }

// Open makes the user's folder of that name. It fails if anyone else could read it or write in it.
func Open(name string) (*Folder, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	// Under sudo the home may be another user's, where root must leave nothing and trust nothing.
	for existing := base; ; existing = filepath.Dir(existing) {
		info, err := os.Stat(existing)
		if err == nil && !isOwn(info) {
			return nil, fmt.Errorf("%s is another user's", existing)
		}
		if err == nil || existing == filepath.Dir(existing) {
			break
		}
	}
	path := filepath.Join(base, "gpucast", name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	info, err := os.Lstat(path)
	if err == nil && (!info.IsDir() || !isOwn(info) || info.Mode().Perm()&0o077 != 0) {
		err = fmt.Errorf("%s is not private", path)
	}
	return &Folder{path}, err
}

func isOwn(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// Key names what this very program makes of some settings and of the content of some files. It fails unless each is a regular file.
func Key(settings, paths []string) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	built, err := os.Stat(program)
	if err != nil {
		return "", err
	}
	digest := sha256.New()
	// A version does not tell one build of changed source from the next.
	_, _ = fmt.Fprintf(digest, "%q %d %d %q %q", program, built.Size(), built.ModTime().UnixNano(), settings, paths) // A hash does not fail.
	for _, path := range paths {
		sum, err := contentSum(path)
		if err != nil {
			return "", err
		}
		digest.Write(sum)
	}
	return hex.EncodeToString(digest.Sum(nil)), nil
}

func contentSum(path string) ([]byte, error) {
	// Opening a pipe would take what its real reader is to get.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, fmt.Errorf("%s is not a regular file", path))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	digest := sha256.New()
	_, err = io.Copy(digest, file)
	return digest.Sum(nil), errors.Join(err, file.Close())
}

// Get returns one part of an entry. It fails if that is missing or damaged.
func (f *Folder) Get(key, name string) ([]byte, error) {
	path := filepath.Join(f.path, key)
	entry, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer entry.Close() //nolint:errcheck // It was only read.
	if entry.Comment != key {
		return nil, errors.New("it is the entry of another key")
	}
	// No checksum covers a part's name or its size. Damage may give it another's name, or a size that is not safe to allocate.
	named := slices.DeleteFunc(slices.Clone(entry.File), func(file *zip.File) bool { return file.Name != name })
	if len(named) != 1 {
		return nil, fmt.Errorf("it has %d parts named %q", len(named), name)
	}
	file, err := named[0].Open()
	if err != nil {
		return nil, err
	}
	part, err := io.ReadAll(file)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // Without this it only goes sooner.
	return part, nil
}

// Put stores an entry's parts, as they are, and makes room for it.
func (f *Folder) Put(key string, parts map[string][]byte) error {
	err := atomicfile.Write(filepath.Join(f.path, key), func(w io.Writer) error {
		entry := zip.NewWriter(w)
		for _, name := range slices.Sorted(maps.Keys(parts)) {
			part, err := entry.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
			if err == nil {
				_, err = part.Write(parts[name])
			}
			if err != nil {
				return err
			}
		}
		return errors.Join(entry.SetComment(key), entry.Close())
	})
	return errors.Join(err, f.trim(maxBytes))
}

func (f *Folder) trim(mostBytes int64) error {
	listed, err := os.ReadDir(f.path)
	var entries []fs.FileInfo
	for _, item := range listed {
		// Another process may have removed it.
		if info, err := item.Info(); err == nil {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range entries {
		if info.Size() > mostBytes || time.Since(info.ModTime()) > maxAge {
			err = errors.Join(err, os.Remove(filepath.Join(f.path, info.Name())))
		} else {
			mostBytes -= info.Size()
		}
	}
	return err
}
