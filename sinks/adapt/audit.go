package adapt

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// The actions of the audit trail.
const (
	// Applied is written before the change is made, and Refused follows it if the scheduler would not make it.
	Applied = "applied"
	Refused = "refused"
	DryRun  = "dry_run"
	Undone  = "undone"
	// PutBack says that a cut has killed a job. It is written before the job is made to run again with its own request.
	PutBack = "put_back"
	// Counted records the outcome of a job, changed or not, for the automatic stop.
	Counted = "counted"
	// Ended says that a changed job is no longer waiting or running.
	Ended = "ended"
	// Nothing is applied between Stopped and Resumed.
	Stopped = "stopped"
	Resumed = "resumed"
)

// An Entry is a line of the audit trail.
type Entry struct {
	Time   time.Time `json:"time"`
	Action string    `json:"action"`
	// Key tells the job from any other, and Job is how the scheduler spells it.
	Key     string `json:"key,omitempty"`
	Job     string `json:"job,omitempty"`
	Account string `json:"account,omitempty"`
	FromMiB int64  `json:"from_mib,omitempty"`
	ToMiB   int64  `json:"to_mib,omitempty"`
	// PerCPU says that the amounts are a Slurm job's memory per CPU, and not per node.
	PerCPU bool   `json:"per_cpu,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Workloads are the keys under which a cut, or how it went, is remembered for later pods and tasks.
	Workloads []string `json:"workloads,omitempty"`

	// These are of a Counted entry. Changed says that the job ran with a cut request.
	Outcome Outcome   `json:"outcome,omitempty"`
	Changed bool      `json:"changed,omitempty"`
	EndTime time.Time `json:"end_time,omitzero"`
}

// HasCut reports whether the entry is of a cut that was made, and has not been undone.
func (e Entry) HasCut() bool { return e.Action == Applied || e.Action == PutBack }

// An Audit is a file of entries that only grows. Other processes may add to it. It is safe for concurrent use.
type Audit struct {
	mu   sync.Mutex
	file *os.File
	// offset is how much has been read, and torn is true if what follows is part of a line.
	offset int64
	torn   bool
	// open has the latest entry of each job that has not ended.
	open      map[string]Entry
	stopped   bool
	tally     tally
	workloads workloads
}

// OpenAudit opens a trail, or makes one if create is true.
func OpenAudit(path string, create bool) (*Audit, error) {
	flags := os.O_RDWR | os.O_APPEND
	if create {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	a := &Audit{file: file, open: map[string]Entry{}}
	if err := a.read(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return a, nil
}

// Close closes the file.
func (a *Audit) Close() error { return a.file.Close() }

func (a *Audit) read() error {
	for lines := bufio.NewReader(io.NewSectionReader(a.file, a.offset, 1<<62)); ; {
		line, err := lines.ReadBytes('\n')
		// A crash may leave part of an entry, whose change was never made. Anything else is not a trail.
		if len(line) > 0 && line[0] != '{' && line[0] != '\n' && json.Unmarshal(line, new(Entry)) != nil {
			return fmt.Errorf("%s is not an audit trail: it has a line that is not JSON", a.file.Name())
		}
		a.torn = len(line) > 0
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var e Entry
		_ = json.Unmarshal(line, &e) // Part of an entry has no action.
		a.offset += int64(len(line))
		a.take(e)
	}
}

// take brings what is known up to date with the next entry. An adapter keeps nothing else, so a restart forgets nothing.
func (a *Audit) take(e Entry) {
	switch e.Action {
	case Stopped, Resumed:
		a.stopped = e.Action == Stopped
		// The failures that led to a stop must not lead to another once it is lifted.
		a.tally.changed = window{closedThrough: e.Time}
	case Counted:
		a.tally.add(e)
		a.workloads.add(e)
	case Ended:
		delete(a.open, e.Key)
	case Applied, Refused, DryRun, Undone, PutBack:
		a.open[e.Key] = e
		a.workloads.add(e)
	}
}

// Write adds an entry durably.
func (a *Audit) Write(e Entry) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	e.Time = time.Now().UTC().Truncate(time.Millisecond)
	line, err := json.Marshal(e)
	if err := cmp.Or(err, a.read()); err != nil {
		return err
	}
	if a.torn {
		line = append([]byte("\n"), line...)
	}
	_, err = a.file.Write(append(line, '\n'))
	return cmp.Or(err, a.file.Sync(), a.read())
}

// Stopped reports whether applying is stopped. It is if the trail cannot be read.
func (a *Audit) Stopped() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.read() != nil || a.stopped
}

// Latest returns a job's latest entry. It has no action if there is none, or the job has ended.
func (a *Audit) Latest(key string) Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.open[key]
}

// Open returns the latest entry of each job that has not ended.
func (a *Audit) Open() []Entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Values(a.open))
}
