// Package atomicfile writes files that hold users' data: private to their owner, whole or not
// at all, and on the disk before success is reported.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// ownerOnly is the mode of every new file.
const ownerOnly = 0o600

// Write replaces the file at path with what write produces, or leaves it as it was. A link is
// followed and kept. What cannot be replaced, such as /dev/stdout or a pipe, is written in place.
func Write(path string, write func(io.Writer) error) error {
	target, ok := replaceable(path)
	if !ok {
		return explain(path, writeInPlace(path, write))
	}
	err := replace(target, func(file *os.File) error { return buffered(file, write) })
	return explain(path, err)
}

// explain names path in an error, since the name of a temporary file would only confuse. It keeps nil.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}

// replaceable returns the plain file that path leads to, or path itself if nothing is there yet.
func replaceable(path string) (target string, ok bool) {
	_, err := os.Lstat(path)
	if err != nil {
		return path, true
	}
	// These lead to a file that the shell has open, and it would go on writing to the old one.
	if strings.HasPrefix(path, "/dev/std") || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/") {
		return "", false
	}
	target, err = filepath.EvalSymlinks(path)
	if err != nil {
		return "", false
	}
	info, err := os.Stat(target)
	return target, err == nil && info.Mode().IsRegular()
}

// replace has fill make a temporary file, and renames that to path.
func replace(path string, fill func(*os.File) error) error {
	dir := filepath.Dir(path)
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(ownerOnly))
	if err != nil {
		return err
	}
	defer pending.Cleanup() //nolint:errcheck // The first error is the one to report.
	if err := fill(pending.File); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes a rename in dir survive a power cut.
func SyncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, ownerOnly)
	if err != nil {
		return err
	}
	return errors.Join(buffered(file, write), file.Close())
}

func buffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(w)
	if err := write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}
