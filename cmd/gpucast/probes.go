package main

import (
	"context"
	"fmt"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/health"
)

// probeFlag is where a collector or an adapter answers probes. It has a name apart from serve's, since they share a file.
type probeFlag struct{ address string }

func (f *probeFlag) register(command *cobra.Command) {
	command.Flags().StringVar(&f.address, "probes-listen", "off", "`ADDRESS` for /metrics, /healthz and /readyz, or off")
}

func (f *probeFlag) serve(ctx context.Context, group *errgroup.Group, board *health.Board, metrics prometheus.Gatherer) error {
	if f.address == "off" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.address)
	if err != nil {
		return fmt.Errorf("--probes-listen: %w", err)
	}
	board.Log.Info("listening", "metrics", fmt.Sprintf("http://%s/metrics", listener.Addr()))
	group.Go(func() error { return board.Serve(ctx, listener, metrics) })
	return nil
}
