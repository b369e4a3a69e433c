package request

import (
	"regexp"
	"strings"
)

// steps is what a script's srun commands ask for themselves. A step that asks for more than its job has fails or waits for ever.
//
// Options often reach srun through a variable, so they are sought all through a script that has srun. One that
// is really another program's can only hold back a cut.
type steps struct {
	// needs has the most that any step asks for, by option: bytes, or a count.
	needs map[string]int64
	// unread has the options with a value that cannot be known without running the script.
	unread map[string]bool
	// sideBySide says that steps may run at once, so that their needs add up.
	sideBySide bool
}

var (
	commentLine = regexp.MustCompile(`(?m)(^|\s)#.*$`)
	srunLine    = regexp.MustCompile(`(?m)^.*\bsrun\b.*$`)
	longNeed    = regexp.MustCompile(`--(mem|mem-per-cpu|mem-per-gpu|cpus-per-task|cpus-per-gpu|ntasks)(?:=|[ \t]+)["']?([^\s"');&|]+)`)
	shortNeed   = regexp.MustCompile(`[\s"'(]-([cn])[ \t]*["']?([\d$][^\s"');&|]*)`)
	// concurrent matches a line that puts a command in the background, or hands it to a program that runs several.
	concurrent = regexp.MustCompile(`(?m)[^&>|]&([^&>]|$)|\b(xargs|parallel)\b`)
	// ofTheJob matches a variable by which Slurm tells a job its own request, and which therefore follows an edit.
	ofTheJob = regexp.MustCompile(`^\$\{?SLURM_(MEM_PER_\w+|CPUS_\w+|NTASKS|NPROCS|JOB_CPUS_PER_NODE)(:-\w+)?\}?M?$`)
)

func stepsOf(script string) *steps {
	s := &steps{needs: map[string]int64{}, unread: map[string]bool{}}
	if !strings.Contains(script, "srun") {
		return s
	}
	commands := strings.ReplaceAll(commentLine.ReplaceAllString(script, ""), "\\\n", " ")
	calls := strings.Join(srunLine.FindAllString(commands, -1), "\n")
	if calls == "" {
		return s
	}
	s.sideBySide = concurrent.MatchString(commands)
	for _, match := range longNeed.FindAllStringSubmatch(commands, -1) {
		s.add(match[1], match[2])
	}
	for _, match := range shortNeed.FindAllStringSubmatch(calls, -1) {
		s.add(map[string]string{"c": "cpus-per-task", "n": "ntasks"}[match[1]], match[2])
	}
	return s
}

func (s *steps) add(name, value string) {
	if ofTheJob.MatchString(value) {
		return
	}
	amount := countOf(value)
	valid := amount > 0
	if strings.HasPrefix(name, "mem") {
		amount, valid = bytesOf(value)
	}
	s.needs[name] = max(s.needs[name], amount)
	s.unread[name] = s.unread[name] || !valid
}

func (s *steps) gives(name string) bool { return s.needs[name] > 0 || s.unread[name] }

// outgrowMem returns the option by which a step might not fit in so much RAM per node, or "".
func (s *steps) outgrowMem(bytes int64, cpusPerNode, gpusPerNode float64) string {
	times := []float64{1, cpusPerNode, gpusPerNode}
	for i, o := range memOptions {
		if s.gives(o.name) && (s.unread[o.name] || s.sideBySide || float64(s.needs[o.name])*times[i] > float64(bytes)) {
			return "--" + o.name
		}
	}
	return ""
}

// outgrowCPUs reports whether a step might not fit in so many CPUs, or would get less RAM with them.
func (s *steps) outgrowCPUs(cpus int64) bool {
	if s.sideBySide || s.unread["cpus-per-task"] || s.unread["ntasks"] || s.gives("cpus-per-gpu") || s.gives("mem-per-cpu") {
		return true
	}
	return max(1, s.needs["cpus-per-task"])*max(1, s.needs["ntasks"]) > cpus
}
