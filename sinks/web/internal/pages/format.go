package pages

import (
	"fmt"
	"html/template"
	"math"
	"reflect"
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

// Time spells a time in the reader's zone: with its weekday if it is near, and its year if it is far.
func (r *Request) Time(ms any) string {
	return spell(func(ms float64) string {
		if math.Abs(ms-float64(r.NowMs)) > float64(300*schemas.DayMs) {
			return r.local(int64(ms)).Format("2 Jan 2006 15:04")
		}
		return r.local(int64(ms)).Format("Mon 2 Jan 15:04")
	})(ms)
}

// Clock spells a time that is within a few days.
func (r *Request) Clock(ms int64) string { return r.local(ms).Format("Mon 15:04") }

// Present spells the present in full.
func (r *Request) Present() string { return r.local(r.NowMs).Format("Mon 2 Jan 2006 15:04") }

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
			return at.Format("Mon 2 Jan")
		default:
			return at.Format("15:04")
		}
	}
}

func (r *Request) zoneAxis() string { return "time, " + r.Zone.String() }

// A Part is the first rows of a list, and how many more there are.
type Part[T any] struct {
	Rows []T
	More int
}

func firstOf[T any](rows []T, most int) Part[T] {
	return Part[T]{rows[:min(len(rows), most)], max(0, len(rows)-most)}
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
