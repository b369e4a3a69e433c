// Package workload finds a job's workload key: the text that tells apart different work under one script or name, and
// that joins the runs of one workflow step whose names and scripts all differ.
//
// A key that the user declared is kept as written. One that comes from a workflow manager is "snakemake:RULE" or "nextflow:PROCESS".
package workload

import (
	"cmp"
	"regexp"
	"strings"
)

const (
	// Declaration is followed by a key, in a job's comment or in a comment line of its script.
	Declaration = "gpucast-workload="
	// Annotation holds the key that a pod declares.
	Annotation = "gpucast/workload"

	maxKeyBytes = 255
)

// Key returns the key of a batch job, or "" if it has none. Any argument may be empty.
// A declared key wins over a workflow's, and the job's comment over its script.
func Key(comment, name, script string) string {
	return Complete(cmp.Or(declaredIn(comment), snakemakeInComment(comment)), name, script)
}

// Complete is [Key] for a job whose comment has already been read, and gave the key known.
func Complete(known, name, script string) string {
	if known != "" && !IsFromWorkflow(known) {
		return known
	}
	return cmp.Or(declaredInScript(script), known, snakemakeInScript(script), nextflowInScript(script), nextflowInName(name))
}

// OfPod returns the key of a pod with these annotations and labels, and whose container runs the script.
func OfPod(annotations, labels map[string]string, script string) string {
	known := cmp.Or(shorten(strings.TrimSpace(annotations[Annotation])), OfProcess(labels[nextflowLabel]))
	return Complete(known, "", script)
}

// IsFromWorkflow reports whether the key names a Snakemake rule or a Nextflow process.
// Such jobs' names and scripts change with every task, so they say nothing of what the work is.
func IsFromWorkflow(key string) bool {
	return strings.HasPrefix(key, snakemakePrefix) || strings.HasPrefix(key, nextflowPrefix)
}

// Rule returns the Snakemake rule that a key names, and whether it names one.
func Rule(key string) (string, bool) { return strings.CutPrefix(key, snakemakePrefix) }

// Process returns the Nextflow process that a key names, and whether it names one.
func Process(key string) (string, bool) { return strings.CutPrefix(key, nextflowPrefix) }

// declaredKey ends a key at white space, a quote or a separator, since a comment may hold other words, such as the adapter's note.
var declaredKey = regexp.MustCompile(`(?:^|[^\w-])` + Declaration + `["']?([^\s"',;\[\]]+)`)

func declaredIn(text string) string {
	if !strings.Contains(text, Declaration) {
		return ""
	}
	return shorten(firstGroup(declaredKey, text))
}

func declaredInScript(script string) string {
	if !strings.Contains(script, Declaration) {
		return ""
	}
	for line := range strings.Lines(script) {
		line = strings.TrimSpace(line)
		// "##SBATCH" and "# SBATCH" are how people switch a directive off.
		isSwitchedOff := strings.HasPrefix(strings.TrimLeft(line, "# \t"), "SBATCH") && !strings.HasPrefix(line, "#SBATCH")
		if !strings.HasPrefix(line, "#") || isSwitchedOff {
			continue
		}
		if key := declaredIn(line); key != "" {
			return key
		}
	}
	return ""
}

// firstGroup returns what the pattern's first group matches, or "".
func firstGroup(pattern *regexp.Regexp, text string) string {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return ""
	}
	return match[1]
}

// shorten keeps a key within what an event may hold. It copies the key, which would otherwise keep a whole script in memory.
func shorten(key string) string {
	return strings.Clone(strings.ToValidUTF8(key[:min(len(key), maxKeyBytes)], ""))
}
