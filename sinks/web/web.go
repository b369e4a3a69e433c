// Package web serves results over HTTP: an API, and a dashboard. It is given results one
// at a time and asks its questions through a function, so it runs on any host.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/klauspost/compress/gzhttp"
	"golang.org/x/sync/errgroup"

	"gpucast/internal/kafka/lag"
	"gpucast/internal/prices"
	"gpucast/internal/redact"
	"gpucast/schemas"
	"gpucast/sinks/web/internal/access"
	"gpucast/sinks/web/internal/login"
	"gpucast/sinks/web/internal/pages"
	"gpucast/sinks/web/internal/store"
)

// Config describes a server.
type Config struct {
	// Settings come from [Flags.Load]. With the zero value, this machine's logins are let in as themselves.
	Settings
	// Key is the sources' key for pseudonyms, or nil where they publish real names.
	Key redact.Key
	// Publish sends a Query or an Erase record to the cluster stage, whose answer must come
	// back through [Server.Add], before or after it returns. It may be called concurrently.
	Publish func(context.Context, *schemas.Record) error
	// StoreSamples, if set, stores records that nodes' agents have sent. It may be called concurrently.
	StoreSamples func([]*schemas.Record) error
	// StateClusters, if set, returns the clock of each cluster that the stage has state for, or an error until that is known.
	StateClusters func() (clocksMs map[string]int64, err error)
	// Prices are for costs. With none, only hours are shown.
	Prices prices.List
	// Replay says that the results are of files, so that the present is their end.
	Replay bool
	// Troubles, if set, describes the parts of the process that are not working.
	Troubles func() []string
	// Lags, if set, says how far the stages and sinks are behind.
	Lags func() ([]lag.Reader, error)
	// About is a caution or description for the top of the overview.
	About string
	// Example, if set, has a user and a script to fill the Advise page with.
	Example *schemas.Job
	// Files are the paths of a run's report and tables, which those who may see every job can fetch.
	Files []string
	// AdminFiles are those among them that quote users' scripts.
	AdminFiles []string
	// Log is for faults of connections. Nil discards them.
	Log     *slog.Logger
	Version string
}

// A Server holds the latest results, within bounds, and answers from them. It is safe for concurrent use.
type Server struct {
	config  Config
	store   *store.Store
	names   *access.Names
	logins  login.Directory
	limiter *access.Limiter
	answers answers
	metrics *metrics
	mux     *http.ServeMux
	origins http.CrossOriginProtection
	input   Input
}

// New returns a server with no results.
func New(c Config) (*Server, error) {
	names, err := access.NewNames(c.Key, c.usersFile)
	if err != nil {
		return nil, fmt.Errorf("--%s: %w", usersFlag, err)
	}
	keptHours := store.KeptHours
	if c.Replay {
		// A file is finite, and its report scores all of it.
		keptHours = 0
	}
	s := &Server{config: c, store: store.New(c.maxJobs, keptHours), names: names, limiter: access.NewLimiter(c.rate), metrics: newMetrics(), mux: http.NewServeMux()}
	s.routeAPI()
	s.routePages()
	return s, nil
}

// Input describes the files of a replay.
type Input = pages.Input

// SetInput says what a replay is of. It must come before the server serves.
func (s *Server) SetInput(input Input) { s.input = input }

// Add takes a result, which must not be changed afterwards. It does not wait for readers.
func (s *Server) Add(r *schemas.Record) {
	s.names.LearnFrom(r.GetAttempt().GetJob())
	if r.GetReply() == nil {
		s.store.Add(r)
	}
	if erase := r.GetErase(); erase != nil {
		s.names.Forget(erase.User)
	}
	s.answers.deliver(r)
}

// Serve answers on the listener, and on the Unix socket if there is to be one, until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	socket, err := s.openSocket(ctx)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	if s.config.tls != nil {
		listener = tls.NewListener(listener, s.config.tls)
	}
	server := &http.Server{
		Handler: gzhttp.GzipHandler(s), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ConnContext: s.withConnection, ErrorLog: slog.NewLogLogger(s.log().Handler(), slog.LevelWarn),
	}
	group, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve reports what matters.
	group.Go(func() error { return server.Serve(listener) })
	if socket != nil {
		s.log().Info("listening", "socket", socket.Addr().String())
		group.Go(func() error { return server.Serve(socket) })
	}
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *Server) log() *slog.Logger { return cmp.Or(s.config.Log, slog.New(slog.DiscardHandler)) }

// URL returns the address at which a listener's dashboard is found. It holds a token if nothing else would let its reader in.
func (s Settings) URL(listener net.Listener) string {
	link := url.URL{Scheme: "http", Host: listener.Addr().String(), Path: "/"}
	if s.tls != nil {
		link.Scheme = "https"
	}
	if s.linkToken {
		link.RawQuery = linkParameter + "=" + s.rules.AdminToken
	}
	return link.String()
}

// A call is a request from a known caller.
type call struct {
	*http.Request
	access.View
	w http.ResponseWriter
}

type viewKey struct{}

// ServeHTTP checks who is calling and how often, and then answers.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'self' 'unsafe-inline'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	// The page that asks for a token needs these too.
	if pages.ServeStatic(w, r) {
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)

	// Refused requests count too, so that a token cannot be guessed quickly.
	caller, err := s.identify(r)
	switch wait := s.limiter.Wait(caller, r, time.Now()); {
	case wait > 0:
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
		s.fail(w, r, errorf(http.StatusTooManyRequests, "the limit is %g requests a second for each caller; the server's --%s sets it", s.config.rate, rateFlag))
	case err != nil:
		if statusOf(err) == http.StatusUnauthorized {
			header.Set("WWW-Authenticate", `Basic realm="gpucast", charset="UTF-8"`)
			header.Add("WWW-Authenticate", `Bearer realm="gpucast"`)
		}
		s.fail(w, r, err)
	case s.followsLink(r, caller):
		s.keepToken(w, r)
	case s.origins.Check(r) != nil:
		s.fail(w, r, errorf(http.StatusForbidden, "another site's page may not send this request"))
	default:
		s.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), viewKey{}, s.names.ViewOf(caller))))
	}
}

// handle routes a pattern to callers with at least a role.
func (s *Server) handle(pattern string, least access.Role, answer func(call) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		view, _ := r.Context().Value(viewKey{}).(access.View) // With none, there is no role.
		var err error
		switch {
		case least == access.Agent && view.Role > access.Adviser:
			err = errorf(http.StatusForbidden, "this needs the token of the server's --%s", agentTokenFlag)
		case view.Role == least || (view.Role > least && least != access.Agent):
			err = answer(call{r, view, w})
		case view.Role == access.Agent:
			err = errorf(http.StatusForbidden, "this token is only for POST /v1/samples")
		case view.Role == access.Adviser:
			err = errorf(http.StatusForbidden, "this token is only for POST /v1/advice")
		default:
			err = errorf(http.StatusForbidden, "this is for admins: the server's own user, root, those in its --%s, or whoever has the token of its --%s", adminsFlag, tokenFlag)
		}
		if err != nil {
			s.fail(w, r, err)
			return
		}
		s.metrics.requests.WithLabelValues("200").Inc()
	})
}

// nowMs returns the present of a cluster: the wall clock, or for a replay the end of its results.
func (s *Server) nowMs(cluster store.Cluster) int64 {
	if s.config.Replay && cluster.TimeMs > 0 {
		return cluster.TimeMs
	}
	return time.Now().UnixMilli()
}

func (s *Server) hasJobs(user string) bool { return s.store.ClusterOf(user) != "" }
