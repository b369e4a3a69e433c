// Package files reads job history, GPU logs, node inventories and demand series
// from files, recognising each by its content, and replays them as events.
// docs/input.md describes the formats.
package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/encoding"

	"gpucast/agents/internal/jobfile"
	"gpucast/agents/internal/sacct"
	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/smi"
	"gpucast/schemas"
)

// SacctCommand is the sacct call whose output has everything that gpucast can use.
const SacctCommand = sacct.Command

// Options says how to read files. The zero value reads times with no zone as UTC and skips bad rows.
type Options struct {
	// Encoding is for files with no byte-order mark. With nil they are UTF-8.
	Encoding encoding.Encoding
	// Zone is for times that name none.
	Zone *time.Location
	// DateOrder is "dmy" or "mdy" for dates like 01/02/2026. If it is empty, the
	// file must hold a date that settles the matter.
	DateOrder string
	// Columns is what [ParseColumns] returns.
	Columns map[string]string
	// NowMs, if set, is the present. A time days after it makes a bad row.
	NowMs int64
	// Strict fails at the first row that would be skipped or guessed at.
	Strict bool
	// Problem, if set, is told of each such row.
	Problem func(Problem)
	// Open, if set, opens each path in place of the file system, where "-" is standard input.
	Open func(path string) (io.ReadCloser, error)
}

// A Problem is a row that was skipped, or kept on a guess.
type Problem struct {
	File    string
	Line    int
	Cause   string
	Skipped bool
}

// A Source says what came of one file.
type Source struct {
	Name, Kind    string
	Rows, Skipped int
}

// Input is the content of some files.
type Input struct {
	// Jobs has one entry per attempt, in submit order, however many files held it.
	Jobs []*schemas.Job
	// Pods are jobs without times, from a list for the placement backtest. They are not replayed.
	Pods  []*schemas.Job
	Nodes []*schemas.Node
	// Partitions are in the order of the files. A later one replaces an earlier one of its name.
	Partitions []*schemas.Partition
	// Samples are records that hold a sample. One with no cluster is of the jobs' cluster.
	Samples []*schemas.Record
	Series  []Series

	Sources []Source
	// Notes says what was assumed or left out.
	Notes []string

	// spans holds, by cluster, the period that each file of jobs covers.
	spans map[string][]span
	// watched holds, by cluster, the periods in which an agent recorded its jobs.
	watched  map[string][]span
	listings listings
}

// Stored returns an input of jobs in submit order. knownHoursMs has, by cluster, the start of each hour in which all its jobs were seen.
func Stored(jobs []*schemas.Job, knownHoursMs map[string][]int64) *Input {
	in := &Input{Jobs: jobs, watched: map[string][]span{}}
	for cluster, hours := range knownHoursMs {
		for _, ms := range hours {
			in.watched[cluster] = append(in.watched[cluster], span{ms, ms + schemas.HourMs})
		}
	}
	return in
}

// LastMs returns the time of the last thing that happened to any job, or 0 with no jobs.
func (in *Input) LastMs() int64 {
	return lastEventOf(in.Jobs)
}

func lastEventOf(jobs []*schemas.Job) int64 {
	var lastMs int64
	for _, job := range jobs {
		lastMs = max(lastMs, job.LastSeenMs())
	}
	return lastMs
}

// Series is the content of one demand series file.
type Series struct {
	// Cluster is the name under which it is replayed.
	Cluster string
	Names   []string
	// HoursMs holds the start of each hour that has a row, in order.
	HoursMs []int64
	// Values holds each of those hours' values, in the order of Names; nil is missing.
	Values [][]*float64
	// HourZeroMs is the time that stands for hour 0 if the file counts hours, and 0 if it has times.
	HourZeroMs int64
}

// Read reads the files. An error names the file and the cause.
func Read(paths []string, options Options) (*Input, error) {
	var c collection
	for _, path := range paths {
		err := withFile(path, options, func(f *scan.File) error { return c.read(f, path) })
		if err != nil {
			return nil, err
		}
	}
	return c.join(), nil
}

// ParseTime reads one time as a file's would be read, and returns it in Unix milliseconds.
func ParseTime(text string, options Options) (int64, error) {
	f, err := scan.Open(strings.NewReader(""), scan.Options{Zone: options.Zone, DateOrder: options.DateOrder})
	if err != nil {
		return 0, err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	stamp, err := f.Time(text)
	if err == nil && stamp.Early == 0 {
		err = fmt.Errorf("%s is not a time", scan.Quote(text))
	}
	return stamp.Early, err
}

// ParseColumns reads pairs like "queued=submit", which say what a column of a job file or of a log of GPUs is.
func ParseColumns(pairs []string) (map[string]string, error) {
	columns, fields := map[string]string{}, slices.Concat(jobfile.Fields(), smi.Fields())
	for _, pair := range pairs {
		at := strings.LastIndex(pair, "=")
		name, field := scan.Column(pair[:max(0, at)]), scan.Column(pair[at+1:])
		switch {
		case name == "":
			return nil, fmt.Errorf("%q must be a column's name, = and a field, as in queued=submit", pair)
		case !slices.Contains(fields, field):
			return nil, fmt.Errorf("%q is not a field; they are %s", field, strings.Join(fields, ", "))
		case slices.Contains(slices.Collect(maps.Values(columns)), field):
			return nil, fmt.Errorf("two columns are given for %s", field)
		}
		columns[name] = field
	}
	return columns, nil
}

// WriteJobs writes jobs as a job file in JSON Lines.
func WriteJobs(w io.Writer, jobs []*schemas.Job) error { return jobfile.Write(w, jobs) }

func withFile(path string, options Options, read func(*scan.File) error) (err error) {
	defer func() {
		if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
			err = pathErr.Err
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", displayName(path), err)
		}
	}()
	open := options.Open
	if open == nil {
		open = Open
	}
	source, err := open(path)
	if err != nil {
		return err
	}
	defer source.Close() //nolint:errcheck // It was only read.
	f, err := scan.Open(source, scan.Options{
		Columns: options.Columns, Encoding: options.Encoding, Zone: options.Zone, DateOrder: options.DateOrder, NowMs: options.NowMs, Strict: options.Strict,
		Problem: func(line int, cause string, skipped bool) {
			if options.Problem != nil {
				options.Problem(Problem{displayName(path), line, cause, skipped})
			}
		},
	})
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	if strings.TrimSpace(f.Head) == "" {
		return errors.New("it is empty")
	}
	if strings.Count(f.Head, "\x00") > len(f.Head)/100 {
		return errors.New("it is not text, or it is UTF-16 with no byte-order mark and needs --encoding utf-16le or utf-16be")
	}
	return read(f)
}

// Open opens a file, or standard input for "-".
func Open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(os.Stdin), nil
	}
	return os.Open(path)
}

const stdinName = "standard input"

func displayName(path string) string {
	if path == "-" {
		return stdinName
	}
	return path
}
