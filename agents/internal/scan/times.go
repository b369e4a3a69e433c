package scan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpucast/schemas"
)

// errAmbiguous stops the whole file: every row would rest on the same guess.
var errAmbiguous = errors.New("ambiguous date")

// A Stamp is a time in Unix milliseconds. A local time in the hour that repeats
// when daylight saving ends has two readings; any other has Early equal to Late.
// The zero Stamp is a missing time.
type Stamp struct{ Early, Late int64 }

// At returns the stamp of a time that has one reading.
func At(ms int64) Stamp { return Stamp{ms, ms} }

// After returns the first reading that is not before ms, or else the later one.
func (s Stamp) After(ms int64) int64 {
	if s.Early >= ms {
		return s.Early
	}
	return s.Late
}

const clockPattern = `(?:(?:T|,? +|-)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(AM|PM)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$`

var (
	// The date's three parts, in one of several orders, then the clock.
	dateTime  = regexp.MustCompile(`^(\d{1,4}|[A-Z]{3,9})([-/. ])(\d{1,2}|[A-Z]{3,9}),?[-/. ](\d{1,4})` + clockPattern)
	unixTime  = regexp.MustCompile(`^\d{9,13}(\.\d+)?([eE]\+?\d+)?$|^\d\.\d+[eE]\+?(09|9|12)$`)
	slashDate = regexp.MustCompile(`(?m)(?:^|[^\w/-])(\d{1,2})[/-](\d{1,2})[/-]\d{4}[T, ]+\d{1,2}:\d\d`)
)

// Time reads a time: RFC 3339 and its near relatives, a date in another order or
// with a month's name, or Unix seconds or milliseconds.
func (f *File) Time(text string) (Stamp, error) {
	if Missing(text) || text == "0" {
		return Stamp{}, nil
	}
	stamp, err := f.parseTime(text)
	if err == nil && (stamp.Early < schemas.MinTimeMs || stamp.Late > schemas.MaxTimeMs) {
		err = fmt.Errorf("%s is outside the years 2000 to 2199", Quote(text))
	}
	return stamp, err
}

func (f *File) parseTime(text string) (Stamp, error) {
	// The forms that sacct and convert print are told by their length, since a failed attempt is costly.
	const unixSeconds, wallClock = "1772400000", "2006-01-02T15:04:05"
	if len(text) == len(unixSeconds) {
		if seconds, err := strconv.ParseUint(text, 10, 63); err == nil {
			return At(int64(seconds) * schemas.SecondMs), nil
		}
	}
	if len(text) > len(wallClock) {
		if t, err := time.Parse(time.RFC3339, text); err == nil {
			return At(t.UnixMilli()), nil
		}
	}
	if t, err := time.Parse(wallClock, text); err == nil {
		return f.local(t, text)
	}
	if unixTime.MatchString(text) {
		// Seconds stay under 1e11 until the year 5138, and milliseconds passed it in 1973.
		value, _ := strconv.ParseFloat(text, 64)
		if value < 1e11 {
			value *= 1000
		}
		return At(int64(min(value, 1<<62) + 0.5)), nil
	}
	m := dateTime.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return Stamp{}, fmt.Errorf("%s is not a time; write it like 2026-03-01T09:30:00Z", Quote(text))
	}
	year, month, day, err := f.date(text, m[1], m[2], m[3], m[4])
	if err != nil {
		return Stamp{}, err
	}
	hour := atoi(m[5])
	minute := atoi(m[6])
	second := atoi(m[7])
	nanos := atoi((m[8] + "000000000")[:9])
	if m[9] != "" && hour <= 12 {
		hour = hour%12 + 12*strings.Count(m[9], "P")
	}
	t := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	if t.Day() != day || int(t.Month()) != month || t.Hour() != hour || t.Minute() != minute {
		return Stamp{}, fmt.Errorf("%s is not on the calendar", Quote(text))
	}
	if m[10] == "" {
		return f.local(t, text)
	}
	return At(t.UnixMilli() - offsetMs(m[10])), nil
}

func (f *File) date(text, first, separator, second, third string) (year, month, day int, err error) {
	a := atoi(first)
	b := cmp.Or(atoi(second), monthNumber(second))
	c := atoi(third)
	switch {
	case len(first) == 4 && a > 0:
		return a, b, c, nil
	case len(third) != 4:
		return 0, 0, 0, fmt.Errorf("%w: %s has no four-digit year; write it like 2026-03-01", errAmbiguous, Quote(text))
	case a == 0:
		return c, monthNumber(first), b, nil
	case monthNumber(second) > 0 || a == b || (separator == "." && f.options.DateOrder == ""):
		return c, b, a, nil
	}
	if f.options.DateOrder == "" {
		f.options.DateOrder = dateOrder(text + " 0:00\n" + f.Head)
	}
	switch f.options.DateOrder {
	case "dmy":
		return c, b, a, nil
	case "mdy":
		return c, a, b, nil
	}
	return 0, 0, 0, fmt.Errorf("%w: %s could be day first or month first; give --date-order dmy or --date-order mdy", errAmbiguous, Quote(text))
}

