package request

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/internal/workload"
	"gpucast/schemas"
)

// A dialect is the kind of line that gives an option.
type dialect string

const (
	sbatch dialect = "#SBATCH"
	pbs    dialect = "#PBS"
	bsub   dialect = "#BSUB"
)

// A setting is the value of one of sbatch's options, and where it was given.
type setting struct {
	word
	dialect dialect
	// inherited says that it was given for an earlier component of a heterogeneous job.
	inherited bool
}

// A component is a script's request, or that of one part of a heterogeneous job.
type component struct {
	// settings are by sbatch's long names.
	settings map[string]setting
	// addAt is where in the text a new directive goes, or -1 where there is no text.
	addAt int
	// next is the following component, if any.
	next  *component
	steps *steps
	// heterogeneous says that there are other components.
	heterogeneous bool
}

// passedOn are the options, of those that matter here, which a component takes from the one before unless it has its own.
var passedOn = []string{"account", "comment", "job-name", "mem", "qos", "signal", "time", "time-min"}

// readScript reads the directives as sbatch does: #SBATCH, then #BSUB or #PBS, then the command line. The last value wins.
func (d *Document) readScript(lines []line, commandLine []string) error {
	header := headerOf(lines)
	components, err := d.readDirectives(header)
	if err != nil {
		return err
	}
	given, err := d.readCommandLine(commandLine)
	if err != nil {
		return err
	}
	var foreign map[string]setting
	if !components[0].has("ignore-pbs") && !given.has("ignore-pbs") {
		foreign, err = readForeign(lines)
		if err != nil {
			return err
		}
	}
	source := joinLines(lines)
	if len(lines) == len(d.text.lines) {
		// Its hash must be the one that a collector would give the same bytes.
		source = plain.Decode(string(d.text.file))
	}
	published := &schemas.Job{}
	script.Attach(published, source)
	ownSteps := stepsOf(joinLines(lines))
	for i, c := range components {
		c.steps, c.heterogeneous = ownSteps, len(components) > 1
		if i > 0 {
			c.follow(components[i-1])
		}
		d.override(c, foreign)
		if i == 0 {
			// Slurm's filter passes on all of the first component's options, the script's own among them.
			maps.DeleteFunc(given.settings, func(name string, s setting) bool {
				return c.has(name) && sameValue(name, c.settings[name].text, s.text)
			})
		}
		d.override(c, given.settings)
		job, err := c.job()
		if err != nil {
			return err
		}
		job.Script, job.ScriptHash = published.Script, published.ScriptHash
		job.WorkloadKey = workload.Key(c.settings["comment"].text, job.Name, source)
		part := &Part{Job: job, planner: c}
		if c.heterogeneous {
			job.Part = new(int32(i))
			part.Label = fmt.Sprint("component ", i)
		}
		d.Parts = append(d.Parts, part)
	}
	d.checkScriptFile(lines)
	d.warnOfIgnored(lines, len(header))
	return nil
}

// headerOf returns the lines before the first command.
func headerOf(lines []line) []line {
	for i, l := range lines {
		trimmed := strings.TrimLeft(l.text, " \t")
		if trimmed != "" && trimmed[0] != '#' {
			return lines[:i]
		}
	}
	return lines
}

// directiveStart matches #SBATCH and the old spelling that sbatch still takes.
var directiveStart = regexp.MustCompile(`^#(SBATCH|SLURM)`)

// readDirectives returns the components that the #SBATCH lines describe.
func (d *Document) readDirectives(header []line) ([]*component, error) {
	components := []*component{{}}
	words := [][]word{nil}
	for i, l := range header {
		start := directiveStart.FindString(l.text)
		if start == "" && (i > 0 || !strings.HasPrefix(l.text, "#!")) {
			continue
		}
		var own []word
		if start != "" {
			var err error
			own, err = wordsOf(l, len(start))
			if err != nil {
				return nil, err
			}
		}
		separator := slices.IndexFunc(own, func(w word) bool { return strings.EqualFold(w.text, "hetjob") || strings.EqualFold(w.text, "packjob") })
		switch {
		case separator == 0 && len(components) == maxParts:
			return nil, own[0].errorf("a heterogeneous job may have at most %d components", maxParts)
		case separator == 0:
			components, words = append(components, &component{}), append(words, nil)
		}
		if separator >= 0 {
			if len(own) > 1 {
				d.warn("sbatch ignores the end of line %d: %q must be on a line of its own", l.number, own[separator].text)
			}
			own = own[:separator]
		}
		last := len(components) - 1
		words[last] = append(words[last], own...)
		components[last].addAt = min(l.end()+1, len(d.text.string))
	}
	for i, c := range components {
		if err := d.take(c, words[i]); err != nil {
			return nil, err
		}
	}
	return components, nil
}

