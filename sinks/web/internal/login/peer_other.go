//go:build !linux

package login

import (
	"errors"
	"net"
)

func peerUID(net.Conn) (int, error) { return 0, errors.Join(errNotLocal, errors.ErrUnsupported) }
