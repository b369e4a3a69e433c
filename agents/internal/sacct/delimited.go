package sacct

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/agents/internal/slurm"
)

// sacct escapes nothing, so free text may hold the delimiter and newlines. Rows
// are put together again from the number of fields and from what each may look like.

const (
	// maxRowLines bounds the lines of one row, and maxExtraFields its stray delimiters.
	maxRowLines    = 2000
	maxExtraFields = 500
)

var (
	freeText = []string{"jobname", "comment", "admincomment", "systemcomment", "submitline", "constraints", "workdir", "extra", "wckey", "stdin", "stdout", "stderr"}

	jobID      = regexp.MustCompile(`^\d+(_\d*|_\[[^\]]*\]?|\+\d+)?(\.[\w+]*)?\+?$`)
	timeShape  = regexp.MustCompile(`^(\d[\w :./+-]{7,}|Unknown|None|N/A|)$`)
	countShape = regexp.MustCompile(`^([\d.]+[KMGTP]?[nc?]?|)$`)
	stateShape = regexp.MustCompile(`^([A-Z_]{4,}( by \d+)?|)$`)
	exitShape  = regexp.MustCompile(`^(\d+:\d+|)$`)
	wordShape  = regexp.MustCompile(`^\S*$`)
)

// fits reports whether text could be the column's value.
func fits(column, text string) bool {
	text = strings.TrimSpace(text)
	switch column {
	case "":
		return text == ""
	case "jobid", "jobidraw":
		return jobID.MatchString(text)
	case "submit", "eligible", "start", "end":
		return timeShape.MatchString(text)
	case "nnodes", "ncpus", "ntasks", "alloccpus", "allocnodes", "reqcpus", "priority", "reqmem", "maxrss", "uid", "elapsedraw":
		return countShape.MatchString(text)
	case "totalcpu", "usercpu", "systemcpu":
		_, err := slurm.CPUSeconds(text)
		return err == nil
	case "state":
		return stateShape.MatchString(text)
	case "exitcode", "derivedexitcode":
		return exitShape.MatchString(text)
	case "user", "account", "partition", "qos", "cluster":
		return wordShape.MatchString(text)
	case "nodelist":
		_, err := slurm.Hosts(text)
		return err == nil && !strings.Contains(text, "=")
	}
	if strings.Contains(column, "tres") {
		_, err := slurm.ParseTRES(text)
		return err == nil
	}
	return true
}

// elastic reports whether the column's values may hold the delimiter.
func (l *layout) elastic(column string) bool {
	return slices.Contains(freeText, column) || l.isList(column)
}

// isList reports whether the column holds lists that are separated by the delimiter.
func (l *layout) isList(column string) bool {
	return l.delimiter == "," && (strings.Contains(column, "tres") || column == "nodelist" || column == "flags")
}

// assemble returns the cells of the row that starts at first.
func (l *layout) assemble(f *scan.File, first scan.Line) ([]string, error) {
	want := len(l.columns)
	// A spreadsheet adds the quotes that sacct leaves out.
	if strings.Contains(first.Text, `"`) && (slices.Contains([]string{",", ";", "\t"}, l.delimiter) || strings.Contains(l.header, `"`)) {
		if cells := l.quotedRow(f, first); cells != nil {
			return cells, nil
		}
	}
	parts := l.parts(first.Text)
	var more []scan.Line
	// last is the last part, once it goes on past a newline.
	var last strings.Builder
	for size := len(first.Text); len(more) < maxRowLines && size < scan.MaxRowBytes && len(parts) <= scan.MaxFields && l.mayContinue(parts); {
		next, ok := f.Next()
		if !ok {
			break
		}
		if l.startsRow(next.Text, len(parts) >= want) {
			f.Unread(next)
			break
		}
		more, size = append(more, next), size+len(next.Text)
		rest := l.parts(next.Text)
		if last.Len() == 0 {
			last.WriteString(parts[len(parts)-1])
		}
		last.WriteString("\n" + rest[0])
		parts[len(parts)-1] = last.String()
		parts = append(parts, rest[1:]...)
		if len(rest) > 1 {
			last.Reset()
		}
	}
	if len(parts) == want {
		return parts, nil
	}
	if len(parts) < want || len(parts) > want+maxExtraFields {
		f.Unread(more...)
		return nil, fmt.Errorf("the row has %d fields, and the header %d", strings.Count(first.Text, l.delimiter)+1, want)
	}
	return l.realign(parts)
}

