package session

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"gpucast/internal/plain"
	"gpucast/internal/units"
)

const (
	// Work that ends sooner than this shows no progress.
	barDelay = 500 * time.Millisecond
	// lineInterval is how often a line is written where there is no terminal for a bar.
	lineInterval = 5 * time.Second
)

// A Progress shows how far long work has come. It is safe for concurrent use.
type Progress struct {
	mu          sync.Mutex
	out         io.Writer
	label       string
	done, total int64
	next        time.Time
	terminal    bool
	bar         *progressbar.ProgressBar
}

// StartProgress begins to show some work on standard error. Its total is -1 for bytes from a pipe.
func (s *Session) StartProgress(label string, total int64) *Progress {
	p := &Progress{out: s.Stderr, label: plain.Text(label), total: total, next: time.Now().Add(lineInterval)}
	if file, isFile := s.Stderr.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		p.terminal, p.next = true, time.Now().Add(barDelay)
	}
	s.progress = p
	return p
}

// Add counts n more steps as done.
func (p *Progress) Add(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += int64(n)
	if p.total >= 0 {
		p.done = min(p.done, p.total)
	}
	now := time.Now()
	if now.Before(p.next) {
		return
	}
	// Failing to show progress is no reason to stop the work.
	if !p.terminal {
		amount := units.Bytes(p.done)
		if p.total > 0 {
			amount = fmt.Sprintf("%d%%", 100*p.done/p.total)
		}
		_, _ = fmt.Fprintf(p.out, "%s: %s\n", p.label, amount)
		p.next = now.Add(lineInterval)
		return
	}
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(p.total, progressbar.OptionSetWriter(p.out), progressbar.OptionSetDescription(p.label),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionClearOnFinish(), progressbar.OptionSetSpinnerChangeInterval(0))
	}
	_ = p.bar.Set64(p.done)
	p.next = now.Add(100 * time.Millisecond)
}

// clear makes room for a message. The bar comes back with the next step.
func (p *Progress) clear() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Finish removes the bar. It must not be called while Add may be.
func (p *Progress) Finish() {
	p.clear()
	p.bar = nil
}

// A progressReader counts what is read from a file.
type progressReader struct {
	io.ReadCloser
	progress *Progress
}

func (r progressReader) Read(b []byte) (int, error) {
	n, err := r.ReadCloser.Read(b)
	r.progress.Add(n)
	return n, err
}

func (r progressReader) Close() error {
	r.progress.Finish()
	return r.ReadCloser.Close()
}
