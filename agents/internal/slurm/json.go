package slurm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpucast/agents/internal/scan"
)

var documentStart = regexp.MustCompile(`^\s*\{\s*"(meta"\s*:\s*\{|(jobs|errors|warnings|sinfo)"\s*:\s*\[|(nodes|partitions)"\s*:\s*\[\s*[{\]]|last_(update|backfill)")`)

// IsJSON reports whether the file is what a Slurm command prints with --json.
func IsJSON(f *scan.File) bool { return documentStart.MatchString(f.Head) }

// ReadJSON streams one or more documents, passing on each job, node and partition. It
// returns the Slurm release that wrote the last one, such as "23.11.5", if it says.
func ReadJSON(f *scan.File, job, node, partition func(raw json.RawMessage, line int)) (release string) {
	stream := f.JSON()
	for stream.More() && f.Err() == nil {
		_, err := stream.Token()
		for err == nil && stream.More() && f.Err() == nil {
			var key json.Token
			key, err = stream.Token()
			if err != nil {
				break
			}
			switch key {
			case "jobs":
				f.Fail(stream.Array(job))
			case "nodes":
				f.Fail(stream.Array(node))
			case "partitions":
				f.Fail(stream.Array(partition))
			case "sinfo":
				f.Fail(errors.New("this sinfo output does not describe single nodes; give the output of `scontrol show node`"))
			case "errors":
				f.Fail(stream.Array(func(raw json.RawMessage, line int) {
					f.Doubt(line, fmt.Errorf("the export holds an error from Slurm: %s", scan.Quote(strings.Join(strings.Fields(string(raw)), " "))))
				}))
			case "meta":
				var meta struct{ Slurm struct{ Release string } }
				err = stream.Decode(&meta)
				release = meta.Slurm.Release
			default:
				err = stream.Decode(new(json.RawMessage))
			}
		}
		if err == nil && f.Err() == nil {
			_, err = stream.Token()
		}
		f.Fail(stream.Explain(err))
	}
	return release
}

// Number is a JSON number, or the {set, infinite, number} wrapper of newer
// releases. Null, unset, infinite and Slurm's own marks for those are not Set.
type Number struct {
	Value int64
	Set   bool
	// Mark is Slurm's own mark for no value or for infinity, if the number was one.
	Mark int64
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *Number) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		var wrapper struct {
			Set, Infinite bool
			Number        json.RawMessage
		}
		if err := json.Unmarshal(data, &wrapper); err != nil {
			return err
		}
		err := n.read(wrapper.Number)
		if !wrapper.Set || wrapper.Infinite {
			n.Set, n.Mark = false, 0
		}
		return err
	}
	return n.read(data)
}

func (n *Number) read(data []byte) error {
	text := strings.Trim(string(data), `"`)
	if scan.Missing(text) {
		*n = Number{}
		return nil
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return fmt.Errorf("%s is not a number", scan.Quote(text))
	}
	const noValue32, infinite32 = 0xfffffffe, 0xffffffff
	*n = Number{}
	switch {
	case value == noValue32 || value == infinite32:
		n.Mark = int64(value)
	case value >= 0 && value < 1<<62:
		n.Value, n.Set = int64(value), true
	}
	return nil
}

// String returns the number's digits, or "" when it is not set.
func (n Number) String() string {
	if !n.Set {
		return ""
	}
	return strconv.FormatInt(n.Value, 10)
}

// Words is a JSON string, or the list of strings of newer releases.
type Words []string

// UnmarshalJSON implements json.Unmarshaler.
func (w *Words) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*w = make(Words, 1)
		return json.Unmarshal(data, &(*w)[0])
	}
	return json.Unmarshal(data, (*[]string)(w))
}
