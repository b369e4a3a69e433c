package node_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/gpu"
	"gpucast/agents/node"
	"gpucast/internal/health"
	"gpucast/internal/testkit/streamtest"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const gib = units.GiB

// A card is a GPU that says what it is told to.
type card struct {
	mu      sync.Mutex
	reading gpu.Reading
	err     error
	// hang, if set, holds up every read until it is closed.
	hang  chan struct{}
	reads int
}

func (c *card) Devices() []*schemas.Gpu { return []*schemas.Gpu{c.reading.Gpu} }

func (c *card) Read(bool) ([]gpu.Reading, error) {
	c.mu.Lock()
	hang, r, err := c.hang, gpu.Reading{GpuSample: proto.CloneOf(c.reading.GpuSample), Processes: c.reading.Processes}, c.err
	c.reads, c.reading.Xids = c.reads+1, nil
	c.mu.Unlock()
	if hang != nil {
		<-hang
	}
	return []gpu.Reading{r}, err
}

// hold sets the GiB that are in use, and then each process's id and GiB.
func (c *card) hold(usedGiB int64, processes ...int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading.UsedBytes, c.reading.Processes = new(usedGiB*gib), nil
	for i := 0; i < len(processes); i += 2 {
		c.reading.Processes = append(c.reading.Processes, gpu.Process{PID: int(processes[i]), VRAMBytes: new(processes[i+1] * gib)})
	}
}

// A host is a machine made of files and cards.
type host struct {
	t     *testing.T
	root  string
	cards []*card
	board *health.Board
	agent *node.Agent
	nowMs int64
	all   []*schemas.Record
}

func (h *host) Release() error { return nil }

func (h *host) Count() (int, error) {
	if len(h.cards) == 0 {
		return 0, errors.New("there is no driver")
	}
	return len(h.cards), nil
}

func (h *host) Open(index int) (gpu.Card, error) { return h.cards[index], nil }

func newHost(t *testing.T, cards int) *host {
	h := &host{t: t, root: t.TempDir(), nowMs: streamtest.T0, board: health.NewBoard(slog.New(slog.NewTextHandler(t.Output(), nil)))}
	h.write("proc/stat", fmt.Sprintf("cpu0 1 1 1 1\ncpu1 1 1 1 1\nbtime %d\n", streamtest.T0/1000-100))
	h.write("proc/meminfo", "MemTotal: 1048576 kB\n")
	for i := range cards {
		h.cards = append(h.cards, &card{reading: gpu.Reading{GpuSample: &schemas.GpuSample{Gpu: &schemas.Gpu{Uuid: fmt.Sprint("g", i), CapacityBytes: new(80 * gib)}}}})
	}
	return h
}

func (h *host) start(standalone bool) {
	h.agent = node.New(node.Config{
		Cluster: "c", Node: "n", Proc: filepath.Join(h.root, "proc"), Sys: filepath.Join(h.root, "sys"), Standalone: standalone,
		Poll: time.Second, PollsPerSample: 3, Driver: h, Board: h.board,
	})
}

func (h *host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) write(path, text string) {
	path = filepath.Join(h.root, path)
	h.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func (h *host) remove(path string) { h.must(os.RemoveAll(filepath.Join(h.root, path))) }

// process makes one of root's that started at the host's first poll.
func (h *host) process(pid, parent int, group string, ramGiB int64, arguments ...string) {
	dir, name := fmt.Sprint("proc/", pid, "/"), filepath.Base(arguments[0])
	h.write(dir+"stat", fmt.Sprintf("%d (%s) S %d %s10000 %s", pid, name, parent, strings.Repeat("0 ", 17), strings.Repeat("0 ", 30)))
	h.write(dir+"status", fmt.Sprintf("Uid:\t0\t0\t0\t0\nRssAnon:\t%d kB\nRssFile:\t99999999 kB\n", ramGiB<<20))
	h.write(dir+"comm", name+"\n")
	h.write(dir+"cmdline", strings.Join(arguments, "\x00")+"\x00")
	h.write(dir+"cgroup", group+"\n")
}

// poll takes one reading a second after the last.
func (h *host) poll() []*schemas.Record {
	h.nowMs += 1000
	records := h.agent.Poll(h.nowMs, false)
	for _, r := range records {
		h.must(r.Validate())
	}
	h.all = append(h.all, records...)
	return records
}

// sample polls to the end of the interval.
func (h *host) sample() *schemas.Sample {
	for {
		for _, r := range h.poll() {
			if r.GetSample() != nil {
				return r.GetSample()
			}
		}
	}
}

func inGiB(bytes *int64) string {
	if bytes == nil {
		return "?"
	}
	return fmt.Sprint(float64(*bytes) / float64(gib))
}

// expect compares the next sample with "uuid=used(unattributed) ... | job ram uuid=vram ...".
func (h *host) expect(want string) *schemas.Sample {
	h.t.Helper()
	s := h.sample()
	var words []string
	for _, g := range s.Gpus {
		words = append(words, fmt.Sprintf("%s=%s(%s)%s", g.Gpu.Uuid, inGiB(g.UsedBytes), inGiB(g.UnattributedBytes), g.Status))
	}
	for _, j := range s.Jobs {
		words = append(words, "|", j.JobId, inGiB(j.MemBytes))
		for _, g := range j.Gpus {
			words = append(words, g.Uuid+"="+inGiB(g.VramBytes))
			if g.Preallocated {
				words = append(words, "preallocated")
			}
		}
		if j.Ended {
			words = append(words, "ended")
		}
	}
	if got := strings.Join(words, " "); got != want {
		h.t.Errorf("got  %s\nwant %s", got, want)
	}
	return s
}
