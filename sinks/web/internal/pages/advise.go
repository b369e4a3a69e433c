package pages

import (
	"strings"

	"gpucast/internal/advice"
	"gpucast/internal/request"
	"gpucast/schemas"
)

// Asked is the form of the Advise page, and what came of it.
type Asked struct {
	User, Script, Options, Config string
	Failure                       string
	Answer                        *advice.Answer
	// Stranger says that the user has no recent job.
	Stranger bool
}

// Gauge returns the figures of a prediction, which may be nil.
func (Asked) Gauge(predicted *advice.Memory) any { return gaugeOf(nil, predicted, nil) }

// Instruction says where an edit goes.
func (Asked) Instruction(edit request.Edit) string { return advice.Instruction(edit) }

// Edited returns the script with every edit made.
func (a Asked) Edited() []string {
	return strings.Split(strings.TrimSuffix(string(a.Answer.Edited()), "\n"), "\n")
}

// Advise shows the form for a script, with its answer if it has been sent.
func Advise(r *Request, asked Asked) Page { return r.page("advise", "advise", "Advise", asked) }

// evidenceWords spells a route for someone who has not read how sizing works.
func evidenceWords(route string) string {
	return map[string]string{
		schemas.RouteHistory:       "its own earlier runs",
		schemas.RouteBlend:         "its own runs and similar jobs",
		schemas.RouteEncoder:       "similar jobs",
		schemas.RouteLanguageModel: "similar jobs and a language model",
		schemas.RouteArithmetic:    "its model and its settings",
		schemas.RouteCluster:       "no similar job",
		schemas.RouteRequest:       "no earlier job",
	}[route]
}

// confidenceWords says what a confidence means.
func confidenceWords(confidence string) string {
	return map[string]string{
		schemas.ConfidenceMeasured: "enough runs of this very work were measured",
		schemas.ConfidenceInferred: "it rests on a few runs, on related work or on the size of its model, so watch the first run",
		schemas.ConfidenceUnknown:  "there is no evidence that is safe to act on",
	}[confidence]
}
