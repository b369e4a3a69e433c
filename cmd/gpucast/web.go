package main

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/sinks/web"
)

// registerWeb adds the flags of every command that serves the dashboard and the API.
func registerWeb(command *cobra.Command, flags *web.Flags) {
	flags.Register(command.Flags())
	complete(command, "listen")
}

// openWeb checks the flags and starts to listen. The caller sets the configuration's Key and Publish.
func openWeb(ctx context.Context, flags *web.Flags) (web.Config, net.Listener, error) {
	settings, err := flags.Load(ctx)
	if err != nil {
		return web.Config{}, nil, session.Usage(err)
	}
	listener, err := flags.Listen(ctx)
	return web.Config{Settings: settings, Version: session.Version()}, listener, err
}
