// Package advice turns a request and its sizing into what a person is told: figures, warnings and edits.
// The commands, the API, the dashboard and Slurm's filter all tell it from here.
package advice

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpucast/internal/cards"
	"gpucast/internal/request"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Advice is what to do about one job, or one part of a script or manifest.
type Advice struct {
	User string `json:"user,omitempty"`
	Name string `json:"name"`
	// Part is set where the script or manifest has several.
	Part    string  `json:"part,omitempty"`
	Request Request `json:"request"`
	// Confidence is the lowest of the predictions that the changes rest on. Where there are none it is that of RAM.
	Confidence string `json:"confidence"`
	// A prediction for which there is no evidence is null.
	Mem     *Memory  `json:"mem"`
	VRAM    *Memory  `json:"vram"`
	RunTime *RunTime `json:"run_time"`
	CPUs    *CPUs    `json:"cpus"`
	GPUBusy *float64 `json:"gpu_busy"`
	// GPU is the smallest that holds the recommended VRAM.
	GPU *GPU `json:"gpu"`
	// Wait is set in the answer to a question, once waits have been learned. OtherWaits are the choices that would suit the job too.
	Wait       *Wait  `json:"wait"`
	OtherWaits []Wait `json:"other_waits"`
	// These are those of a [request.Plan]. There are none where the request should be left alone.
	Options   []string       `json:"options"`
	Lines     []string       `json:"lines"`
	Edits     []request.Edit `json:"edits"`
	Unchanged []string       `json:"unchanged"`
	// Misfits say why the job cannot run on the cluster. Warnings start with them.
	Misfits  []string `json:"misfits"`
	Warnings []string `json:"warnings"`
	// Remedies are the smallest changes that would make it fit its GPUs. Any one is enough.
	Remedies []string `json:"remedies"`

	knowsCard bool
}

// Basis is what a prediction rests on.
type Basis struct {
	Route string `json:"route"`
	// Confidence is empty in what release 0.1 stored.
	Confidence string   `json:"confidence"`
	Reasons    []string `json:"reasons"`
}

// Known reports whether the prediction's figures are more than guesses. Those that are not are never shown to a person.
func (b Basis) Known() bool { return request.Known(b.Confidence, b.Route) }

// Memory is the advice on RAM per node or VRAM per GPU.
type Memory struct {
	EstimateBytes    int64  `json:"estimate_bytes"`
	BoundBytes       int64  `json:"bound_bytes"`
	RecommendedBytes *int64 `json:"recommended_bytes,omitempty"`
	RequestBytes     *int64 `json:"request_bytes,omitempty"`
	Basis
}

// RunTime is the advice on time.
type RunTime struct {
	EstimateS    int64  `json:"estimate_s"`
	BoundS       int64  `json:"bound_s"`
	RecommendedS *int64 `json:"recommended_s,omitempty"`
	RequestS     *int64 `json:"request_s,omitempty"`
	Basis
}

// CPUs is the advice on the CPUs that a job keeps busy, over all its nodes.
type CPUs struct {
	Estimate    float64  `json:"estimate"`
	Bound       float64  `json:"bound"`
	Recommended *int32   `json:"recommended,omitempty"`
	Request     *float64 `json:"request,omitempty"`
	Basis
}

// An Answer is the advice on a script or a manifest. Its JSON is that of `gpucast advise --json`.
type Answer struct {
	// Advice is that on the main part, but with the edits and the warnings of all.
	Advice
	// Parts has every part, where there are several.
	Parts []Advice `json:"parts,omitempty"`

	document *request.Document
	plans    []request.Plan
	each     []Advice
}

// On returns the advice on a document whose parts got the sizings. A sizing may be nil.
func On(document *request.Document, sizings []*schemas.Sizing) Answer {
	answer := Answer{document: document, plans: document.Plan(sizings)}
	var misfits, risks []string
	edits := []request.Edit{}
	for i, part := range document.Parts {
		a := adviceOn(part, sizings[i], answer.plans[i])
		answer.each = append(answer.each, a)
		edits = append(edits, a.Edits...)
		misfits = append(misfits, a.labelled(a.Warnings[:len(a.Misfits)])...)
		risks = append(risks, a.labelled(a.Warnings[len(a.Misfits):])...)
	}
	answer.Advice = answer.each[document.Main()]
	answer.Edits = edits
	answer.Warnings = orEmpty(slices.Concat(misfits, document.Faults, document.Warnings, risks))
	if len(answer.each) > 1 {
		answer.Parts = answer.each
	}
	return answer
}

// For returns the advice on a job whose script is not at hand. The sizing may be nil.
func For(job *schemas.Job, sizing *schemas.Sizing, syntax request.Syntax) Advice {
	return On(request.OfJob(job, syntax), []*schemas.Sizing{sizing}).Advice
}

// Each returns the advice on each part, whether there is one or several.
func (a Answer) Each() []Advice { return a.each }

// Edited returns the script or manifest with the edits made.
func (a Answer) Edited() []byte { return a.document.Apply(a.plans) }

// Diff returns the edits as a unified diff of the file with that name.
func (a Answer) Diff(name string) ([]byte, error) { return a.document.Diff(name, a.plans) }

