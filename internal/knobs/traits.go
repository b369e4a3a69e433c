package knobs

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// choosingDirective matches the few directives that choose what a job works on, rather than what it is given.
var choosingDirective = regexp.MustCompile(`^#SBATCH\s.*?((?:--(?:export|chdir|input|container)[\w-]*|-[Di])[=\s]\S+)`)

// WorkOf returns the part of a script that says what the work is. It leaves out comments, and so the request.
func WorkOf(script string) string {
	var work strings.Builder
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") {
			line = choice(line)
		}
		if line != "" {
			work.WriteString(line + "\n")
		}
	}
	return work.String()
}

func choice(comment string) string {
	if match := choosingDirective.FindStringSubmatch(comment); match != nil {
		return match[1]
	}
	return ""
}

// Traits are what a script's knobs show of how far its earlier runs can be trusted.
type Traits struct {
	// Hidden names what holds settings that the script does not show, such as "the file conf.yaml". It is empty if nothing does.
	Hidden string
	// Opaque is set if the script shows no setting of its work beside that.
	Opaque bool
	// CountsCPUs is set if the script starts as many threads or ranks as it has CPUs.
	CountsCPUs bool
}

// argument matches what the script is given on sbatch's command line.
var argument = regexp.MustCompile(`^\$[@*1-9]|[/=]\$[1-9]`)

// TraitsOf returns the traits of a script's knobs, which are given pair by pair. A config hides nothing if it is among the files that were read.
func TraitsOf(names, values, filesRead []string) (t Traits) {
	showsNumber := false
	for i, value := range values {
		if strings.HasPrefix(value, "submitit.") {
			return Traits{Hidden: "submitit's pickle", Opaque: true}
		}
		_, isNumber := Number(value)
		switch {
		case isNumber:
			showsNumber = showsNumber || names[i] != ""
		case IsConfig(names[i], value) && !WasRead(value, filesRead):
			t.Hidden = "the file " + path.Base(value)
		case strings.Contains(value, "$") && argument.MatchString(value):
			t.Hidden = "the arguments given to sbatch"
		}
		t.CountsCPUs = t.CountsCPUs || countsCPUs(value)
	}
	t.Opaque = t.Hidden != "" && !showsNumber
	return t
}

// WasRead reports whether a config is among some files, which are given without their folders. Hydra names one without its extension.
func WasRead(config string, files []string) bool {
	name := path.Base(config)
	return slices.Contains(files, name) || slices.Contains(files, name+".yaml")
}

// IsConfig reports whether a knob names a file of settings.
func IsConfig(name, value string) bool {
	if name == "config" || name == "config file" || name == "config name" || name == "cfg" {
		return true
	}
	// Every nf-core step writes a versions.yml.
	if strings.Contains(name, "out") || path.Base(value) == "versions.yml" {
		return false
	}
	// JSON is left out, since it is data or output more often than settings.
	return slices.Contains([]string{".yaml", ".yml", ".toml", ".cfg", ".ini", ".gin"}, strings.ToLower(path.Ext(value)))
}

func countsCPUs(value string) bool {
	return value == "mpirun" || value == "mpiexec" || strings.Contains(value, "SLURM_CPUS") || strings.Contains(value, "SLURM_JOB_CPUS")
}

// SetsThreads reports whether a knob fixes a number of threads or workers that is above a number of CPUs.
func SetsThreads(names, values []string, cpus float64) bool {
	for i, name := range names {
		isCount := slices.Contains([]string{"t", "p", "j", "np"}, name) || threadWord.MatchString(name)
		if n, ok := Number(values[i]); ok && isCount && n > cpus {
			return true
		}
	}
	return false
}

var threadWord = regexp.MustCompile(`thread|worker|proc|cpu|core|jobs`)

// IsLabel reports whether a knob's number only names something, so that a larger one is no more work.
func IsLabel(name string) bool {
	last := name[strings.LastIndexByte(name, ' ')+1:]
	return slices.Contains([]string{"seed", "port", "id", "fold", "date", "version"}, last)
}

// leastParameters is the least number in a model's name that is taken for its size, and not for a version.
const leastParameters = 1e7

// Parameters returns the size in a model's name, as in model=Qwen2.5-72B, or 0.
func Parameters(name, value string) float64 {
	if !strings.Contains(name, "model") {
		return 0
	}
	size, _ := Number(modelSize.FindString(path.Base(value)))
	if size < leastParameters {
		return 0
	}
	return size
}

var modelSize = regexp.MustCompile(`\d+(\.\d+)?[bBmM]\b`)

// dataFile matches a file's name, and program matches those that hold code.
var (
	dataFile = regexp.MustCompile(`\.[A-Za-z]\w*$`)
	program  = regexp.MustCompile(`(?i)\.(py|sh|r|pl|jl|m|jar|sif|ipynb)$`)
)

// NameOnlyData reports whether there are knobs, and each is a file of data or a part of such a file's name, as a sample's id is.
func NameOnlyData(names, values []string) bool {
	var files []string
	for i, value := range values {
		if dataFile.MatchString(value) && !program.MatchString(value) && !IsConfig(names[i], value) && !strings.Contains(names[i], "model") {
			files = append(files, value)
		}
	}
	for i, value := range values {
		_, isNumber := Number(value)
		// An id may come with a tag, as in SM:sample8.
		id := value[strings.LastIndexByte(value, ':')+1:]
		inFile := slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, id) })
		if isNumber || !inFile || strings.Contains(names[i], "model") {
			return false
		}
	}
	return len(files) > 0
}
