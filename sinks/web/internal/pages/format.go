package pages

import (
	"fmt"
	"html/template"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"gpucast/internal/units"
	"gpucast/schemas"
)

// unknown stands for what was not measured or not given.
const unknown = "–"

// numberOf returns any number, or what a pointer to one holds. It is NaN for nil.
func numberOf(value any) float64 {
	switch v := reflect.Indirect(reflect.ValueOf(value)); {
	case v.CanInt():
		return float64(v.Int())
	case v.CanFloat():
		return v.Float()
	default:
		return math.NaN()
	}
}

// spell makes a function for templates that takes any number, or a pointer to one that may be nil.
func spell(known func(float64) string) func(any) string {
	return func(value any) string {
		if number := numberOf(value); !math.IsNaN(number) {
			return known(number)
		}
		return unknown
	}
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func functions() template.FuncMap {
	return template.FuncMap{
		"number":     spell(units.Number),
		"bytes":      spell(func(n float64) string { return units.Bytes(int64(n)) }),
		"percent":    spell(percent),
		"seconds":    spell(func(s float64) string { return units.Duration(int64(s * 1000)) }),
		"count":      func(n any, noun string) string { return units.Count(int64(numberOf(n)), noun) },
		"join":       func(list []string) string { return strings.Join(list, ", ") },
		"words":      strings.NewReplacer("_", " ", "vram_", "VRAM ", "mem_", "RAM ", "gpu", "GPU").Replace,
		"evidence":   evidenceWords,
		"confidence": confidenceWords,
		"list":       func(items ...any) []any { return items },
		"static":     staticVersion,
	}
}

func (r *Request) local(ms int64) time.Time { return time.UnixMilli(ms).In(r.Zone) }

// CountsHours reports whether the input has hours' numbers in place of times.
func (r *Request) CountsHours() bool { return r.Input.HourZeroMs[r.Cluster.Name] != 0 }

func (r *Request) format(ms int64, layout string) string {
	if r.CountsHours() {
		return fmt.Sprintf("hour %d", (ms-r.Input.HourZeroMs[r.Cluster.Name])/schemas.HourMs)
	}
	return r.local(ms).Format(layout)
}

// Time spells a time in the reader's zone: with its weekday if it is near, and its year if it is far.
func (r *Request) Time(ms any) string {
	return spell(func(ms float64) string {
		if math.Abs(ms-float64(r.NowMs)) > float64(300*schemas.DayMs) {
			return r.format(int64(ms), "2 Jan 2006 15:04")
		}
		return r.format(int64(ms), "Mon 2 Jan 15:04")
	})(ms)
}

// Clock spells a time that is within a few days.
func (r *Request) Clock(ms int64) string { return r.format(ms, "Mon 15:04") }

// Present spells the present in full.
func (r *Request) Present() string { return r.format(r.NowMs, "Mon 2 Jan 2006 15:04") }

// Ago spells how far a time is from the present.
func (r *Request) Ago(ms any) string {
	return spell(func(ms float64) string {
		switch ahead := int64(ms) - r.NowMs; {
		case ahead >= schemas.MinuteMs:
			return "in " + units.Duration(ahead)
		case ahead <= -schemas.SecondMs:
			return units.Duration(-ahead/schemas.SecondMs*schemas.SecondMs) + " ago"
		default:
			return "now"
		}
	})(ms)
}

// timeAxis labels steps of a length from a start: at midnights, and in a short chart between them too.
func (r *Request) timeAxis(fromMs, stepMs int64, steps int, width float64) func(step int) string {
	const labelWidth = 70
	everyHours := 24
	for _, hours := range []int{12, 6, 3, 1} {
		if float64(int64(hours)*schemas.HourMs)/float64(stepMs*int64(steps))*width > labelWidth {
			everyHours = hours
		}
	}
	return func(step int) string {
		at := r.local(fromMs + int64(step)*stepMs)
		// Where a zone is not a whole number of hours from UTC, a step starts after the hour.
		switch onTheHour := int64(at.Minute())*schemas.MinuteMs < stepMs; {
		case !onTheHour || at.Hour()%everyHours != 0:
			return ""
		case at.Hour() == 0:
			return r.format(at.UnixMilli(), "Mon 2 Jan")
		default:
			return r.format(at.UnixMilli(), "15:04")
		}
	}
}

func (r *Request) zoneAxis() string {
	if r.CountsHours() {
		return ""
	}
	return "time, " + r.Zone.String()
}

// Start spells an expected start. One that has passed is about to be revised.
func (r *Request) Start(ms *int64) string {
	if ms != nil && *ms <= r.NowMs {
		return "any moment"
	}
	return r.Time(ms)
}

// A Part is the first rows of a list, and how many more there are.
type Part[T any] struct {
	Rows []T
	More int
	// All is the address of the page with more of them.
	All string
}

// listed returns the first rows of a named list, or as many as the address asks for.
func listed[T any](r *Request, name string, rows []T, most int) Part[T] {
	asked, _ := strconv.Atoi(r.Query.Get(name)) // What is no number asks for nothing.
	shown := max(most, min(asked, len(rows)))
	part := firstOf(rows, shown)
	part.All = link("", r.sameQuery(), []any{name, 10 * shown}) + "#" + name
	return part
}

func firstOf[T any](rows []T, most int) Part[T] {
	return Part[T]{Rows: rows[:min(len(rows), most)], More: max(0, len(rows)-most)}
}

// choice returns a parameter's value if it is one of those allowed, and otherwise the first of them.
func (r *Request) choice(name string, allowed ...int) int {
	for _, value := range allowed {
		if r.Query.Get(name) == fmt.Sprint(value) {
			return value
		}
	}
	return allowed[0]
}