// dateOrder returns the order that the dates in text prove, or "" if they prove neither or both.
func dateOrder(text string) string {
	var dayFirst, monthFirst bool
	for _, m := range slashDate.FindAllStringSubmatch(text, -1) {
		dayFirst, monthFirst = dayFirst || atoi(m[1]) > 12, monthFirst || atoi(m[2]) > 12
	}
	switch {
	case dayFirst == monthFirst:
		return ""
	case dayFirst:
		return "dmy"
	default:
		return "mdy"
	}
}

// local returns the times at which clocks in the file's zone show what wall shows in UTC.
func (f *File) local(wall time.Time, text string) (Stamp, error) {
	zone := f.options.Zone
	if zone == nil {
		f.Note("its times name no zone and were read as UTC; --timezone sets another")
		return At(wall.UnixMilli()), nil
	}
	var readings []int64
	for _, side := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(side).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual == offset {
			readings = append(readings, t.UnixMilli())
		}
	}
	if len(readings) == 0 {
		return Stamp{}, fmt.Errorf("%s does not exist in %s, where clocks went forward then; is --timezone right?", Quote(text), zone)
	}
	return Stamp{slices.Min(readings), slices.Max(readings)}, nil
}

// Lifecycle holds a job's times as they were read.
type Lifecycle struct {
	Submit, Eligible, Start, End Stamp
	// ElapsedS is the run time, where the file gives it.
	ElapsedS *int64
}

// SetTimes sets the job's times. Those in a repeated hour get the readings that
// keep them in order and agree with the run time; if several do, it takes the
// earliest and reports a doubt.
func (f *File) SetTimes(job *schemas.Job, line int, l Lifecycle) {
	times := [3]int64{l.Submit.Early, l.Start.Early, l.End.Early}
	if late := [3]int64{l.Submit.Late, l.Start.Late, l.End.Late}; late != times {
		choices := orderedReadings(times, late, l.ElapsedS)
		if len(choices) > 0 {
			times = choices[0]
		}
		if len(choices) > 1 {
			f.Doubt(line, fmt.Errorf("a time is ambiguous: it lies in the hour that repeats when daylight saving ends in %s; the first such hour was taken", f.options.Zone))
		}
	}
	job.SubmitMs = Positive(new(times[0]))
	job.StartMs = Positive(new(times[1]))
	job.EndMs = Positive(new(times[2]))
	job.EligibleMs = Positive(new(l.Eligible.After(times[0])))
}

func orderedReadings(early, late [3]int64, elapsedS *int64) [][3]int64 {
	var choices [][3]int64
	for mask := range 8 {
		times := early
		for i := range times {
			if mask&(4>>i) != 0 {
				times[i] = late[i]
			}
		}
		known := slices.DeleteFunc(slices.Clone(times[:]), func(ms int64) bool { return ms == 0 })
		// Slurm's run time leaves out time suspended, so it is only matched to the nearest hour.
		agrees := elapsedS == nil || times[1] == 0 || times[2] == 0 ||
			max(times[2]-times[1]-*elapsedS*schemas.SecondMs, *elapsedS*schemas.SecondMs-times[2]+times[1]) < schemas.HourMs/2
		if slices.IsSorted(known) && agrees && !slices.Contains(choices, times) {
			choices = append(choices, times)
		}
	}
	return choices
}

func offsetMs(zone string) int64 {
	if zone[0] != '+' && zone[0] != '-' {
		return 0
	}
	ms := int64(atoi(zone[1:3]))*schemas.HourMs + int64(atoi(strings.TrimPrefix(zone[3:], ":")))*schemas.MinuteMs
	if zone[0] == '-' {
		return -ms
	}
	return ms
}

// monthNumber returns 0 for what is not an English month's name or its start.
func monthNumber(name string) int {
	for month := time.January; month <= time.December; month++ {
		if len(name) >= 3 && strings.HasPrefix(strings.ToUpper(month.String()), name) {
			return int(month)
		}
	}
	return 0
}

// atoi returns 0 for what is not a number.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
