package web

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
)

// DefaultSocket is where Slurm's filter looks for the server. Only root can make its folder.
const DefaultSocket = "/run/gpucast/api.sock"

// listenOnSocket opens a Unix socket that every login may call. Those who call it send their scripts
// unredacted, so it must lie where no other user could put a socket of their own.
func listenOnSocket(ctx context.Context, path string) (net.Listener, error) {
	if err := checkPrivate(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := removeStale(ctx, path); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// checkPrivate fails if a user other than root and this one could write in dir, or replace it.
func checkPrivate(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	for folder := dir; ; folder = filepath.Dir(folder) {
		info, err := os.Stat(folder)
		if err != nil {
			return err
		}
		owner := int(info.Sys().(*syscall.Stat_t).Uid)
		// In a sticky folder such as /tmp others can add entries, but cannot replace the one that leads to dir.
		protected := folder != dir && info.Mode()&fs.ModeSticky != 0
		if (owner != 0 && owner != os.Geteuid()) || (info.Mode().Perm()&0o022 != 0 && !protected) {
			return fmt.Errorf("other users can write in %s, so one of them could take this server's place", folder)
		}
		if folder == filepath.Dir(folder) {
			return nil
		}
	}
}

// removeStale removes the socket that a killed server has left.
func removeStale(ctx context.Context, path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists, and is not a socket", path)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err != nil {
		return err
	}
	return errors.Join(fmt.Errorf("another server is answering on %s", path), conn.Close())
}

// openSocket returns nil if this server is to have no socket. The default one is optional: a site makes
// its folder only if it uses the filter, and one of a machine's servers is enough.
func (s *Server) openSocket(ctx context.Context) (net.Listener, error) {
	switch {
	case s.config.socket == socketOff:
		return nil, nil
	case s.config.socket != "":
		listener, err := listenOnSocket(ctx, s.config.socket)
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", socketFlag, err)
		}
		return listener, nil
	case s.config.Replay:
		return nil, nil
	}
	listener, err := listenOnSocket(ctx, DefaultSocket)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		s.log().Warn("sbatch's filter will not reach this process", "socket", DefaultSocket, "error", err)
	}
	return listener, nil
}
