// Package sacct reads what Slurm's sacct prints, in each of its forms, as jobs.
package sacct

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"gpucast/agents/internal/scan"
	"gpucast/schemas"
)

// Command is the sacct call that gives everything that gpucast can use.
const Command = "SLURM_TIME_FORMAT=%s sacct -aDP --noconvert -S now-12weeks -o " + Columns

// Columns are those of [Command]. Comment stands before the times, whose shape shows where a comment that holds the delimiter ends.
const Columns = "JobID,JobIDRaw,Cluster,User,Account,QOS,Partition,Priority,Reason,Comment,Submit,Eligible,Start,End,Timelimit," +
	"NNodes,NCPUS,NTasks,NodeList,ReqMem,ReqTRES,AllocTRES,TotalCPU,MaxRSS,TRESUsageInTot,TRESUsageInMax,AdminComment,JobName,State"

// A layout is what a header says about the rows below it.
type layout struct {
	header string
	// columns are in lower case.
	columns []string
	index   map[string]int
	// Either delimiter is set, or spans holds each column's start and end.
	delimiter string
	spans     [][2]int
}

var (
	firstDelimiter = regexp.MustCompile(`^\s*"?[A-Za-z]+"?([^A-Za-z"]+)"?[A-Za-z]`)
	// pandas writes its row numbers first, under no name, and calls them "Unnamed: 0" when it has read them back.
	indexColumn = regexp.MustCompile(`^"?(Unnamed: \d+)?"?[,;\t|]`)
	ruler       = regexp.MustCompile(`^-{2,}( +-+)+ *$`)
	dashes      = regexp.MustCompile(`-+`)
)

// isRuler looks at the first letter first, since every row comes here.
func isRuler(line string) bool { return strings.HasPrefix(line, "-") && ruler.MatchString(line) }

// parseHeader returns nil unless line is a header. The next line tells whether it is of fixed width.
func parseHeader(line, next string) *layout {
	// Every row comes here, and most start with their id.
	if line == "" || unicode.IsDigit(rune(line[0])) || !strings.Contains(strings.ToLower(line), "jobid") {
		return nil
	}
	l := &layout{header: line, index: map[string]int{}}
	var names []string
	if isRuler(next) {
		for _, span := range dashes.FindAllStringIndex(next, -1) {
			l.spans = append(l.spans, [2]int{span[0], span[1]})
		}
		names, _ = l.cut(line)
	} else if m := firstDelimiter.FindStringSubmatch(indexColumn.ReplaceAllString(line, "")); m != nil {
		l.delimiter = strings.Trim(m[1], " ")
		if l.delimiter == "" {
			return nil
		}
		// An empty column after the first makes the delimiter look double.
		if len(l.delimiter) == 2 && l.delimiter[0] == l.delimiter[1] && strings.Count(line, l.delimiter) == 1 {
			l.delimiter = l.delimiter[:1]
		}
		names, _ = scan.SplitQuoted(line, l.delimiter, nil)
		if len(names) > 0 && indexColumn.MatchString(line) {
			names[0] = "index"
		}
	}
	for i, name := range names {
		name = strings.ToLower(strings.TrimSpace(name))
		l.columns = append(l.columns, name)
		if _, repeated := l.index[name]; !repeated {
			l.index[name] = i
		}
	}
	if !l.has("jobid") && !l.has("jobidraw") {
		return nil
	}
	return l
}

func (l *layout) has(column string) bool {
	_, found := l.index[column]
	return found
}

// IsText reports whether the file is sacct's text output, with its header.
func IsText(f *scan.File) bool {
	lines := append(f.HeadLines(), "")
	for i, line := range lines[:len(lines)-1] {
		if l := parseHeader(line, lines[i+1]); l != nil {
			return !slices.ContainsFunc(l.columns, foreign)
		}
	}
	return false
}

// foreign reports whether a column is one that sacct never prints. squeue's
// header also has a JobID, and a job file's may.
func foreign(column string) bool {
	return strings.Contains(column, "_") || slices.Contains([]string{"st", "name", "nodes", "cpus", "gpus", "script"}, column)
}

func (l *layout) hasTimes() bool { return l.has("submit") || l.has("start") }

// ReadText reads delimited or fixed-width output. Several exports may follow one another.
func ReadText(f *scan.File) []*schemas.Job {
	b := newBuilder(f)
	var l *layout
	for line, ok := f.Next(); ok; line, ok = f.Next() {
		if strings.Trim(line.Text, " \t\u001a") == "" || isRuler(line.Text) {
			continue
		}
		// Below the first header, a line with no time column is a row that merely holds the word JobID.
		if header := parseHeader(strings.TrimPrefix(line.Text, "\ufeff"), peek(f)); header != nil && (l == nil || header.hasTimes()) {
			f.LimitColumns(line.Number, len(header.columns))
			l = header
			if !l.hasTimes() {
				f.Fail(errNoTimes)
			}
			continue
		}
		if l == nil || (l.delimiter != "" && strings.Trim(line.Text, l.delimiter) == "") {
			continue
		}
		cells, err := l.split(f, line)
		if err != nil {
			f.Skip(line.Number, err)
			b.lose(l.idOf(line.Text))
			continue
		}
		b.addRow(line.Number, func(column string) (string, bool) {
			i, found := l.index[column]
			if !found {
				return "", false
			}
			return strings.TrimSpace(cells[i]), true
		})
	}
	return f.DropStrayJobs(b.finish(true))
}

func peek(f *scan.File) string {
	line, ok := f.Next()
	if ok {
		f.Unread(line)
	}
	return line.Text
}

func (l *layout) split(f *scan.File, line scan.Line) ([]string, error) {
	if l.delimiter != "" {
		return l.assemble(f, line)
	}
	cells, aligned := l.cut(line.Text)
	if !aligned {
		return nil, errors.New("the row does not line up with the header's columns")
	}
	for i, cell := range cells {
		if len(cell) == l.spans[i][1]-l.spans[i][0] && strings.HasSuffix(cell, "+") && cell[0] != ' ' && l.columns[i] != "state" {
			f.Note("sacct cut some fields to fit their columns, and what it cut is unknown; export with -P to keep them whole")
			// Cut words still tell jobs apart, and lists keep their first entries. Other cut values are lost.
			if !survivesCutting(l.columns[i]) {
				cells[i] = ""
			}
		}
	}
	return cells, nil
}

func survivesCutting(column string) bool {
	return strings.Contains(column, "tres") ||
		slices.Contains([]string{"jobid", "jobidraw", "jobname", "user", "account", "partition", "qos", "cluster", "reason"}, column)
}

// cut slices a fixed-width line. sacct pads by bytes, but an editor may have padded by characters.
func (l *layout) cut(line string) (cells []string, aligned bool) {
	cells, aligned = cutAt(l.spans, []byte(line), func(b []byte) string { return strings.ToValidUTF8(string(b), "") })
	if aligned {
		return cells, true
	}
	return cutAt(l.spans, []rune(line), func(r []rune) string { return string(r) })
}

func cutAt[T byte | rune](spans [][2]int, line []T, text func([]T) string) (cells []string, aligned bool) {
	aligned = true
	for _, span := range spans {
		cells = append(cells, text(line[min(span[0], len(line)):min(span[1], len(line))]))
		aligned = aligned && (span[1] >= len(line) || line[span[1]] == ' ')
	}
	return cells, aligned
}
