// Package series reads a demand series file: CSV whose first column is a time or
// an hour number, and whose other columns are series of GPUs.
package series

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpucast/agents/internal/scan"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// HourZeroMs stands for hour 0 of a file that counts hours: the start of Monday, 1 January 2001.
const HourZeroMs int64 = 978_307_200_000

// A Set is the series of one file.
type Set struct {
	Names []string
	// Hours holds the start of each hour that has a row, in order.
	Hours []int64
	// Values holds each of those hours' values by series; nil is missing.
	Values [][]*float64
	// Counted is true when the file has hour numbers, not times.
	Counted bool
}

var (
	timeColumns = []string{"hour", "hours", "time", "timestamp", "date", "datetime", "ds", "t"}
	hourNumber  = regexp.MustCompile(`^\d{1,6}(\.0*)?$`)
	dateStart   = regexp.MustCompile(`^(\d{4}[-/]\d|\d{1,2}[-/. ]\w{1,9}[-/. ]\d{4}|\d{10}(\d{3})?$)`)
)

// FindTable returns the file as a series file, or nil. Unless its first column
// has a name like "time", its first row must be a time followed by numbers.
func FindTable(f *scan.File) *scan.Table {
	return f.FindTable(func(columns, firstRow []string) bool {
		if len(firstRow) != len(columns) || dateStart.MatchString(columns[0]) {
			return false
		}
		numbers := 0
		for _, cell := range firstRow[1:] {
			if _, err := f.Number(strings.ReplaceAll(strings.TrimSpace(cell), ",", ".")); err == nil {
				numbers++
			}
		}
		first := strings.TrimSpace(firstRow[0])
		isTime := dateStart.MatchString(first) || first == "0"
		if slices.Contains(timeColumns, columns[0]) {
			return numbers > 0 || isTime
		}
		return isTime && numbers == len(columns)-1 && !hourNumber.MatchString(columns[0]) && !dateStart.MatchString(strings.ReplaceAll(columns[0], "_", "-"))
	})
}

type row struct {
	line   int
	timeMs int64
	values []*float64
}

// Read reads the table. Rows less than an hour apart are averaged by the hour.
func Read(f *scan.File, table *scan.Table) *Set {
	set := &Set{}
	var columns []int
	for i, name := range table.Names[1:] {
		if name != "" {
			set.Names, columns = append(set.Names, name), append(columns, i+1)
		}
	}
	var rows []row
	previousMs := int64(0)
	for r := range table.Rows() {
		first := strings.TrimSpace(r.Cells[0])
		if len(rows) == 0 {
			set.Counted = hourNumber.MatchString(first)
		}
		timeMs, err := readTime(f, first, set.Counted, previousMs)
		if !f.Count(r.Line, err) {
			continue
		}
		previousMs = timeMs
		values := make([]*float64, len(columns))
		for i, column := range columns {
			values[i], err = readValue(f, set.Names[i], strings.TrimSpace(r.Cells[column]))
			if err != nil {
				f.Doubt(r.Line, fmt.Errorf("%s: %w, so this hour of it is missing", scan.Quote(set.Names[i]), err))
			}
		}
		rows = append(rows, row{r.Line, timeMs, values})
	}
	set.setHours(f, dropStrays(f, rows, set.Counted))
	return set
}

// dropStrays skips the rows whose time is far from the others.
func dropStrays(f *scan.File, rows []row, counted bool) []row {
	var timesMs []int64
	for _, r := range rows {
		timesMs = append(timesMs, r.timeMs)
	}
	period := f.Period(timesMs)
	return slices.DeleteFunc(rows, func(r row) bool {
		err := period.Check("time", r.timeMs)
		if err != nil && counted {
			err = fmt.Errorf("hour %d is %s", (r.timeMs-HourZeroMs)/schemas.HourMs, period.Distance(r.timeMs))
		}
		return !f.Recount(r.line, err)
	})
}

func readTime(f *scan.File, text string, counted bool, previousMs int64) (int64, error) {
	if scan.Missing(text) {
		return 0, errors.New("the row has no time")
	}
	if counted {
		hour, err := scan.Whole[int32](f, text)
		if err != nil || *hour > 1_000_000 {
			return 0, fmt.Errorf("%s is not an hour number", scan.Quote(text))
		}
		return HourZeroMs + int64(*hour)*schemas.HourMs, nil
	}
	stamp, err := f.Time(text)
	if err == nil && stamp.Early == 0 {
		err = errors.New("the row has no time")
	}
	return stamp.After(previousMs + 1), err
}

func readValue(f *scan.File, name, text string) (*float64, error) {
	value, err := f.Number(text)
	if value == nil {
		return nil, err
	}
	point := schemas.DemandPoint{Series: &schemas.Series{Partition: name, Metric: schemas.Metric_METRIC_REQUESTED_GPUS}, Value: *value}
	if err := point.Validate(); err != nil {
		return nil, err
	}
	return value, nil
}

func (s *Set) setHours(f *scan.File, rows []row) {
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.timeMs, b.timeMs) })
	var counts []float64
	closestMs := schemas.MaxTimeMs
	for i, r := range rows {
		if i > 0 {
			if r.timeMs == rows[i-1].timeMs {
				f.Recount(r.line, fmt.Errorf("line %d has the same time", rows[i-1].line))
				continue
			}
			closestMs = min(closestMs, r.timeMs-rows[i-1].timeMs)
		}
		if hourMs := schemas.Floor(r.timeMs, schemas.HourMs); len(s.Hours) == 0 || s.Hours[len(s.Hours)-1] != hourMs {
			s.Hours, s.Values = append(s.Hours, hourMs), append(s.Values, make([]*float64, len(s.Names)))
			counts = make([]float64, len(s.Names))
		} else {
			f.Note("its rows are less than an hour apart, so they were averaged by the hour")
		}
		means := s.Values[len(s.Values)-1]
		for j, value := range r.values {
			if value == nil {
				continue
			}
			counts[j]++
			if means[j] == nil {
				means[j] = value
			} else {
				*means[j] += (*value - *means[j]) / counts[j]
			}
		}
	}
	if len(s.Hours) > 2 && closestMs >= 2*schemas.HourMs {
		f.Fail(fmt.Errorf("its rows are at least %s apart, and forecasts need a row for each hour", units.Duration(closestMs)))
	}
}
