// Package atomicfile writes files so that a failure never leaves half of one.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
)

// Write replaces path with what write produces, or leaves it as it was. A path
// that is not a plain file, such as a device or a link, is written in place.
func Write(path string, write func(io.Writer) error) error {
	target := path + ".tmp" + strconv.Itoa(os.Getpid())
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		target = path
	}
	err := create(target, write)
	if target != path {
		if err == nil {
			err = os.Rename(target, path)
		}
		if err != nil {
			_ = os.Remove(target) // The first error is the one to report.
		}
	}
	if pathErr := (*os.PathError)(nil); errors.As(err, &pathErr) {
		err = pathErr.Err
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func create(path string, write func(io.Writer) error) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(f)
	if err = write(buffered); err == nil {
		err = buffered.Flush()
	}
	return errors.Join(err, f.Close())
}
