package request

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpucast/internal/units"
)

// These keep the arithmetic on a request far from overflow. No cluster comes near them.
const (
	maxCount    = 10_000_000
	maxMemBytes = 1 << 52
)

var (
	sizeValue  = regexp.MustCompile(`^(\d{1,16})(?:([kKmMgGtT])[bB]?)?$`)
	timeValue  = regexp.MustCompile(`^(?:(\d{1,5})-)?(\d{1,8})(?::(\d{1,6}))?(?::(\d{1,6}))?$`)
	nodesValue = regexp.MustCompile(`^(\d{1,7})(?:-(\d{1,7}))?(?:[:,][\d,]+)?$`)
	arrayValue = regexp.MustCompile(`^\[?(\d+(-\d+(:\d+)?)?,?)+\]?(%\d+)?$`)
	// schedulerName matches a model's name that can stand in a directive or a label as it is.
	schedulerName = regexp.MustCompile(`^[A-Za-z0-9][\w.+-]*$`)
)

// checkValue refuses what sbatch would, in the options that make up the request.
func checkValue(name string, value word) error {
	var valid bool
	var example string
	switch name {
	case "mem", "mem-per-cpu", "mem-per-gpu":
		_, valid = bytesOf(value.text)
		example = "a size: a whole number and K, M, G or T, such as 1536M or 16G"
	case "time", "time-min":
		_, valid = secondsOf(value.text)
		example = "a time, such as 90 (minutes), 1:30:00 or 2-12:00:00"
	case "cpus-per-task", "cpus-per-gpu", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "mincpus":
		valid = countOf(value.text) > 0
		example = "a whole number above 0"
	case "nodes":
		valid = nodesValue.MatchString(value.text)
		example = "a number of nodes, such as 2 or 2-4"
	case "array":
		valid = arrayValue.MatchString(value.text)
		example = "a list of indexes, such as 0-99%10"
	case "gres", "gpus", "gpus-per-node", "gpus-per-task":
		_, valid = gpusOf(name, value.text)
		example = "a number of GPUs with an optional model"
	default:
		return nil
	}
	switch {
	case valid:
		return nil
	case strings.Contains(value.text, "$"):
		return value.errorf("--%s: %.60q is refused, since sbatch expands no variables in a directive", name, value.text)
	case strings.Contains(value.text, "\u00a0"):
		return value.errorf(typesetProblem)
	}
	return value.errorf("--%s: %.60q is not %s", name, value.text, example)
}

// sameValue reports whether two spellings of an option's value mean the same.
func sameValue(name, a, b string) bool {
	meaning := func(text string) any {
		switch {
		case strings.HasPrefix(name, "mem"):
			bytes, _ := bytesOf(text)
			return bytes
		case strings.HasPrefix(name, "time"):
			seconds, _ := secondsOf(text)
			return seconds
		case name == "exclusive":
			return strings.TrimPrefix(text, "exclusive")
		}
		return strings.ReplaceAll(text, "gres:", "")
	}
	return meaning(a) == meaning(b)
}

// countOf returns 0 for what is no count.
func countOf(text string) int64 {
	count, err := strconv.ParseInt(text, 10, 64)
	if err != nil || count < 0 || count > maxCount {
		return 0
	}
	return count
}

// bytesOf reads a size, which Slurm rounds up to a mebibyte. That is also the unit of a bare number.
func bytesOf(text string) (bytes int64, valid bool) {
	match := sizeValue.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	amount, _ := strconv.ParseInt(match[1], 10, 64) // The pattern admits only numbers that fit.
	unit := map[string]int64{"K": 1 << 10, "": units.MiB, "M": units.MiB, "G": units.GiB, "T": 1 << 40}[strings.ToUpper(match[2])]
	if amount > maxMemBytes/unit {
		return 0, false
	}
	return ceilDiv(amount*unit, units.MiB) * units.MiB, true
}

// secondsOf reads minutes, MM:SS, HH:MM:SS, D-HH, D-HH:MM or D-HH:MM:SS, which Slurm rounds up to a minute. No limit is 0.
func secondsOf(text string) (seconds int64, valid bool) {
	if text == "-1" || strings.EqualFold(text, "infinite") || strings.EqualFold(text, "unlimited") {
		return 0, true
	}
	match := timeValue.FindStringSubmatch(text)
	if match == nil {
		return 0, false
	}
	scales := []int64{86400, 3600, 60, 1}
	if match[1] == "" && match[4] == "" {
		scales = []int64{0, 60, 1, 0}
	}
	for i, scale := range scales {
		count, _ := strconv.ParseInt(match[i+1], 10, 64) // A field that is left out is 0.
		seconds += count * scale
	}
	return ceilDiv(seconds, 60) * 60, true
}

// A gpuGroup is some GPUs of one model.
type gpuGroup struct {
	count int64
	// model is empty if any will do.
	model string
}

// gpusOf reads "gpu:a100:2,nvme:1" for --gres, and "a100:2" for the options that are only for GPUs.
func gpusOf(name, list string) (groups []gpuGroup, valid bool) {
	for entry := range strings.SplitSeq(list, ",") {
		prefix := gresPrefix.FindString(entry)
		if name == "gres" && prefix == "" {
			continue
		}
		entry = entry[len(prefix):]
		group := gpuGroup{count: 1, model: entry}
		colon := strings.LastIndex(entry, ":")
		last := entry[colon+1:]
		if countOf(last) > 0 || last == "0" {
			group = gpuGroup{count: countOf(last), model: entry[:max(0, colon)]}
		} else if colon >= 0 || strings.Contains(last, "$") {
			return nil, false
		}
		groups = append(groups, group)
	}
	return groups, true
}

// gresPrefix matches the start of a generic resource that is a GPU. Slurm's filter passes it on with "gres:" before it.
var gresPrefix = regexp.MustCompile(`^(gres[:/])?gpu(:|$)`)

// sizeLike spells bytes in the manner of an earlier value: in mebibytes if that was, and with its kind of suffix.
func sizeLike(bytes int64, earlier setting) string {
	suffix := strings.TrimLeft(earlier.text, "0123456789")
	mib := ceilDiv(bytes, units.MiB)
	// LSF counts a bare number in other units than Slurm does.
	if suffix == "" && earlier.text != "" && earlier.text != "0" && earlier.dialect != bsub {
		return fmt.Sprint(mib)
	}
	size := Size(bytes)
	if strings.HasPrefix(strings.ToUpper(suffix), "M") {
		size = fmt.Sprintf("%dM", mib)
	}
	if len(suffix) == 2 {
		size += "B"
	}
	if suffix != strings.ToUpper(suffix) {
		size = strings.ToLower(size)
	}
	return size
}

// clock spells seconds as --time does, rounded up to a minute.
func clock(seconds int64) string { return clockLike(seconds, setting{}) }

// clockLike spells seconds in the manner of an earlier value.
func clockLike(seconds int64, earlier setting) string {
	minutes := ceilDiv(seconds, 60)
	days := minutes / (24 * 60)
	firstField, _, _ := strings.Cut(earlier.text, ":")
	switch {
	case earlier.dialect == bsub || countOf(earlier.text) > 0:
		return fmt.Sprint(minutes)
	case earlier.dialect != pbs && (days > 0 || strings.HasPrefix(earlier.text, "0-")):
		return fmt.Sprintf("%d-%02d:%02d:00", days, minutes/60%24, minutes%60)
	case len(firstField) == 2:
		return fmt.Sprintf("%02d:%02d:00", minutes/60, minutes%60)
	}
	return fmt.Sprintf("%d:%02d:00", minutes/60, minutes%60)
}
