package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// ReadScript returns the job that sbatch would submit for a batch script: its
// text, and what its #SBATCH lines ask for. The script is never run.
func ReadScript(f *scan.File) (*schemas.Job, error) {
	var text strings.Builder
	options := map[string]string{}
	inHeader := true
	for line, ok := f.Next(); ok; line, ok = f.Next() {
		text.WriteString(line.Text + "\n")
		if text.Len() > scan.MaxRowBytes {
			return nil, fmt.Errorf("the script is longer than %d MiB", scan.MaxRowBytes>>20)
		}
		// sbatch reads directives only down to the first command.
		trimmed := strings.TrimSpace(line.Text)
		inHeader = inHeader && (trimmed == "" || trimmed[0] == '#')
		if directive, found := strings.CutPrefix(line.Text, "#SBATCH"); found && inHeader {
			if err := readDirective(directive, options); err != nil {
				return nil, fmt.Errorf("line %d: %w", line.Number, err)
			}
		}
	}
	if err := f.Err(); err != nil {
		return nil, err
	}
	job := &schemas.Job{Script: text.String(), Name: options["job-name"], Partition: options["partition"], Account: options["account"], Qos: options["qos"]}
	return job, setRequest(f, job, options)
}

var shortOptions = map[byte]string{
	'J': "job-name", 'p': "partition", 'A': "account", 'q': "qos", 'N': "nodes", 'n': "ntasks", 'c': "cpus-per-task", 'G': "gpus", 't': "time",
}

// pastedOption matches the start of an option that a word processor has typeset.
var pastedOption = regexp.MustCompile(`^[–—−]-?[a-zA-Z]`)

// directiveWords splits a #SBATCH line. sbatch knows quotes, backslashes and comments, but none of the shell's other syntax.
func directiveWords(text string) ([]string, error) {
	var words []string
	var word []byte
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text):
			i++
			word = append(word, text[i])
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote = c
		case c == '#' && len(word) == 0:
			return words, nil
		case len(word) == 0 && c >= utf8.RuneSelf && pastedOption.MatchString(text[i:]), strings.HasPrefix(text[i:], "\u00a0-"):
			return nil, errors.New("cannot read the #SBATCH line: it has a no-break space or a long dash, as text from a web page may; type it again")
		case c != ' ' && c != '\t':
			word = append(word, c)
		case len(word) > 0:
			words, word = append(words, string(word)), word[:0]
		}
	}
	if quote != 0 {
		return nil, errors.New("cannot read the #SBATCH line: a quote is never closed")
	}
	if len(word) > 0 {
		words = append(words, string(word))
	}
	return words, nil
}

func readDirective(text string, options map[string]string) error {
	words, err := directiveWords(text)
	if err != nil {
		return err
	}
	for i, word := range words {
		var name, value string
		if long, isLong := strings.CutPrefix(word, "--"); isLong {
			name, value, _ = strings.Cut(long, "=")
		} else if len(word) >= 2 && word[0] == '-' {
			name, value = shortOptions[word[1]], word[2:]
		}
		if value == "" && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		options[name] = value
	}
	return nil
}

func setRequest(f *scan.File, job *schemas.Job, options map[string]string) error {
	var fields scan.Fields
	count := func(option string) int64 {
		least, _, _ := strings.Cut(options[option], "-")
		if n := scan.Take[*int32](&fields, "--"+option)(scan.Whole[int32](f, least)); n != nil {
			return int64(*n)
		}
		return 0
	}
	size := func(option string) *int64 {
		return scan.Take[*int64](&fields, "--"+option)(f.Bytes(options[option], units.MiB))
	}
	nodes := cmp.Or(count("nodes"), 1)
	tasks := cmp.Or(count("ntasks"), count("ntasks-per-node")*nodes, nodes)

	var gpus int64
	for _, source := range []struct {
		option, prefix string
		times          int64
	}{{"gres", "", nodes}, {"gpus-per-task", "gpu:", tasks}, {"gpus-per-node", "gpu:", nodes}, {"gpus", "gpu:", 1}} {
		if value := options[source.option]; value != "" {
			groups := scan.Take[[]GPUGroup](&fields, "--"+source.option)(ParseGRES(source.prefix + value))
			total, models := SumGPUs(groups)
			gpus, job.GpuModelsWanted = int64(total)*source.times, models
		}
	}
	cpus := cmp.Or(count("cpus-per-gpu")*gpus, tasks*cmp.Or(count("cpus-per-task"), 1))
	job.Nodes = new(int32(nodes))
	job.Cpus = new(float64(cpus))
	job.Gpus = new(int32(min(gpus, 1<<30)))
	job.TimeLimitS = scan.Take[*int64](&fields, "--time")(Seconds(options["time"]))

	if perNode := size("mem"); perNode != nil {
		job.MemRequestBytes, job.MemWholeNode = scan.Positive(perNode), *perNode == 0
	} else if perCPU := size("mem-per-cpu"); perCPU != nil {
		job.MemRequestBytes = scan.Positive(new(*perCPU * cpus / nodes))
	} else if perGPU := size("mem-per-gpu"); perGPU != nil {
		job.MemRequestBytes = scan.Positive(new(*perGPU * gpus / nodes))
	}
	return fields.Err
}