// quotedRow reads a row as CSV, in which a quoted cell may hold newlines. If it is not one, it returns nil and has taken no more lines.
func (l *layout) quotedRow(f *scan.File, first scan.Line) []string {
	var more []scan.Line
	size := len(first.Text)
	cells, err := scan.SplitQuoted(first.Text, l.delimiter, func() (string, bool) {
		next, ok := f.Next()
		if ok {
			more, size = append(more, next), size+len(next.Text)
		}
		return next.Text, ok && size < scan.MaxRowBytes && !l.startsRow(next.Text, false)
	})
	if err != nil || len(cells) != len(l.columns) {
		f.Unread(more...)
		return nil
	}
	return cells
}

// parts splits a line, but no further than shows that it has too many fields. They are counted first, since SplitN makes room for its limit.
func (l *layout) parts(line string) []string {
	return strings.SplitN(line, l.delimiter, min(strings.Count(line, l.delimiter), scan.MaxFields)+1)
}

// mayContinue reports whether a row that has these parts so far may go on past a newline.
func (l *layout) mayContinue(parts []string) bool {
	last := min(len(parts), len(l.columns)) - 1
	if len(parts) > len(l.columns) || slices.Contains(freeText, l.columns[last]) {
		return slices.ContainsFunc(l.columns[:last+1], func(c string) bool { return slices.Contains(freeText, c) }) &&
			(len(parts) < len(l.columns) || parts[len(parts)-1] != "")
	}
	// Stray delimiters may have pushed free text further right.
	return len(parts) < len(l.columns) && slices.ContainsFunc(l.columns[:last], l.elastic)
}

// startsRow reports whether a line is a row, or a header, and not the rest of some free text.
func (l *layout) startsRow(line string, previousIsFull bool) bool {
	fields := strings.Count(line, l.delimiter) + 1
	if line == l.header || (fields > 1 && jobID.MatchString(l.idOf(line))) {
		return true
	}
	// After a full row, a line with many fields is more likely a damaged row than text.
	return previousIsFull && (fields > len(l.columns)/2 || !slices.Contains(freeText, l.columns[len(l.columns)-1]))
}

// idOf returns what stands in a line's job id column, or "".
func (l *layout) idOf(line string) string {
	column := "jobid"
	if !l.has(column) {
		column = "jobidraw"
	}
	var cells []string
	if l.delimiter == "" {
		cells, _ = l.cut(line)
	} else {
		cells = strings.SplitN(line, l.delimiter, l.index[column]+2)
	}
	if l.index[column] >= len(cells) {
		return ""
	}
	return strings.Trim(cells[l.index[column]], ` "`)
}

// realign shares out a row's extra parts among its elastic columns. It fails unless
// the leanest and the greediest ways to do so agree on everything but free text.
func (l *layout) realign(parts []string) ([]string, error) {
	// Lists always hold commas, and free text only now and then. Text that starts like JSON is most likely that.
	for _, rule := range []sharingRule{{l.isList, fits}, {l.elastic, fitsWithWholeJSON}, {l.elastic, fits}} {
		lean := l.share(parts, rule, false)
		if lean == nil {
			continue
		}
		greedy := l.share(parts, rule, true)
		for i, column := range l.columns {
			if lean[i] != greedy[i] && !slices.Contains(freeText, column) {
				return nil, errors.New("a field holds the delimiter, and it is unclear which; export with --delimiter=$'\\x1f'")
			}
		}
		return lean, nil
	}
	return nil, fmt.Errorf("the row has %d fields, and the header %d", len(parts), len(l.columns))
}

// A sharingRule says which columns may take extra parts, and what each column may hold.
type sharingRule struct {
	elastic func(column string) bool
	fits    func(column, text string) bool
}

// fitsWithWholeJSON is like [fits], but refuses a comment that starts as a JSON object or list and is not a whole one.
func fitsWithWholeJSON(column, text string) bool {
	isComment := strings.HasSuffix(column, "comment") || column == "extra"
	if isComment && (strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")) {
		return json.Valid([]byte(text))
	}
	return fits(column, text)
}

// share returns the first way to make the columns from the parts in which every cell fits, or nil.
func (l *layout) share(parts []string, rule sharingRule, greedy bool) []string {
	cells := make([]string, len(l.columns))
	deadEnds := map[[2]int]bool{}
	var fill func(column, extra int) bool
	fill = func(column, extra int) bool {
		if column == len(cells) || deadEnds[[2]int{column, extra}] {
			return column == len(cells) && extra == 0
		}
		from, most := len(parts)-(len(cells)-column)-extra, 0
		if rule.elastic(l.columns[column]) {
			most = extra
		}
		for i := 0; i <= most; i++ {
			taken := i
			if greedy {
				taken = most - i
			}
			cells[column] = strings.Join(parts[from:from+taken+1], l.delimiter)
			if rule.fits(l.columns[column], cells[column]) && fill(column+1, extra-taken) {
				return true
			}
		}
		deadEnds[[2]int{column, extra}] = true
		return false
	}
	if !fill(0, len(parts)-len(cells)) {
		return nil
	}
	return cells
}
