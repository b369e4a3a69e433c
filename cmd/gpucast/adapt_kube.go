package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"gpucast/agents/kube"
	"gpucast/internal/app/session"
	"gpucast/internal/config"
	"gpucast/internal/health"
	"gpucast/schemas"
	"gpucast/sinks/adapt"
	kubesink "gpucast/sinks/kube"
)

// kubePollEvery is how often the API is asked for placements where there is no Kafka.
const kubePollEvery = 250 * time.Millisecond

type adaptKubeFlags struct {
	adaptFlags
	extenderAddress, webhookAddress string
	certFile, keyFile               string
	kubeconfig, userLabel           string
	wait                            config.Duration
}

func newAdaptKube() *cobra.Command {
	f := &adaptKubeFlags{wait: config.Duration(time.Second)}
	command := &cobra.Command{
		Use:   "kube",
		Short: "Serve a scheduler extender, and a webhook that sets GPU memory",
		Long: `Answer kube-scheduler at /filter and /prioritize, so that it prefers the advised nodes. Pods of the
namespaces that are listed are held to those nodes and, with --webhook-listen, have their GPU
memory for HAMi, KAI or Volcano cut to what is recommended. Once a cut pod has failed, the next pod
of its work keeps its own request.

Neither port asks for credentials, so give each an address that only the control plane can reach.

A pod with the annotation gpucast/apply: "false" is neither held nor changed.`,
		Example: `  gpucast adapt kube --brokers kafka1:9092
  gpucast adapt kube --config /etc/gpucast/gpucast.yaml --apply-namespaces vision --audit-file audit.jsonl --webhook-listen 127.0.0.1:8443`,
		Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(s *session.Session, _ []string) error { return adaptKube(s, f) }),
	}
	f.register(command)
	registerKubeconfig(command, &f.kubeconfig)
	registerUserLabel(command, &f.userLabel)
	flags := command.Flags()
	flags.StringSliceVar(&f.policy.Accounts, "apply-namespaces", nil, "`NAMESPACES` whose pods are held to the advice")
	flags.StringVar(&f.extenderAddress, "extender-listen", "127.0.0.1:8888", "`ADDRESS` for kube-scheduler's calls")
	flags.Var(&f.wait, "extender-wait", "how long a new pod may wait for its advice; after one wait in vain, none does for a minute, unless advice comes")
	flags.StringVar(&f.webhookAddress, "webhook-listen", "off", "`ADDRESS` for the API server's calls to /mutate; it needs --server")
	flags.StringVar(&f.certFile, "webhook-tls-cert", "", "PEM `FILE` with the webhook's certificate")
	flags.StringVar(&f.keyFile, "webhook-tls-key", "", "PEM `FILE` with its key")
	return command
}

func adaptKube(s *session.Session, f *adaptKubeFlags) error {
	a, err := openAdapter(s, &f.adaptFlags)
	if err != nil {
		return err
	}
	if time.Duration(f.wait) > 4*time.Second {
		return session.Usagef("--extender-wait must be at most 4s, since the scheduler gives up after 5s")
	}
	stopped, stop := s.UntilStopped()
	defer stop()
	group, ctx := errgroup.WithContext(stopped)
	f.cluster = cmp.Or(f.cluster, schemas.DefaultName)
	if err := f.probes.Start(ctx, group, a.board, newRegistry(a.guard)); err != nil {
		return err
	}
	if f.webhookAddress != "off" {
		if err := f.serveWebhook(ctx, group, a); err != nil {
			return err
		}
	}
	extender, mux := &kubesink.Extender{Book: adapt.NewBook(f.cluster), Policy: f.policy, Log: a.board.Log, Wait: time.Duration(f.wait)}, http.NewServeMux()
	extender.Route(mux)
	if a.guard != nil {
		extender.Audit = a.guard.Audit
	}
	if err := serveCalls(ctx, group, a, "extender", f.extenderAddress, mux, nil); err != nil {
		return err
	}
	group.Go(func() error { return a.follow(ctx, extender.Book, kubePollEvery) })
	return group.Wait()
}

func (f *adaptKubeFlags) serveWebhook(ctx context.Context, group *errgroup.Group, a adapter) error {
	if a.server == nil || a.guard == nil || f.certFile == "" || f.keyFile == "" {
		return session.Usagef("--webhook-listen needs --server, --apply-namespaces, --webhook-tls-cert and --webhook-tls-key")
	}
	secure, err := config.ServerTLS(f.certFile, f.keyFile)
	if err != nil {
		return session.Usagef("--webhook-tls-cert and --webhook-tls-key: %w", err)
	}
	api, err := kube.Connect(f.kubeconfig)
	if err != nil {
		return session.Usage(err)
	}
	webhook := &kubesink.Webhook{Advise: a.server.Advise, Cluster: f.cluster, UserLabel: f.userLabel, Policy: f.policy, Audit: a.guard.Audit, Log: a.board.Log}
	mux, check := http.NewServeMux(), a.board.Add("pods")
	webhook.Route(mux)
	group.Go(func() error {
		var running sync.WaitGroup
		defer running.Wait()
		outcomes := kubesink.NewOutcomes(f.policy, a.guard, func(pod *corev1.Pod) error { return api.Evict(ctx, pod) })
		api.WatchPods(ctx, &running, check, outcomes.See)
		for wait := time.Duration(0); health.Sleep(ctx, wait); wait = time.Minute {
			outcomes.Sweep(time.Now())
		}
		return nil
	})
	return serveCalls(ctx, group, a, "webhook", f.webhookAddress, mux, secure)
}

func serveCalls(ctx context.Context, group *errgroup.Group, a adapter, name, address string, handler http.Handler, secure *tls.Config) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("--%s-listen: %w", name, err)
	}
	a.board.Log.Info("listening", name, listener.Addr().String())
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{Handler: handler, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	context.AfterFunc(ctx, func() { _ = server.Close() }) // Serve reports what matters.
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return nil
}
