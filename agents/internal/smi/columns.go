package smi

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
)

// People's own loggers have their own names for nvidia-smi's fields.

// fields has each of those, and what else it is called once all but letters are taken out of a name and its unit is cut off.
var fields = []struct {
	name  string
	other *regexp.Regexp
}{
	{"timestamp", regexp.MustCompile(`^(time|datetime|date|ts)$`)},
	{"index", regexp.MustCompile(`^(gpu|device|gpuid|gpuindex|gpuidx|deviceid|idx)$`)},
	{"utilization.gpu", regexp.MustCompile(`^(gpu(util\w*|load|usage)|util(i[sz]ation)?(gpu)?(pct|percent)?)$`)},
	{"memory.used", regexp.MustCompile(`^(gpu|fb)?((mem|memory|vram)(used|usage)|used(gpu)?(mem|memory|vram))(mi?b|gi?b|bytes)?$`)},
	{"memory.total", regexp.MustCompile(`^(gpu|fb)?((mem|memory|vram)total|total(gpu)?(mem|memory|vram))(mi?b|gi?b|bytes)?$`)},
	{"power.draw", regexp.MustCompile(`^(gpu)?power(draw|usage)?(w|watts)?$`)},
}

// Fields returns the names of the columns of a log of GPUs that may be called something else.
func Fields() (names []string) {
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

var (
	notLetters = regexp.MustCompile(`^dcgm_fi_dev_|\(.*|[^a-z]`)
	// ofAGPU matches the columns that only a log of GPUs has.
	ofAGPU   = regexp.MustCompile(`^(power\.|temperature\.|clocks\.|fan\.|utilization\.|memory\.|used_(gpu_)?memory$)|gpu.?(util|temp|power)`)
	sizeUnit = regexp.MustCompile(`(?i)([mg])i?b\W*$|(bytes)\W*$`)
)

// ownName returns nvidia-smi's name for a column, or "".
func ownName(column string) string {
	for _, f := range fields {
		if column == f.name || f.other.MatchString(notLetters.ReplaceAllString(column, "")) {
			return f.name
		}
	}
	return ""
}

// isLog reports whether a table is of readings from GPUs, whether or not it has any that are of use.
func isLog(columns []string) bool {
	return slices.ContainsFunc(columns, func(column string) bool {
		name := ownName(column)
		return ofAGPU.MatchString(column) || name == "utilization.gpu" || strings.HasPrefix(name, "memory.")
	})
}

// A layout says how a log's bare numbers are meant.
type layout struct {
	// bareBytes is by column. It is 0 where neither nvidia-smi nor the header gives a unit.
	bareBytes map[string]int64
	// mayBeShares is set if nothing says that utilisation is in percent.
	mayBeShares bool
}

// rename gives the table's columns nvidia-smi's names, and fails if it then lacks one that is needed.
func rename(f *scan.File, table *scan.Table) layout {
	l := layout{bareBytes: map[string]int64{"used_gpu_memory": units.MiB, "used_memory": units.MiB, "memory.reserved": units.MiB}}
	namesGPUs := slices.ContainsFunc(table.Columns, func(column string) bool {
		return ofAGPU.MatchString(column) || strings.Contains(column, "gpu") || strings.Contains(column, "vram") || strings.Contains(column, "fb_")
	})
	if !namesGPUs {
		f.Fail(errors.New("it is a log of use, but no column says that it is of GPUs; if it is, name one, as in --column util=utilization.gpu"))
	}
	isOfProcesses := slices.Contains(table.Columns, "pid")
	for i, column := range table.Columns {
		name, written := ownName(column), table.Names[i]
		isPercent := strings.Contains(written, "%")
		isSize := strings.HasPrefix(name, "memory.")
		if name == "" || (name != column && slices.Contains(table.Columns, name)) || (isSize && (isPercent || isOfProcesses)) {
			continue
		}
		isOwn := scan.Column(written) == name
		if name != column {
			f.Note(fmt.Sprintf("it reads %s as %s", scan.Quote(written), name))
		}
		table.Columns[i] = name
		if isSize {
			l.bareBytes[name] = unitOf(written, isOwn)
		}
		l.mayBeShares = l.mayBeShares || (name == "utilization.gpu" && !isOwn && !isPercent)
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(table.Columns, name) })
	}
	switch {
	case !has("utilization.gpu", "memory.used", "used_gpu_memory", "used_memory"):
		f.Fail(errors.New("it looks like a log of GPUs, but has neither a utilization.gpu nor a memory.used column; add them to the query, or name one, as in --column load=utilization.gpu"))
	case !has("timestamp"):
		f.Fail(errors.New("this nvidia-smi log has no times; add timestamp to the fields of its query"))
	}
	return l
}

// unitOf returns the bytes in the unit that ends a column's name. Without one it is MiB under nvidia-smi's own name, and otherwise 0.
func unitOf(name string, isOwn bool) int64 {
	unit := sizeUnit.FindStringSubmatch(name)
	switch {
	case unit == nil && !isOwn:
		return 0
	case unit != nil && unit[2] != "":
		return 1
	case unit != nil && strings.EqualFold(unit[1], "g"):
		return units.GiB
	}
	return units.MiB
}
