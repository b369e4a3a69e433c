package health_test

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gpucast/internal/health"
)

func TestOnlyADefaultAddressGivesWayToAFreePort(t *testing.T) {
	other, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close() //nolint:errcheck // It was never used.
	taken := other.Addr().String()
	for _, c := range []struct {
		anyPort        bool
		args           []string
		listens, fails bool
	}{
		{anyPort: true, listens: true},
		{anyPort: true, args: []string{"--probes", taken}, fails: true},
		{fails: true},
		{args: []string{"--probes", health.Off}},
	} {
		var log strings.Builder
		flag, set := health.Flag{AnyPort: c.anyPort}, pflag.NewFlagSet("", pflag.ContinueOnError)
		flag.Register(set, "probes", taken)
		if err := set.Parse(c.args); err != nil {
			t.Fatal(err)
		}
		listener, err := flag.Listen(t.Context(), health.NewBoard(slog.New(slog.NewTextHandler(&log, nil))))
		if (listener != nil) != c.listens || (err != nil) != c.fails || (c.fails && !strings.HasPrefix(err.Error(), "--probes: ")) {
			t.Fatalf("%+v: got %v, %v", c, listener, err)
		}
		if listener != nil {
			if err := listener.Close(); err != nil || !strings.Contains(log.String(), "metrics=http://"+listener.Addr().String()+"/metrics") {
				t.Errorf("%+v: it logged %q (%v)", c, log.String(), err)
			}
		}
	}
}
