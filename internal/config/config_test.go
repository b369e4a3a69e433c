package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
	"gpucast/internal/prices"
)

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSources(t *testing.T) {
	for _, c := range []struct{ args, env, file, want string }{
		{"", "", "# nothing\n", "[] 1 0 false"},
		{"", "", "brokers: [a, b]\nnode-count: 2\nhistory: 2w\ntls: true\n", "[a b] 2 336h0m0s true"},
		{"", "", "\ufeffbrokers: a,b\r\nnode-count: '2'\r\n", "[a b] 2 0 false"},
		{"", "GPUCAST_BROKERS=c GPUCAST_NODE_COUNT=3", "brokers: [a, b]\nnode-count: 2\ntls: true", "[c] 3 0 true"},
		{"--brokers=d --node-count=1", "GPUCAST_BROKERS=c GPUCAST_NODE_COUNT=3", "brokers: a", "[d] 1 0 false"},
		{"", "GPUCAST_NODE_COUNT= GPUCAST_ELSEWHERE=x GPUCAST_PORT=tcp://x GPUCAST_WEB_SERVICE_HOST=x GPUCAST_PORT_9464_TCP_ADDR=x", "elsewhere: y", "[] 1 0 false"},

		{"", "GPUCAST_BROKER=secret", "", "the variable GPUCAST_BROKER is not a setting; did you mean GPUCAST_BROKERS?"},
		{"", "GPUCAST_NODE_COUNT=secret", "", "GPUCAST_NODE_COUNT must be a whole number"},
		{"", "", "tls: true\nnode_count: 2", `line 2: "node_count" is not a setting; did you mean node-count?`},
		{"", "", "password: secret", `line 1: "password" is not a setting`},
		{"", "", "tls: secret", "line 1: tls must be true or false"},
		{"", "", "history: -1h", "line 1: history must be a length of time, such as 90s, 12h or 4w"},
		{"", "", "prices: mem=0.004", "line 1: prices must be hourly prices, such as h200=4,cpu=0.02,mem=0.004G"},
		{"", "", "tls: true\ntls: false", "line 2: tls is set twice"},
		{"", "", "brokers:\n", "line 1: brokers needs a value, or a list of values"},
		{"", "", "tls: {on: true}", "line 1: tls needs a value, or a list of values"},
		{"", "", "config: other.yaml", "line 1: one file cannot name another"},
		{"", "", "tls=true", `it must hold lines of "name: value"`},
		{"", "", "tls: true\n---\ntls: false", "it must hold one YAML document"},
		{"", "", "tls: [", "did not find expected node content"},
		{"", "", strings.Repeat("#", 1<<21), "it is over 1 MiB"},
		{"--config=/no/such/file", "", "", "/no/such/file: no such file or directory"},
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		flags.String(config.FileFlag, "", "")
		var history config.Duration
		flags.Var(&history, "history", "")
		flags.Var(new(prices.List), "prices", "")
		brokers, nodes, tls := flags.StringSlice("brokers", nil, ""), flags.Int("node-count", 1, ""), flags.Bool("tls", false, "")
		if err := flags.Parse(strings.Fields(c.args)); err != nil {
			t.Fatal(err)
		}
		err := config.Apply(flags, []string{"brokers", "config", "elsewhere", "history", "node-count", "prices", "tls"}, append(strings.Fields(c.env), "GPUCAST_CONFIG="+write(t, c.file)))
		got := fmt.Sprint(*brokers, *nodes, &history, *tls)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) || strings.Contains(got, "secret") {
			t.Errorf("%.200v: got %s", c, got)
		}
	}
}

func TestASecretIsReadHoweverItWasSaved(t *testing.T) {
	for text, want := range map[string]string{"p w": "p w", "\npw\n \n": "pw", "\ufeffpw\r\n": "pw", "\xff\xfep\x00w\x00\r\x00\n\x00": "pw", "\n": "", "user\npw\n": ""} {
		if got, err := config.ReadSecret("flag", write(t, text)); (err != nil) != (want == "") || (err == nil && got != want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	if _, err := config.ReadSecret("flag", "hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a password in place of its file gave %v", err)
	}
}
