// Package slurmcli runs Slurm's commands. No shell is involved, so users' text stays text.
package slurmcli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/plain"
)

const (
	timeout = 5 * time.Minute
	// maxCellBytes cuts free text to what an event may hold. Lists of nodes and tasks are not free text.
	maxCellBytes = 2048
)

// A Runner runs a command and returns its standard output.
type Runner func(ctx context.Context, command string, args ...string) (string, error)

// personal matches the variables by which a user changes what the commands print.
var personal = regexp.MustCompile(`^(SQUEUE|SACCT|SCONTROL)_|^SLURM_(CLUSTERS|JSON|YAML)=`)

// Run is the Runner for the commands on the PATH. Times come as Unix seconds, and arrays' ranges whole.
func Run(ctx context.Context, command string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	c := exec.CommandContext(ctx, command, args...)
	c.Env = append(slices.DeleteFunc(os.Environ(), personal.MatchString), "TZ=UTC", "SLURM_TIME_FORMAT=%s", "SLURM_BITSTR_LEN=0")
	c.Stdout = &stdout
	c.Stderr = &stderr
	c.WaitDelay = time.Second
	err := c.Run()
	switch message := strings.Join(strings.Fields(stderr.String()), " "); {
	case errors.Is(err, exec.ErrNotFound):
		return "", health.Permanent(fmt.Errorf("%s is not on the PATH; run this on a machine with Slurm's commands", command))
	case err != nil && message != "":
		return "", fmt.Errorf("%s: %.300s", command, strings.TrimPrefix(message, command+": "))
	case err != nil:
		return "", fmt.Errorf("%s: %w", command, errors.Join(err, ctx.Err()))
	}
	return stdout.String(), nil
}

// A Row has a job's or a step's values by column, in lower case.
type Row = map[string]string

// Queue lists jobs with squeue. The columns are those of its -O.
func (run Runner) Queue(ctx context.Context, columns []string, args ...string) ([]Row, error) {
	delimiter := newDelimiter()
	format := strings.Join(columns, ":"+delimiter+",") + ":" + delimiter
	return run.table(ctx, columns, delimiter, "squeue", append([]string{"--all", "--noheader", "--Format=" + format}, args...))
}

// Accounts lists every user's jobs and steps with sacct, requeued ones too.
func (run Runner) Accounts(ctx context.Context, columns []string, args ...string) ([]Row, error) {
	delimiter := newDelimiter()
	return run.table(ctx, columns, delimiter, "sacct", append([]string{
		"--allusers", "--duplicates", "--noheader", "--noconvert", "--parsable", "--delimiter=" + delimiter, "--format=" + strings.Join(columns, ","),
	}, args...))
}

// newDelimiter returns one that no job's name can hold, since Slurm escapes nothing.
func newDelimiter() string { return fmt.Sprintf("\x1f%x\x1f", rand.Uint64()>>16) }

func (run Runner) table(ctx context.Context, columns []string, delimiter, command string, args []string) ([]Row, error) {
	text, err := run(ctx, command, args...)
	if err != nil {
		return nil, err
	}
	cells := strings.Split(text, delimiter)
	if rest := cells[len(cells)-1]; strings.TrimSpace(rest) != "" || (len(cells)-1)%len(columns) != 0 {
		// The text is not quoted, since it may name jobs and anyone may read a source's troubles.
		return nil, fmt.Errorf("%s did not print the %d columns that were asked for; is it a wrapper that changes the output?", command, len(columns))
	}
	names := strings.Split(strings.ToLower(strings.Join(columns, ",")), ",")
	var rows []Row
	for cells := range slices.Chunk(cells[:len(cells)-1], len(columns)) {
		row := make(Row, len(columns))
		cells[0] = strings.TrimLeft(cells[0], "\n")
		for i, cell := range cells {
			if names[i] == "name" || names[i] == "jobname" {
				cell = cell[:min(len(cell), maxCellBytes)]
			}
			if cell == "(null)" {
				cell = "" // That is how squeue spells an account, a QOS or a comment that is not set.
			}
			row[names[i]] = plain.Decode(cell)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Date spells a time for sacct's -S and -E.
func Date(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04:05") }

// Settings returns the controller's configuration, all in lower case.
func (run Runner) Settings(ctx context.Context) (map[string]string, error) {
	text, err := run(ctx, "scontrol", "show", "config")
	return ParseSettings(text), err
}

// ParseSettings reads the lines of a 'show config', all in lower case.
func ParseSettings(text string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(strings.ToLower(text)) {
		name, value, _ := strings.Cut(line, "=")
		settings[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return settings
}
