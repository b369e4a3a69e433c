package advise

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpucast/internal/advice"
	"gpucast/internal/app/session"
	"gpucast/internal/plain"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

func TestAServersCardsAreThoseThatAreHealthyAndMeasured(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"items": [
{"name": "a", "gpus": [{"uuid": "faulty", "fault": "lost", "capacity_bytes": 80, "used_bytes": 0}, {"uuid": "unmeasured", "capacity_bytes": 80, "used_bytes": null},
  {"uuid": "good", "capacity_bytes": 80, "used_bytes": 30}]},
{"name": "b", "silent": true, "gpus": [{"uuid": "stale", "capacity_bytes": 80, "used_bytes": 0}]}]}`))
	}))
	defer server.Close()
	cards, err := Server{Context: t.Context(), Client: &client.Client{URL: server.URL}}.cards("")
	if err != nil || len(cards) != 1 || fmt.Sprintln(cards[0].Node, cards[0].Index, cards[0].UUID, cards[0].FreeBytes) != "a 2 good 50\n" {
		t.Errorf("got %v and %v", cards, err)
	}
}

// The sizing operator words the reason that a command's advice leaves out, so this asks the real one.
func TestOnlyARequestIsToldWhatACutKeeps(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	history, script := filepath.Join(dir, "jobs.csv"), filepath.Join(dir, "fit.py")
	check(t, os.WriteFile(script, []byte("#SBATCH --mem=64G --gpus=1\npython fit.py\n"), 0o600))
	check(t, os.WriteFile(history, []byte(`job_id,user,name,start,end,gpus,mem_request_bytes,peak_mem_bytes,script
1,ann,fit.py,1767571200,1767574800,1,64G,1G,python fit.py
`), 0o600))
	evidence := &History{Session: session.New(t.Context(), io.Discard, io.Discard), Paths: []string{history}}
	onScript, err := (&Script{Path: script, User: "ann"}).Ask(evidence)
	check(t, err)
	onCommand, err := (&Command{Words: []string{"python", "fit.py"}, User: "ann"}).Ask(t.Context(), evidence)
	check(t, err)
	const reason = "that was asked for before"
	if !strings.Contains(onScript.Text(), reason) || strings.Contains(onCommand.Text(), reason) || !onCommand.Mem.Known() {
		t.Errorf("the script is told\n%s\nand the command\n%s", onScript.Text(), onCommand.Text())
	}
}

// FuzzCards wants whatever nvidia-smi prints to be refused, or to be told with nothing that acts on a terminal.
func FuzzCards(f *testing.F) {
	f.Add("0, GPU-1, NVIDIA H100, 3, 81000, Disabled\n1, GPU-2, NVIDIA A100, 0, 40000, Enabled\n")
	f.Add("0, GPU-1, \x1b[2J, 900, -1, [N/A]\n1, GPU-2, NVIDIA GB10, [N/A], [N/A], [N/A]\n")
	f.Fuzz(func(t *testing.T, table string) {
		cards, _ := cardsIn(table)
		for line := range strings.SplitSeq(advice.OnCommand(&schemas.Job{Gpus: new(int32(1))}, nil, cards).Text(), "\n") {
			if line != plain.Text(line) {
				t.Errorf("got %q", line)
			}
		}
	})
}
