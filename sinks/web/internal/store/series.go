package store

import (
	"cmp"
	"maps"
	"slices"

	"gpucast/schemas"
)

// KeptHours is how far back a series' values, and what was forecast for them, are kept.
const KeptHours = 4 * 7 * 24

// Leads are how many hours ahead the forecasts that are kept for scoring were made.
var Leads = [...]int{1, 6, 24}

// A SeriesKey names a series. The whole cluster has no partition.
type SeriesKey struct {
	Cluster, Partition string
	Metric             schemas.Metric
}

// A Series is the latest of one series.
type Series struct {
	SeriesKey
	// Hourly and Short are the latest forecasts in steps of an hour, and of less. Window is the last closed hour. Each may be nil.
	Hourly, Short, Window *schemas.Record
}

// Current returns the forecast in short steps, unless something later is known.
func (s Series) Current() *schemas.Record {
	if s.Short.GetTimeMs() >= max(s.Hourly.GetTimeMs(), s.Window.GetTimeMs()) {
		return s.Short
	}
	return nil
}

// Demand returns the mean of the latest step, or nil if that was not observed.
func (s Series) Demand() *float64 {
	if short := s.Current(); short != nil {
		return short.GetForecast().LastValue
	}
	return cmp.Or(s.Window.GetDemandWindow(), &schemas.DemandWindow{}).Value
}

// Capacity returns what the available nodes offer, or nil without an inventory.
func (s Series) Capacity() *float64 {
	if short := s.Current(); short != nil {
		return short.GetForecast().Capacity
	}
	return cmp.Or(s.Window.GetDemandWindow(), &schemas.DemandWindow{}).Capacity
}

// Covering returns the forecast with the shortest steps that reaches untilMs, or nil,
// and the range of its steps that overlap the period.
func (s Series) Covering(fromMs, untilMs int64) (f *schemas.Forecast, from, to int) {
	for _, r := range []*schemas.Record{s.Current(), s.Hourly} {
		f = r.GetForecast()
		if f != nil && r.TimeMs+int64(len(f.P50))*f.StepMs >= untilMs {
			return f, int(max(0, fromMs-r.TimeMs) / f.StepMs), int(max(1, (untilMs-r.TimeMs+f.StepMs-1)/f.StepMs))
		}
	}
	return nil, 0, 0
}

// An Hour is one hour of a series.
type Hour struct {
	// Value is nil if the hour was not observed.
	Value *float64
	// Ahead is what was forecast for it, at each of Leads.
	Ahead    [len(Leads)]Band
	revision int32
}

// A Band is a forecast for one step, if Made.
type Band struct {
	P10, P50, P90 float32
	Made          bool
}

type series struct {
	Series
	// hours is keyed by their starts.
	hours map[int64]Hour
}

func (s *Store) addToSeries(r *schemas.Record) {
	name := cmp.Or(r.GetForecast().GetSeries(), r.GetDemandWindow().GetSeries())
	key := SeriesKey{r.Cluster, name.GetPartition(), name.GetMetric()}
	one := s.series[key]
	if one == nil {
		if !s.hasRoom(len(s.series), maxSeries) {
			return
		}
		one = &series{Series{SeriesKey: key}, map[int64]Hour{}}
		s.series[key] = one
	}
	if f := r.GetForecast(); f != nil {
		one.addForecast(r, f)
	} else {
		one.addWindow(r, r.GetDemandWindow())
	}
	if len(one.hours) > KeptHours+7*24 {
		lastMs := max(one.Window.GetTimeMs(), one.Hourly.GetTimeMs())
		maps.DeleteFunc(one.hours, func(startMs int64, _ Hour) bool { return startMs < lastMs-KeptHours*schemas.HourMs })
	}
}

func (s *series) addWindow(r *schemas.Record, w *schemas.DemandWindow) {
	startMs := schemas.Floor(r.TimeMs-1, schemas.HourMs)
	hour := s.hours[startMs]
	if w.Revision < hour.revision {
		return
	}
	hour.Value, hour.revision = w.Value, w.Revision
	s.hours[startMs] = hour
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
	case order == 0 && f.Revision < (*latest).GetForecast().Revision:
		return
	case order >= 0:
		*latest = r
	}
	for i, lead := range Leads {
		if step := lead - 1; f.StepMs == schemas.HourMs && step < len(f.P50) {
			startMs := schemas.Floor(r.TimeMs, schemas.HourMs) + int64(step)*schemas.HourMs
			hour := s.hours[startMs]
			hour.Ahead[i] = Band{float32(f.P10[step]), float32(f.P50[step]), float32(f.P90[step]), true}
			s.hours[startMs] = hour
		}
	}
}

// Series returns a cluster's series, or every cluster's for "", by cluster, partition and metric.
func (s *Store) Series(cluster string) []Series {
	s.mu.Lock()
	var all []Series
	for key, one := range s.series {
		if cluster == "" || key.Cluster == cluster {
			all = append(all, one.Series)
		}
	}
	s.mu.Unlock()
	slices.SortFunc(all, func(a, b Series) int {
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Metric, b.Metric))
	})
	return all
}

// Hours returns the hours of a series before untilMs: at most count, and none before the first that was observed.
func (s *Store) Hours(key SeriesKey, untilMs int64, count int) []Hour {
	s.mu.Lock()
	defer s.mu.Unlock()
	var hours []Hour
	for one, back := s.series[key], int64(count); one != nil && back > 0; back-- {
		if hour := one.hours[schemas.Floor(untilMs, schemas.HourMs)-back*schemas.HourMs]; hour.Value != nil || len(hours) > 0 {
			hours = append(hours, hour)
		}
	}
	return hours
}