func adviceOn(part *request.Part, sizing *schemas.Sizing, plan request.Plan) Advice {
	job := part.Job
	a := Advice{
		User: job.User, Name: job.Name, Part: part.Label, Request: requestOf(job, part.Pods),
		Mem: memoryOf(sizing.GetMem()), VRAM: memoryOf(sizing.GetVram()), GPU: smallestGPU(job, sizing),
		Options: orEmpty(plan.Options), Lines: orEmpty(plan.Lines), Edits: orEmpty(plan.Edits), Unchanged: orEmpty(plan.Unchanged),
		Misfits: orEmpty(sizing.GetMisfits()), Remedies: orEmpty(sizing.GetRemedies()),
	}
	if sizing != nil {
		a.GPUBusy = sizing.GpuBusy
	}
	if t := sizing.GetRunTime(); t != nil {
		a.RunTime = &RunTime{t.EstimateS, t.BoundS, t.RecommendedS, job.TimeLimitS, Basis{t.Route, t.Confidence, t.Reasons}}
	}
	if c := sizing.GetCpus(); c != nil {
		a.CPUs = &CPUs{c.Estimate, c.Bound, c.Recommended, job.Cpus, Basis{c.Route, c.Confidence, c.Reasons}}
	}
	a.Wait, a.OtherWaits = waitsOf(sizing)
	a.knowsCard = cardOf(job, sizing) > 0
	a.Confidence = a.confidence(sizing)
	a.Warnings = warnings(job, sizing)
	return a
}

// orEmpty keeps a list from being null in JSON.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

func memoryOf(e *schemas.Estimate) *Memory {
	if e == nil {
		return nil
	}
	return &Memory{e.EstimateBytes, e.BoundBytes, e.RecommendedBytes, e.LimitBytes, Basis{e.Route, e.Confidence, e.Reasons}}
}

// How the options that change each resource start: "--mem" is also that of --mem-per-cpu, and "--g" that of --gres and --gpus.
const (
	memOptions  = "--mem"
	timeOptions = "--time"
	cpuOptions  = "--cpus"
	gpuOptions  = "--g"
)

// changes reports whether one of the options starts so.
func (a Advice) changes(prefix string) bool {
	return slices.ContainsFunc(a.Options, func(option string) bool { return strings.HasPrefix(option, prefix) })
}

func (a Advice) confidence(sizing *schemas.Sizing) string {
	var behind []string
	for prefix, confidence := range map[string]string{
		memOptions: sizing.GetMem().GetConfidence(), timeOptions: sizing.GetRunTime().GetConfidence(),
		cpuOptions: sizing.GetCpus().GetConfidence(), gpuOptions: sizing.GetVram().GetConfidence(),
	} {
		if a.changes(prefix) {
			behind = append(behind, confidence)
		}
	}
	for _, confidence := range []string{schemas.ConfidenceInferred, schemas.ConfidenceMeasured} {
		if slices.Contains(behind, confidence) {
			return confidence
		}
	}
	if a.Mem == nil || !a.Mem.Known() {
		return schemas.ConfidenceUnknown
	}
	return a.Mem.Confidence
}

// labelled puts the part's label before each remark.
func (a Advice) labelled(remarks []string) []string {
	if a.Part == "" {
		return remarks
	}
	var all []string
	for _, remark := range remarks {
		all = append(all, a.Part+": "+remark)
	}
	return all
}

// A limit is something that a job is killed for passing, and what is predicted of it.
type limit struct {
	what      string
	amount    float64
	predicted *schemas.Prediction
	spell     func(int64) string
}

// cardOf returns the memory of the job's GPU, or 0 if that is unknown.
func cardOf(job *schemas.Job, sizing *schemas.Sizing) int64 {
	return cmp.Or(sizing.GetVram().GetLimitBytes(), cards.Capacity(job.GpuModelsWanted...))
}

func warnings(job *schemas.Job, sizing *schemas.Sizing) []string {
	all := []string{}
	for _, misfit := range sizing.GetMisfits() {
		all = append(all, "it cannot run on this cluster: "+misfit)
	}
	predicted := func(quantity int) *schemas.Prediction { return schemas.Quantities[quantity].Estimate(sizing) }
	for _, l := range []limit{
		{"its RAM request", float64(sizing.GetMem().GetLimitBytes()), predicted(schemas.QuantityMem), units.Bytes},
		{"its GPU's memory", float64(cardOf(job, sizing)), predicted(schemas.QuantityVRAM), units.Bytes},
		{"its time limit", float64(job.GetTimeLimitS()), predicted(schemas.QuantityRunTime), seconds},
	} {
		if warning := l.warning(); warning != "" {
			all = append(all, warning)
		}
	}
	return all
}

func (l limit) warning() string {
	p := l.predicted
	if p == nil || l.amount == 0 || p.Preallocated || !request.Known(p.Confidence, p.Route) {
		return ""
	}
	subject := l.what + " of " + l.spell(int64(l.amount))
	switch {
	case p.Estimate > l.amount:
		return fmt.Sprintf("it will probably not fit %s: it needs about %s", subject, l.spell(int64(p.Estimate)))
	case p.Bound > l.amount:
		return fmt.Sprintf("it may not fit %s: it could need %s", subject, l.spell(int64(p.Bound)))
	case p.Recommended > l.amount:
		return fmt.Sprintf("%s leaves too little to spare: it needs about %s", subject, l.spell(int64(p.Estimate)))
	}
	return ""
}
