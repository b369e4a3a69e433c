package health

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
)

// Off is the address of a process that answers no probes.
const Off = "off"

// A Flag says where a process serves its metrics and answers probes.
type Flag struct {
	// AnyPort takes any free port if the default is taken, so that a second process needs no flags.
	AnyPort bool

	set           *pflag.FlagSet
	name, address string
}

// Register adds the flag, with a default address.
func (f *Flag) Register(flags *pflag.FlagSet, name, address string) {
	f.set, f.name = flags, name
	flags.StringVar(&f.address, name, address, "`ADDRESS` for /metrics, /healthz and /readyz, or "+Off)
}

// Listen opens the address for [Board.Serve], and logs it. It returns nil if the flag is off.
func (f *Flag) Listen(ctx context.Context, board *Board) (net.Listener, error) {
	if f.address == Off {
		return nil, nil
	}
	var listening net.ListenConfig
	listener, err := listening.Listen(ctx, "tcp", f.address)
	if f.AnyPort && errors.Is(err, syscall.EADDRINUSE) && !f.set.Changed(f.name) {
		listener, err = listening.Listen(ctx, "tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", f.name, err)
	}
	board.Log.Info("listening", "metrics", fmt.Sprintf("http://%s/metrics", listener.Addr()))
	return listener, nil
}

// Start listens, and serves the board in the group until ctx ends. It does nothing if the flag is off.
func (f *Flag) Start(ctx context.Context, group *errgroup.Group, board *Board, metrics prometheus.Gatherer) error {
	listener, err := f.Listen(ctx, board)
	if listener != nil {
		group.Go(func() error { return board.Serve(ctx, listener, metrics) })
	}
	return err
}
