// Package request reads what a batch script or a Kubernetes manifest asks for, and edits it. Nothing that it reads is ever run.
package request

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpucast/schemas"
)

// MaxBytes is far more than any scheduler takes.
const MaxBytes = 16 << 20

// maxParts is Slurm's limit on a heterogeneous job. Each part costs a question.
const maxParts = 128

// A Syntax is a way to spell a request.
type Syntax int

// The syntaxes.
const (
	Sbatch Syntax = iota
	Pod
)

// SyntaxOf returns how a submitted job's request is spelt. Only a pod's scheduler knows it by a UUID.
func SyntaxOf(job *schemas.Job) Syntax {
	if len(job.RawId) == 36 && strings.Count(job.RawId, "-") == 4 {
		return Pod
	}
	return Sbatch
}

// A Document is a script or a manifest that has been read.
type Document struct {
	Syntax Syntax
	// Parts has at least one.
	Parts []*Part
	// Warnings tell of what the scheduler would pass over in silence, or take in another sense than was meant.
	Warnings []string
	// Faults tell of what the scheduler would refuse, though the request is plain.
	Faults []string

	text *text
}

// A Part is what is sized as one job: a script, a component of a heterogeneous job, or a template of pods.
type Part struct {
	// Label tells it from the document's other parts. It is empty if there are none.
	Label string
	// Job has no id or times. It has a user only if a manifest names a namespace, and a name only if the document gives one.
	Job *schemas.Job
	// Pods is how many pods are made from a template. Job is one of them. It is 0 in a script.
	Pods int

	planner planner
}

// Read reads a batch script or a manifest. Each option is one of sbatch's, such as "--mem=16G", and overrides
// the script's as on a command line. It fails where the scheduler would refuse the request itself.
func Read(data []byte, options []string) (*Document, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is longer than %d MiB, so it is no script or manifest", MaxBytes>>20)
	}
	t, err := decode(data)
	if err != nil {
		return nil, err
	}
	d := &Document{text: t}
	body := d.unwrap()
	switch {
	case d.Syntax == Sbatch:
		err = d.readScript(body, options)
	case len(options) > 0:
		err = errors.New("options are sbatch's, and do not go with a manifest")
	default:
		err = d.readManifest(body)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// OfJob returns the request of a job whose text is not at hand. Its plans have lines to paste, but no edits.
func OfJob(job *schemas.Job, syntax Syntax) *Document {
	part := &Part{Job: job.PerPod(), Pods: int(job.GetPods()), planner: submittedPod{}}
	if part.Pods > 0 {
		part.Job.Tasks = nil // The part has their number.
	}
	if syntax == Sbatch {
		part.planner = submittedComponent(job)
	}
	return &Document{Syntax: syntax, Parts: []*Part{part}}
}

// Main returns the index of the part that stands for the whole: the first with a GPU, or else the first.
func (d *Document) Main() int {
	return max(0, slices.IndexFunc(d.Parts, func(p *Part) bool { return p.Job.GetGpus() > 0 }))
}

// NameAfter gives the name of the script's file to a job that has none, as sbatch does.
func (d *Document) NameAfter(fileName string) {
	for _, part := range d.Parts {
		part.Job.Name = cmp.Or(part.Job.Name, fileName)
	}
}

func (d *Document) warn(format string, args ...any) {
	d.Warnings = appendOnce(d.Warnings, fmt.Sprintf(format, args...))
}

func (d *Document) fault(format string, args ...any) {
	d.Faults = appendOnce(d.Faults, fmt.Sprintf(format, args...))
}

// appendOnce keeps a list of remarks short enough to read.
func appendOnce(remarks []string, remark string) []string {
	const most = 10
	if len(remarks) == most || slices.Contains(remarks, remark) {
		return remarks
	}
	return append(remarks, remark)
}
