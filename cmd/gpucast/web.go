package main

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync"

	"github.com/spf13/cobra"

	"gpucast/internal/app/session"
	"gpucast/schemas"
	sink "gpucast/sinks/files"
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
	settings, err := f.flags.Load(ctx)
	if err != nil {
		return web.Config{}, nil, session.Usage(err)
	}
	listener, err := f.flags.Listen(ctx)
	return web.Config{Settings: settings, Version: session.Version()}, listener, err
}

// A replaySite serves the results of files, and answers from the state that they left.
type replaySite struct {
	*web.Server
	listener net.Listener
	url      string

	mu sync.Mutex
	// publish is nil until the replay has finished.
	publish func(*schemas.Record) error
}

// openReplay starts to listen, so that a wrong address is known before a long replay. The report will be in dir.
func (f *webFlags) openReplay(ctx context.Context, dir string, job reportJob) (*replaySite, error) {
	f.flags.Example = job.example != nil
	c, listener, err := f.open(ctx)
	if err != nil {
		return nil, err
	}
	site := &replaySite{listener: listener, url: c.URL(listener)}
	c.Replay = true
	c.About = job.about
	c.Example = job.example
	for _, name := range sink.Names() {
		c.Files = append(c.Files, filepath.Join(dir, name))
	}
	c.AdminFiles = []string{filepath.Join(dir, sink.SizingsName)}
	c.Publish = func(_ context.Context, r *schemas.Record) error {
		site.mu.Lock()
		defer site.mu.Unlock()
		return site.publish(r)
	}
	site.Server, err = web.New(c)
	if err != nil {
		return nil, session.Usage(errors.Join(err, listener.Close()))
	}
	return site, nil
}

func (s *replaySite) answerWith(publish func(*schemas.Record) error) { s.publish = publish }
