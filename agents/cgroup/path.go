// Package cgroup finds the Slurm jobs and Kubernetes pods on a node, and their RAM and CPU time, from its control groups.
package cgroup

import (
	"regexp"
	"strings"
)

// A Job is a Slurm job's or a pod's control group.
type Job struct {
	// ID is the job's raw id or SLUID, or the pod's UID.
	ID string
	// Path is the group's, from the root of its hierarchy.
	Path string
	Pod  bool
}

var (
	slurmJob = regexp.MustCompile(`^job_(\d+)$`)
	sluid    = regexp.MustCompile(`^s[0-9A-HJKMNP-TV-Z]{13}$`)
	// systemd turns a UID's dashes into underscores, and a static pod has a hash.
	pod = regexp.MustCompile(`(?:^|-)pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|[0-9a-f]{32})(?:\.slice(?::.*)?)?$`)
)

// jobOf returns the job whose group holds path. Where Slurm runs in a pod, that is Slurm's.
func jobOf(path string) (job Job, ok bool) {
	parts := strings.Split(path, "/")
	inSlurm, inKubernetes := false, false
	for i, part := range parts {
		inKubernetes = inKubernetes || strings.Contains(part, "kubepods")
		here := strings.Join(parts[:i+1], "/")
		if m := slurmJob.FindStringSubmatch(part); inSlurm && m != nil {
			return Job{m[1], here, false}, true
		}
		if i > 0 && strings.HasSuffix(parts[i-1], "slurmstepd.scope") && sluid.MatchString(part) {
			return Job{part, here, false}, true
		}
		if m := pod.FindStringSubmatch(part); inKubernetes && m != nil && !ok {
			job, ok = Job{strings.ReplaceAll(m[1], "_", "-"), here, true}, true
		}
		inSlurm = inSlurm || part == "slurm" || strings.HasPrefix(part, "slurm_") || strings.HasSuffix(part, "slurmstepd.scope")
	}
	return job, ok
}

// pathIn returns a process's group in a controller's hierarchy, or else in that of version 2, given its /proc/PID/cgroup.
func pathIn(controller, text string) string {
	path := ""
	for line := range strings.Lines(text) {
		// The path itself may hold colons.
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case strings.Contains(","+fields[1]+",", ","+controller+","):
			return fields[2]
		case fields[1] == "":
			path = fields[2]
		}
	}
	return path
}
