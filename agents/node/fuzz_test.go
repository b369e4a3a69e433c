package node

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzProc wants any text in a process's files to be survived, and no name that a process gives itself to shift its other fields.
func FuzzProc(f *testing.F) {
	f.Add("python")
	f.Add("a) Z 1 (b\n")
	f.Add("Name:\tx\nRssAnon:\t  12 kB\nRssShmem:\tkB\n")
	p := &procReader{root: f.TempDir()}
	if err := os.Mkdir(filepath.Join(p.root, "7"), 0o700); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string) {
		write := func(name, text string) {
			if err := os.WriteFile(filepath.Join(p.root, "7", name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("stat", text)
		write("status", text)
		p.process(7)
		if p.memBytes(7) != nil && !strings.Contains(text, "\nRss") {
			t.Fatal("it found memory where none is stated")
		}
		name := text[:min(len(text), 64)]
		write("stat", "7 ("+name+") S 3"+strings.Repeat(" 0", 17)+" 500 0\n")
		if got, ok := p.process(7); !ok || got != (process{7, 3, name, 500}) {
			t.Fatalf("got %v, %t", got, ok)
		}
	})
}

// FuzzSlurmConf wants a cluster's name to be one word of the file.
func FuzzSlurmConf(f *testing.F) {
	f.Add("# ClusterName=old\nInclude slurm.conf\nclustername = \"HPC\" # ours\n")
	f.Add("Include slurm.conf\nInclude missing.conf\n")
	path := filepath.Join(f.TempDir(), "slurm.conf")
	f.Fuzz(func(t *testing.T, text string) {
		// An Include must not lead to this machine's own files.
		if strings.Contains(text, "/") {
			return
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if name := readClusterName(path, 2); !strings.Contains(text, name) || strings.ContainsAny(name, " \n#\"") {
			t.Fatalf("got %q", name)
		}
	})
}
