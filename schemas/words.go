package schemas

import (
	"strconv"
	"strings"
)

// words has an enum's names by number, in lower case and without the enum's own.
type words map[int32]string

var (
	metricWords   = wordsOf(Metric_name)
	verdictWords  = wordsOf(Verdict_name)
	phaseWords    = wordsOf(Phase_name)
	outcomeWords  = wordsOf(Outcome_name)
	troubleWords  = wordsOf(Trouble_name)
	severityWords = wordsOf(Severity_name)
)

func wordsOf(names map[int32]string) words {
	w := words{}
	for number, name := range names {
		_, w[number], _ = strings.Cut(strings.ToLower(name), "_")
	}
	return w
}

func (w words) of(number int32) string {
	if word, known := w[number]; known {
		return word
	}
	return strconv.Itoa(int(number))
}

// Word returns the metric's name as files and ids spell it: "requested_gpus".
func (m Metric) Word() string { return metricWords.of(int32(m)) }

// Word returns the verdict's name as files spell it: "never_fits".
func (v Verdict) Word() string { return verdictWords.of(int32(v)) }

// Word returns the phase's name as tables spell it: "pending".
func (p Phase) Word() string { return phaseWords.of(int32(p)) }

// Word returns the outcome's name as files spell it: "followed". It is empty while the job waits.
func (o Outcome) Word() string {
	if o == Outcome_OUTCOME_UNSPECIFIED {
		return ""
	}
	return outcomeWords.of(int32(o))
}

// Word returns the basis as job files spell it: "node", "cpu" or "gpu". It is empty if unknown.
func (b MemBasis) Word() string {
	if b == MemBasis_MEM_BASIS_UNSPECIFIED {
		return ""
	}
	return strings.ToLower(strings.TrimPrefix(b.String(), "MEM_BASIS_"))
}

// Word returns the trouble's name as files spell it: "idle_gpu".
func (t Trouble) Word() string { return troubleWords.of(int32(t)) }

// Word returns the severity's name as files spell it: "urgent".
func (s Severity) Word() string { return severityWords.of(int32(s)) }

// Gravity returns the warning's severity. One that release 0.1 stored has none, and counts as the middle one.
func (w *Warning) Gravity() Severity {
	if w.Severity == Severity_SEVERITY_UNSPECIFIED {
		return Severity_SEVERITY_WARNING
	}
	return w.Severity
}
