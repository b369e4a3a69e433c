package main

import (
	"context"
	"net"

	"github.com/spf13/cobra"

	"gpucast/agents/files"
	"gpucast/sinks/web"
)

// webFlags are the flags of every command that serves the dashboard and the API.
type webFlags struct{ flags web.Flags }

func (f *webFlags) register(command *cobra.Command) {
	f.flags.Register(command.Flags())
	complete(command, "listen")
}

// open checks the flags and starts to listen. The caller sets the configuration's Key and Publish.
func (f *webFlags) open(ctx context.Context) (web.Config, net.Listener, error) {
	settings, err := f.flags.Load()
	if err != nil {
		return web.Config{}, nil, usageError{err}
	}
	listener, err := f.flags.Listen(ctx)
	return web.Config{Settings: settings, ReadScript: files.ParseScript, Version: version()}, listener, err
}
