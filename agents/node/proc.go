package node

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A procReader reads the few fields of /proc that are needed every second. A
// general parser would take most of the agent's time. It is not safe for concurrent use.
type procReader struct {
	root   string
	buffer [4096]byte
}

// read returns the start of one of a process's files, until the next call. It is nil if the process is gone.
func (p *procReader) read(pid int, name string) []byte {
	fd, err := syscall.Open(p.root+"/"+strconv.Itoa(pid)+"/"+name, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd) //nolint:errcheck // It was only read.
	n, err := syscall.Read(fd, p.buffer[:])
	if err != nil {
		return nil
	}
	return p.buffer[:n]
}

// command returns a process's name, or "" if it cannot be seen.
func (p *procReader) command(pid int) string { return string(bytes.TrimSpace(p.read(pid, "comm"))) }

type process struct {
	pid, parent int
	name        string
	// startTicks tells it from an earlier process with the same id.
	startTicks int64
}

// process returns a process that has not exited.
func (p *procReader) process(pid int) (process, bool) {
	const stateField, parentField, startField = 0, 1, 19
	text := string(p.read(pid, "stat"))
	// The name may itself hold brackets and spaces.
	from, until := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if from < 0 || until < from {
		return process{}, false
	}
	fields := strings.SplitN(strings.TrimSpace(text[until+1:]), " ", startField+2)
	if len(fields) <= startField || fields[stateField] == "Z" {
		return process{}, false
	}
	parent, parentErr := strconv.Atoi(fields[parentField])
	startTicks, err := strconv.ParseInt(fields[startField], 10, 64)
	return process{pid, parent, text[from+1 : until], startTicks}, parentErr == nil && err == nil
}

// memBytes returns a process's anonymous and shared memory, or nil if it has exited.
func (p *procReader) memBytes(pid int) (memBytes *int64) {
	status := p.read(pid, "status")
	for _, name := range []string{"\nRssAnon:", "\nRssShmem:"} {
		_, rest, _ := bytes.Cut(status, []byte(name))
		value, _, _ := bytes.Cut(rest, []byte("kB"))
		if kib, err := strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64); err == nil {
			memBytes = sum(memBytes, new(kib<<10))
		}
	}
	return memBytes
}

// children lists every process's children.
func (p *procReader) children() map[int][]int {
	children := map[int][]int{}
	entries, _ := os.ReadDir(p.root) // With none, a job is its root alone.
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if found, ok := p.process(pid); ok && found.parent != pid {
				children[found.parent] = append(children[found.parent], pid)
			}
		}
	}
	return children
}
