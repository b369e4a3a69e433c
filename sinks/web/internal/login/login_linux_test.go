package login

import (
	"io"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(t *testing.T, network, address string) (client, accepted net.Conn) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), network, address)
	if err != nil {
		t.Skip(err)
	}
	client = must(new(net.Dialer).DialContext(t.Context(), network, listener.Addr().String()))
	accepted = must(listener.Accept())
	t.Cleanup(func() { _, _, _ = client.Close(), accepted.Close(), listener.Close() })
	return client, accepted
}

// Other users' connections are in the integration tests, which run as root.
func TestOurOwnConnectionIsOurs(t *testing.T) {
	me := must(user.Current())
	group := must(user.LookupGroupId(me.Gid))
	for address, network := range map[string]string{"127.0.0.1:0": "tcp", "[::1]:0": "tcp", filepath.Join(t.TempDir(), "s"): "unix"} {
		t.Run(network, func(t *testing.T) {
			_, accepted := connect(t, network, address)
			got, err := new(Directory).Of(accepted)
			if err != nil || got.Name != me.Username || !got.Privileged || !slices.Contains(got.Groups, group.Name) {
				t.Errorf("%s: %+v, %v", address, got, err)
			}
		})
	}
	if !Available(t.Context()) {
		t.Error("logins are not available")
	}
}

// The kernel reports such a socket as root's, and a request may still be waiting to be read from it.
func TestACallerWhoHasGoneIsNobody(t *testing.T) {
	client, accepted := connect(t, "tcp", "127.0.0.1:0")
	must(0, client.Close())
	must(io.ReadAll(accepted))
	if got, err := new(Directory).Of(accepted); err == nil {
		t.Errorf("it is %+v", got)
	}
}

func TestAnAccountWithNoNameGoesByItsNumber(t *testing.T) {
	const uid = 1234567
	if got := lookUp(uid); got.Name != "1234567" || got.Privileged != (os.Geteuid() == uid) || len(got.Groups) > 0 {
		t.Errorf("it is %+v", got)
	}
}
