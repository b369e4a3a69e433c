package atomicfile

import (
	"bytes"
	"errors"
	"os"
	"syscall"
)

// Rewrite replaces the text of a user's own file, whole or not at all, if that is still as it was read. The file keeps
// its mode, owner and group, and a symbolic link is followed and kept. It fails where it could not keep them.
func Rewrite(path string, read, edited []byte) error {
	return explain(path, rewrite(path, read, edited))
}

func rewrite(path string, read, edited []byte) error {
	target, ok := replaceable(path)
	if !ok {
		return errors.New("it is not a plain file")
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	now, err := os.ReadFile(target)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	switch {
	case !bytes.Equal(now, read):
		return errors.New("it has changed since it was read")
	case info.Mode()&0o222 == 0:
		// A rename would replace it all the same.
		return errors.New("it is read-only")
	case stat.Nlink > 1:
		return errors.New("it has other hard links, which would keep the old text")
	}
	return replace(target, func(file *os.File) error {
		if _, err := file.Write(edited); err != nil {
			return err
		}
		if err := file.Chown(int(stat.Uid), int(stat.Gid)); err != nil {
			return errors.New("it would lose its owner or its group")
		}
		// This comes after the owner, a change of which clears the set-id bits.
		return file.Chmod(info.Mode())
	})
}