func (d *Document) readCommandLine(options []string) (*component, error) {
	var words []word
	for _, text := range options {
		own, err := wordsOf(line{text: strings.Join(strings.Fields(strings.ToValidUTF8(text, "?")), " ")}, 0)
		if err != nil {
			return nil, err
		}
		words = append(words, own...)
	}
	given := &component{}
	return given, d.take(given, words)
}

// take gives a component the options in some words.
func (d *Document) take(c *component, words []word) error {
	options, err := sbatchGrammar.parse(words)
	if err != nil {
		return err
	}
	c.settings = map[string]setting{}
	for _, o := range options {
		// Pyxis, which many GPU clusters have, adds the options for containers.
		if o.unknown && !strings.Contains(o.name, "container-") {
			d.fault("%s: sbatch refuses --%.60s, unless a plugin of this site's adds that option", o.value.where(), o.name)
		}
		if o.name == "tasks-per-node" {
			o.name = "ntasks-per-node"
		}
		// sbatch checks each value as it comes, even one that a later line replaces.
		if err := checkValue(o.name, o.value); err != nil {
			return err
		}
		c.settings[o.name] = setting{word: o.value, dialect: sbatch}
	}
	return nil
}

func (c *component) has(name string) bool {
	_, found := c.settings[name]
	return found
}

func (c *component) follow(previous *component) {
	previous.next = c
	for _, name := range passedOn {
		if previous.has(name) && !c.has(name) {
			s := previous.settings[name]
			s.inherited = true
			c.settings[name] = s
		}
	}
}

// override lays later settings over a component's.
func (d *Document) override(c *component, later map[string]setting) {
	for _, name := range slices.Sorted(maps.Keys(later)) {
		own, s := c.settings[name], later[name]
		if s.line > 0 && own.line > 0 && !sameValue(name, own.text, s.text) {
			d.warn("sbatch ignores --%s on line %d, since the %s directive on line %d overrides it", name, own.line, s.dialect, s.line)
		}
		c.settings[name] = s
	}
}

// checkScriptFile notes what sbatch refuses in the file as a whole.
func (d *Document) checkScriptFile(lines []line) {
	t := d.text
	switch {
	case len(lines) == 0:
	case t.utf16 != nil:
		d.fault("sbatch refuses a script in UTF-16; save it as UTF-8")
	case t.markBytes > 0:
		d.fault("sbatch refuses a script that starts with a byte-order mark; save it without one")
	case !strings.HasPrefix(lines[0].text, "#!"):
		d.fault("sbatch refuses a script whose first line is not one such as #!/bin/bash")
	}
	if t.hasCRLF || t.newline == "\r" {
		d.fault("sbatch refuses a script whose lines end in a carriage return; dos2unix mends that")
	}
}

// nearDirective matches a directive, or what looks like one. "# SBATCH" and "##SBATCH" are how people turn one off.
var nearDirective = regexp.MustCompile(`^\s*#(?i:sbatch)\s+-`)

// warnOfIgnored tells of the lines that were meant as directives, and that sbatch takes for comments.
func (d *Document) warnOfIgnored(lines []line, headerLength int) {
	var late []int
	for i, l := range lines {
		switch {
		case !nearDirective.MatchString(l.text):
		case i >= headerLength:
			late = append(late, l.number)
		case !directiveStart.MatchString(l.text):
			d.warn("sbatch ignores line %d: a directive starts with #SBATCH, in capitals and with no space before it", l.number)
		}
	}
	if len(late) == 0 {
		return
	}
	// A script may write another script, whose directives are text.
	parsed, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(schemas.CutScript(joinLines(lines))), "")
	if err == nil {
		comments := map[int]bool{}
		syntax.Walk(parsed, func(node syntax.Node) bool {
			if comment, is := node.(*syntax.Comment); is {
				comments[lines[0].number-1+int(comment.Pos().Line())] = true
			}
			return true
		})
		late = slices.DeleteFunc(late, func(number int) bool { return !comments[number] })
	}
	command := lines[headerLength].number
	if len(late) == 1 {
		d.warn("sbatch ignores the directive on line %d, since it follows a command; move it above line %d", late[0], command)
	} else if len(late) > 1 {
		d.warn("sbatch ignores the directives on lines %d to %d, since they follow a command; move them above line %d", late[0], late[len(late)-1], command)
	}
}
