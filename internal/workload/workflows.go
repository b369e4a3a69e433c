package workload

import (
	"cmp"
	"regexp"
	"strings"
)

const (
	snakemakePrefix = "snakemake:"
	nextflowPrefix  = "nextflow:"

	// nextflowLabel holds the process's name on a pod that Nextflow makes.
	nextflowLabel = "nextflow.io/processName"
)

var (
	// Snakemake's Slurm executor writes "rule_NAME" or "rule_NAME_wildcards_VALUES" as the job's comment.
	ruleInComment = regexp.MustCompile(`^['"]?rule_([\pL\pN_.-]+)`)
	// The job scripts of its cluster executors start with the job's properties in JSON. A group of rules has an id in place of a rule.
	ruleInProperties = regexp.MustCompile(`(?m)^# properties = \{.*?"(?:rule|groupid)": "([^"]+)"`)
	// Every executor runs "python -m snakemake" with the rule in one of these options.
	ruleInOptions = regexp.MustCompile(`--(?:target-jobs|allowed-rules)[ =]+['"]?([\pL\pN_]+)`)
	// A group that the user has not named gets a new UUID in each run.
	uuid = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}_?`)

	// The header of Nextflow's .command.run names the task as "PROCESS (tag)". Newer versions write it in YAML.
	processInHeader = regexp.MustCompile(`(?m)^(?:# NEXTFLOW TASK: |### ---\r?\n### name: ')([^\s']+)`)
	// The tag is required, since people also call the job that runs Nextflow itself "nf-something".
	processInName = regexp.MustCompile(`^nf-([^\s(]+)[_ ]\(`)
)

func snakemakeInComment(comment string) string {
	rule, _, _ := strings.Cut(firstGroup(ruleInComment, comment), "_wildcards_")
	return snakemakeKey(rule)
}

func snakemakeInScript(script string) string {
	var inProperties, inOptions string
	if strings.Contains(script, "# properties = {") {
		inProperties = firstGroup(ruleInProperties, script)
	}
	if _, options, found := strings.Cut(script, "-m snakemake "); found {
		inOptions = firstGroup(ruleInOptions, options)
	}
	return cmp.Or(snakemakeKey(inProperties), snakemakeKey(inOptions))
}

func snakemakeKey(rule string) string {
	if rule != "" {
		rule = uuid.ReplaceAllString(rule, "")
	}
	if rule == "" {
		return ""
	}
	return shorten(snakemakePrefix + rule)
}

func nextflowInScript(script string) string {
	if !strings.Contains(script, "# NEXTFLOW TASK: ") && !strings.Contains(script, "### name: '") {
		return ""
	}
	return OfProcess(firstGroup(processInHeader, script))
}

func nextflowInName(name string) string { return OfProcess(firstGroup(processInName, name)) }

// OfProcess returns the key of a Nextflow process. It spells the process as job names and pod labels do, with "_" for the ":" between the names of nested workflows.
func OfProcess(process string) string {
	if process == "" {
		return ""
	}
	return shorten(nextflowPrefix + strings.ReplaceAll(process, ":", "_"))
}
