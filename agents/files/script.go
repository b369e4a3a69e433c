package files

import (
	"errors"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/schemas"
)

// ParseScript is [ReadScript] for a script in memory. Each option is one of sbatch's,
// such as "--mem=16G", and overrides the script's #SBATCH lines as on a command line.
// The job has no name unless one of them gives it one.
func ParseScript(text string, options []string) (*schemas.Job, error) {
	if strings.ContainsRune(text, 0) {
		return nil, errors.New("it holds a NUL character, so it is not a batch script")
	}
	// Once decoded, the text cannot be taken for a compressed file.
	job, err := scriptJob(plain.Decode(text))
	if err != nil {
		return nil, err
	}
	source := job.Script
	if len(options) > 0 {
		job, err = scriptJob(headerOf(source) + directivesOf(options))
		if err != nil {
			return nil, err
		}
	}
	script.Attach(job, source)
	return job, nil
}

func scriptJob(text string) (*schemas.Job, error) {
	f, err := scan.Open(strings.NewReader(text), scan.Options{})
	if err != nil {
		return nil, err
	}
	job, err := slurm.ReadScript(f)
	return job, errors.Join(err, f.Close())
}

// headerOf returns the lines before a script's first command.
func headerOf(script string) string {
	length := 0
	for line := range strings.Lines(script) {
		if trimmed := strings.TrimSpace(line); trimmed != "" && trimmed[0] != '#' {
			break
		}
		length += len(line)
	}
	return script[:length]
}

func directivesOf(options []string) string {
	var text strings.Builder
	for _, option := range options {
		text.WriteString("#SBATCH " + strings.Join(strings.Fields(plain.Decode(option)), " ") + "\n")
	}
	return text.String()
}
