package jobfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"gpucast/schemas"
)

// Write writes jobs as JSON Lines, leaving out what is unknown.
func Write(w io.Writer, jobs []*schemas.Job) error {
	out := bufio.NewWriter(w)
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	for _, job := range jobs {
		line.Reset()
		separator := "{"
		for _, field := range fields {
			value := field.write(job)
			if value == nil {
				continue
			}
			line.WriteString(separator + `"` + field.name + `": `)
			if err := encoder.Encode(value); err != nil {
				return fmt.Errorf("job %s: %w", job.JobId, err)
			}
			line.Truncate(line.Len() - len("\n"))
			separator = ", "
		}
		line.WriteString("}\n")
		if _, err := line.WriteTo(out); err != nil {
			return err
		}
	}
	return out.Flush()
}
