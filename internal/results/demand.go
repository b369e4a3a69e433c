package results

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpucast/internal/score"
	"gpucast/schemas"
)

// Demand folds windows and forecasts into series. They may come in any order, and of two with one id the higher revision holds.
// The zero value is ready to use, and has no bounds.
type Demand struct {
	// MaxSeries and KeptHours, where they are above 0, bound the number of series and how far back each goes.
	MaxSeries, KeptHours int

	series map[SeriesKey]*series
}

type series struct {
	Series
	// hours is keyed by their starts. firstMs is the start of the earliest that had a window.
	hours   map[int64]hour
	firstMs int64
}

type hour struct {
	score.Hour
	revision int32
	active   activePrimitives
}

// Add takes a window or a forecast, and keeps the record. It reports whether there was room for its series.
func (d *Demand) Add(r *schemas.Record) bool {
	name := cmp.Or(r.GetForecast().GetSeries(), r.GetDemandWindow().GetSeries())
	key := SeriesKey{r.Cluster, name.GetPartition(), name.GetMetric()}
	s := d.series[key]
	if s == nil {
		if d.MaxSeries > 0 && len(d.series) >= d.MaxSeries {
			return false
		}
		if d.series == nil {
			d.series = map[SeriesKey]*series{}
		}
		s = &series{Series{SeriesKey: key}, map[int64]hour{}, schemas.MaxTimeMs}
		d.series[key] = s
	}
	if f := r.GetForecast(); f != nil {
		s.addForecast(r, f)
	} else {
		s.addWindow(r, r.GetDemandWindow())
	}
	// Old hours go a day at a time, since that means looking through them all.
	if d.KeptHours > 0 && len(s.hours) > d.KeptHours+24 {
		fromMs := d.keptFromMs(s.Series)
		maps.DeleteFunc(s.hours, func(startMs int64, _ hour) bool { return startMs < fromMs })
	}
	return true
}

// untilMs returns the end of the latest hour that has closed.
func (s Series) untilMs() int64 {
	return schemas.Floor(max(s.Window.GetTimeMs(), s.Hourly.GetTimeMs()), schemas.HourMs)
}

func (d *Demand) keptFromMs(s Series) int64 {
	if d.KeptHours == 0 {
		return 0
	}
	return s.untilMs() - int64(d.KeptHours)*schemas.HourMs
}

func (s *series) addWindow(r *schemas.Record, w *schemas.DemandWindow) {
	startMs := schemas.Floor(r.TimeMs-1, schemas.HourMs)
	h := s.hours[startMs]
	if w.Revision < h.revision {
		return
	}
	h.Value, h.revision = w.Value, w.Revision
	s.hours[startMs] = h
	s.firstMs = min(s.firstMs, startMs)
	if r.TimeMs >= s.Window.GetTimeMs() {
		s.Window = r
	}
}

func (s *series) addForecast(r *schemas.Record, f *schemas.Forecast) {
	if len(f.P50) == 0 || len(f.P10) != len(f.P50) || len(f.P90) != len(f.P50) || f.StepMs <= 0 {
		return
	}
	latest := &s.Hourly
	if f.StepMs != schemas.HourMs {
		latest = &s.Short
	}
	switch order := cmp.Compare(r.TimeMs, (*latest).GetTimeMs()); {
	case order == 0 && f.Revision < (*latest).GetForecast().GetRevision():
		return
	case order >= 0:
		*latest = r
	}
	if f.StepMs != schemas.HourMs {
		return
	}
	startMs := schemas.Floor(r.TimeMs, schemas.HourMs)
	h := s.hours[startMs]
	h.Forecast, h.active = score.Bands(f, DayAhead.Last), activeIn(f)
	s.hours[startMs] = h
	if s.hours[startMs-schemas.HourMs].Value != nil && r.TimeMs >= s.Informed.GetTimeMs() {
		s.Informed = r
	}
}

// activeIn goes by a forecast's parts, since an imported one does not list its primitives.
func activeIn(f *schemas.Forecast) (active activePrimitives) {
	found := 0
	for _, c := range f.Components {
		number, isPrimitive := strings.CutPrefix(c.Name, "primitive_")
		if !isPrimitive || found == len(active) {
			continue
		}
		id, _ := strconv.ParseInt(number, 10, 32) // The operator wrote it.
		active[found] = int32(id) + 1
		found++
	}
	return active
}

// Rewind drops a cluster's windows and forecasts that a fast clock dated after nowMs. They would hide the true ones until then.
func (d *Demand) Rewind(cluster string, nowMs int64) {
	for key, s := range d.series {
		if key.Cluster != cluster {
			continue
		}
		for _, latest := range []**schemas.Record{&s.Hourly, &s.Short, &s.Window, &s.Informed} {
			if (*latest).GetTimeMs() > nowMs {
				*latest = nil
			}
		}
		maps.DeleteFunc(s.hours, func(startMs int64, _ hour) bool { return startMs+schemas.HourMs > nowMs })
	}
}

// Series returns a cluster's series, or every cluster's for "", by cluster, partition and metric.
func (d *Demand) Series(cluster string) []Series {
	var all []Series
	for key, s := range d.series {
		if cluster == "" || key.Cluster == cluster {
			all = append(all, s.Series)
		}
	}
	slices.SortFunc(all, func(a, b Series) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Metric, b.Metric))
	})
	return all
}

// History returns a copy of the closed hours that are kept of a series, which [Demand.Series] must have returned.
func (d *Demand) History(of Series) History {
	s, untilMs := d.series[of.SeriesKey], of.untilMs()
	h := History{FirstMs: min(untilMs, max(s.firstMs, d.keptFromMs(of)))}
	for startMs := h.FirstMs; startMs < untilMs; startMs += schemas.HourMs {
		h.Hours = append(h.Hours, s.hours[startMs].Hour)
		h.Active = append(h.Active, s.hours[startMs].active)
	}
	return h
}
