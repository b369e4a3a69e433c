package login

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// overflowUID is how a user namespace shows every user that it does not map.
const overflowUID = 65534

var (
	errClosed   = errors.New("the caller has closed its end")
	errUnmapped = errors.New("the caller is outside this user namespace")
)

// peerUID returns the user who made the other end of a connection.
func peerUID(conn net.Conn) (uid int, err error) {
	if socket, ok := conn.(*net.UnixConn); ok {
		uid, err = unixPeer(socket)
	} else {
		uid, err = loopbackPeer(conn)
	}
	if err == nil && uid == overflowUID && !mapsEveryUser() {
		return 0, errUnmapped
	}
	return uid, err
}

func mapsEveryUser() bool {
	ranges, err := os.ReadFile("/proc/self/uid_map")
	return err == nil && strings.Join(strings.Fields(string(ranges)), " ") == "0 0 4294967295"
}

func unixPeer(conn *net.UnixConn) (int, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(controlErr, err); err != nil {
		return 0, err
	}
	return int(peer.Uid), nil
}

// These three are inet_diag_sockid, inet_diag_req_v2 and inet_diag_msg of sock_diag(7).

type socketID struct {
	SourcePort, DestinationPort [2]byte
	Source, Destination         [16]byte
	Interface                   uint32
	Cookie                      [2]uint32
}

type socketQuery struct {
	Family, Protocol uint8
	_                [2]byte
	States           uint32
	ID               socketID
}

type socketInfo struct {
	Family, State, Timer, Retransmits          uint8
	ID                                         socketID
	Expires, ReadQueue, WriteQueue, UID, Inode uint32
}

// loopbackPeer finds the client's socket, which is in this kernel too, by both its addresses.
func loopbackPeer(conn net.Conn) (int, error) {
	client, clientErr := netip.ParseAddrPort(conn.RemoteAddr().String())
	server, serverErr := netip.ParseAddrPort(conn.LocalAddr().String())
	if clientErr != nil || serverErr != nil || !client.Addr().IsLoopback() || !server.Addr().IsLoopback() {
		return 0, errNotLocal
	}
	info, err := findSocket(client, server)
	if err != nil {
		return 0, fmt.Errorf("sock_diag: %w", err)
	}
	// A socket that has been closed belongs to no file, and is reported as root's. And once it
	// has gone, the kernel answers with whatever listens on its port. Neither is the caller.
	if info.Inode == 0 || info.State == unix.BPF_TCP_LISTEN {
		return 0, errClosed
	}
	return int(info.UID), nil
}

func findSocket(source, destination netip.AddrPort) (socketInfo, error) {
	const all = math.MaxUint32
	query := socketQuery{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: all, ID: socketID{Cookie: [2]uint32{all, all}}}
	if source.Addr().Is4() {
		query.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(query.ID.SourcePort[:], source.Port())
	binary.BigEndian.PutUint16(query.ID.DestinationPort[:], destination.Port())
	copy(query.ID.Source[:], source.Addr().AsSlice())
	copy(query.ID.Destination[:], destination.Addr().AsSlice())
	data, err := binary.Append(nil, binary.NativeEndian, query)
	if err != nil {
		return socketInfo{}, err
	}

	kernel, err := netlink.Dial(unix.NETLINK_SOCK_DIAG, nil)
	if err != nil {
		return socketInfo{}, err
	}
	defer kernel.Close() //nolint:errcheck // The answer has been read.
	answers, err := kernel.Execute(netlink.Message{Header: netlink.Header{Type: unix.SOCK_DIAG_BY_FAMILY, Flags: netlink.Request}, Data: data})
	if err != nil {
		return socketInfo{}, err
	}
	if len(answers) != 1 {
		return socketInfo{}, fmt.Errorf("%d answers to one question", len(answers))
	}
	var info socketInfo
	_, err = binary.Decode(answers[0].Data, binary.NativeEndian, &info)
	return info, err
}
