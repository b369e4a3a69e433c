package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

// FuzzFile wants a file to be refused by name, or to set no length of time below zero. It never wins over a flag.
func FuzzFile(f *testing.F) {
	f.Add("brokers: [a, b]\nnode-count: 2\nhistory: 2w\ntls: true\n")
	f.Add("\ufeffnode-count: &n 0x10\r\nbrokers: *n\r\nhistory: 1h30m\r\n")
	f.Add("? [a]\n: {b: c}\n---\n")
	path := filepath.Join(f.TempDir(), "settings.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.Register(flags)
		flags.StringSlice("brokers", nil, "")
		flags.Bool("tls", false, "")
		count, history := flags.Int("node-count", 0, ""), config.Duration(0)
		flags.Var(&history, "history", "")
		if flags.Parse([]string{"--node-count=7", "--config=" + path}) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot set up")
		}
		err := config.Apply(flags, config.Names(flags), nil)
		if *count != 7 || history < 0 || (err != nil && !strings.HasPrefix(err.Error(), path+": ")) {
			t.Fatalf("got %d, %v and %v", *count, &history, err)
		}
	})
}
