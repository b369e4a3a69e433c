package prism_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	_ "time/tzdata"

	"google.golang.org/protobuf/proto"

	"gpucast/operators/demand/internal/prism"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const hourMs, day, week = schemas.HourMs, 24, 168

// monday is four weeks before Europe's clocks go forward.
var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC).UnixMilli()

// A series feeds one model, and checks what must hold of every forecast.
type series struct {
	t testing.TB
	prism.Hourly
	model *state.PrismModel
	// in is the next input but for its value, and f is the latest forecast.
	in prism.Input
	f  *schemas.Forecast
}

func newSeries(t testing.TB) *series {
	return &series{t: t, Hourly: prism.Hourly{Horizon: 48, Zone: time.UTC}, in: prism.Input{EndMs: monday}}
}

func (s *series) step(value *float64, hours int64) {
	s.t.Helper()
	s.in.EndMs, s.in.Value = s.in.EndMs+hours*hourMs, value
	s.model, s.f = s.Step(s.model, s.in)
	if s.f != nil {
		if err := check(s.f); err != nil {
			s.t.Fatalf("hour %d: %v", s.hour(), err)
		}
	}
}

// hour returns the number of the next hour.
func (s *series) hour() int { return int((s.in.EndMs - monday) / hourMs) }

func (s *series) play(hours int, at func(hour int) float64) {
	s.t.Helper()
	for range hours {
		s.step(new(at(s.hour())), 1)
	}
}

// miss returns the mean distance of the latest forecast's first day from some values.
func (s *series) miss(at func(hour int) float64) (mean float64) {
	for i, p50 := range s.f.P50[:day] {
		mean += math.Abs(p50-at(s.hour()+i)) / day
	}
	return mean
}

func check(f *schemas.Forecast) error {
	for i, p50 := range f.P50 {
		if !(0 <= f.P10[i] && f.P10[i] <= p50 && p50 <= f.P90[i] && f.P90[i] <= f.P99[i] && f.P99[i] < math.Inf(1)) {
			return fmt.Errorf("step %d has the band %v %v %v %v", i, f.P10[i], p50, f.P90[i], f.P99[i])
		}
		var sum, size float64
		for _, c := range f.Components {
			sum, size = sum+c.Values[i], size+math.Abs(c.Values[i])
		}
		if !(math.Abs(sum-p50) <= 1e-12*size) {
			return fmt.Errorf("the reasons of step %d add up to %v, and not %v", i, sum, p50)
		}
	}
	figures := slices.Concat(f.BurstChance, f.OverCapacityChance, []float64{f.Accuracy.GetCoverage()})
	for _, p := range f.Spectrum {
		figures = append(figures, float64(p.Share))
	}
	if slices.ContainsFunc(figures, func(v float64) bool { return !(0 <= v && v <= 1) }) {
		return fmt.Errorf("not all are shares: %v", figures)
	}
	for _, p := range f.Primitives {
		if p.Description == "" || !(p.Activation >= 0) {
			return fmt.Errorf("a primitive is %v", p)
		}
	}
	return nil
}

func constant(value float64) func(int) float64 { return func(int) float64 { return value } }

// office is busy from 9 to 17 on weekdays.
func office(hour int) float64 {
	if hour%week < 5*day && hour%day >= 9 && hour%day < 17 {
		return 160
	}
	return 100
}

func noisy(at func(int) float64, size float64) func(int) float64 {
	random := rand.New(rand.NewPCG(1, 1))
	return func(hour int) float64 { return max(0, at(hour)+size*random.NormFloat64()) }
}

func (s *series) reason(prefix string, step int) (sum float64) {
	for _, c := range s.f.Components {
		if strings.HasPrefix(c.Name, prefix) {
			sum += c.Values[step]
		}
	}
	return sum
}

func TestTheFirstHourGivesItsValueWithAWideBand(t *testing.T) {
	s := newSeries(t)
	s.step(nil, 1)
	if s.f != nil {
		t.Errorf("a forecast from nothing: %v", s.f)
	}
	s.step(new(8.0), 1)
	if s.miss(constant(8)) != 0 || s.f.P90[0] < 12 || s.f.Accuracy != nil {
		t.Errorf("got %v", s.f)
	}
}

func TestAConstantSeriesStaysPutAndRisksNothing(t *testing.T) {
	for _, value := range []float64{0, 0.1, 64} {
		s := newSeries(t)
		s.in.Capacity = new(64.0)
		s.play(week, constant(value))
		if f := s.f; s.miss(constant(value)) > 1e-6 || slices.Max(f.P99) > 1.01*value || slices.Max(f.BurstChance) > 0.01 || slices.Max(f.OverCapacityChance) > 0.01 {
			t.Errorf("at %v: %v", value, f)
		}
	}
}

func TestAWorkingWeekIsLearnedAndExplained(t *testing.T) {
	s := newSeries(t)
	s.play(6*week+4*day+12, noisy(office, 5))
	// It is Friday noon, and tomorrow is not like today.
	if miss := s.miss(office); miss > 4 {
		t.Errorf("the mean miss is %.1f: %.0f", miss, s.f.P50)
	}
	if periods := s.f.DominantPeriods; len(periods) < 2 || periods[0].Hours != 24 || !slices.ContainsFunc(periods, func(p *schemas.Period) bool { return p.Hours == week }) {
		t.Errorf("dominant periods: %v", periods)
	}
	// The level is what the other reasons leave, so they must be what explains the evening's fall.
	if fall := s.reason("band_", 10) + s.reason("calendar", 10) + s.reason("primitive_", 10); math.Abs(fall+60) > 20 {
		t.Errorf("the cycles explain a change of %.0f, want about -60", fall)
	}
	for _, p := range s.f.Primitives {
		if explains := s.reason(fmt.Sprint("primitive_", p.Id), 0) != 0; p.Activation > 0 && !explains {
			t.Errorf("an active primitive is no reason: %v", p)
		}
	}
}

func TestALevelShiftIsFollowedWithinTwoDays(t *testing.T) {
	for _, shift := range []float64{-80, 300} {
		s, shifted := newSeries(t), func(hour int) float64 { return office(hour) + shift }
		s.play(4*week, noisy(office, 5))
		s.play(2*day, noisy(shifted, 5))
		if miss := s.miss(shifted); miss > 0.15*math.Abs(shift) {
			t.Errorf("after a shift of %v the mean miss is %.1f", shift, miss)
		}
	}
}

func TestAGapKeepsThePhaseAndIsNotLearnedFrom(t *testing.T) {
	for _, hours := range []int64{5, 3*day + 7, 50*week + 30} {
		s := newSeries(t)
		s.play(4*week, noisy(office, 5))
		width := s.f.P90[0] - s.f.P10[0]
		s.step(nil, hours)
		if s.f.ObservedSteps != 4*week || s.f.LastValue != nil || s.f.P90[0]-s.f.P10[0] < 0.8*width {
			t.Errorf("after %d hours: %v", hours, s.f)
		}
		s.play(3, office)
		if s.miss(office) > 10 {
			t.Errorf("after %d hours the mean miss is %.1f", hours, s.miss(office))
		}
	}
}

func TestDaysFollowTheSitesClockThroughItsChanges(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	local := func(hour int) float64 {
		return office(time.UnixMilli(monday + int64(hour)*hourMs).In(paris).Hour())
	}
	// Each origin is the evening before a change.
	for _, days := range []int{26, 236} {
		var misses [2]float64
		for i, zone := range []*time.Location{paris, time.UTC} {
			s := newSeries(t)
			s.Zone, s.in.EndMs = zone, monday+int64(days-21)*day*hourMs
			s.play(3*week+20, noisy(local, 1))
			misses[i] = s.miss(local)
			s.play(day, noisy(local, 1))
			misses[i] = max(misses[i], s.miss(local))
		}
		if misses[0] > 2 || misses[1] < 4 {
			t.Errorf("day %d: the mean miss is %.1f in the site's zone, and %.1f in UTC", days, misses[0], misses[1])
		}
	}
}

func TestRisksFollowTheCapacity(t *testing.T) {
	s := newSeries(t)
	s.in.Capacity = new(200.0)
	s.play(4*week-1, noisy(office, 5))
	if f := s.f; f.FirstOverCapacityMs != nil || slices.Max(f.OverCapacityChance) > 0.05 || f.BurstChance[3] > 0.05 || f.BurstChance[37] < 0.2 {
		t.Errorf("with room: over capacity %.2f, bursts %.2f", f.OverCapacityChance, f.BurstChance)
	}
	s.in.Capacity = new(130.0)
	s.play(1, office)
	if s.f.GetFirstOverCapacityMs() != s.in.EndMs+9*hourMs || s.f.OverCapacityChance[3] > 0.05 || s.f.OverCapacityChance[12] < 0.9 {
		t.Errorf("with nodes down: %v", s.f)
	}
	s.in.Bounded = true
	s.play(1, office)
	if s.f.FirstOverCapacityMs != nil || slices.Max(s.f.P99) != 130 {
		t.Errorf("use can exceed capacity: %v", s.f)
	}
}

func TestTheRunningAccuracyIsThatOfTheForecasts(t *testing.T) {
	s, at := newSeries(t), noisy(office, 5)
	var values []float64
	var made []*schemas.Forecast
	for hour := range 3 * day {
		values = append(values, at(hour))
		s.step(&values[hour], 1)
		made = append(made, s.f)
	}
	var n, model, last, covered, yesterdays, yesterday float64
	for hour, value := range values {
		weight := math.Pow(1-1.0/(4*week), float64(len(values)-1-hour))
		for origin := max(0, hour-day); origin < hour; origin++ {
			f, i := made[origin], hour-origin-1
			n, model, last = n+weight, model+weight*math.Abs(f.P50[i]-value), last+weight*math.Abs(values[origin]-value)
			if f.P10[i] <= value && value <= f.P90[i] {
				covered += weight
			}
			if hour >= day {
				yesterdays, yesterday = yesterdays+weight, yesterday+weight*math.Abs(values[hour-day]-value)
			}
		}
	}
	a := s.f.Accuracy
	got, want := []float64{a.Mae, a.LastValueMae, a.GetYesterdayMae(), a.Coverage}, []float64{model / n, last / n, yesterday / yesterdays, covered / n}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-3 }) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestARandomWalkIsForecastAboutAsWellAsByItsLastValue(t *testing.T) {
	s, random, value := newSeries(t), rand.New(rand.NewPCG(4, 4)), 1000.0
	s.play(8*week, func(int) float64 {
		value += random.NormFloat64()
		return value
	})
	if a := s.f.Accuracy; a.Mae > 1.06*a.LastValueMae || math.Abs(a.Coverage-0.8) > 0.05 {
		t.Errorf("got %v", a)
	}
}

func TestTheUnitDoesNotMatter(t *testing.T) {
	const factor = 1 << 40
	gpus, bytes, at := newSeries(t), newSeries(t), noisy(office, 5)
	for hour := range 2 * week {
		value := at(hour)
		gpus.step(&value, 1)
		bytes.step(new(factor*value), 1)
	}
	if miss := gpus.miss(func(hour int) float64 { return bytes.f.P50[hour-bytes.hour()] / factor }); miss > 1e-3 {
		t.Errorf("the forecasts differ by %v", miss)
	}
}

// TestWildSeriesStaySaneAndSmall rests on the checks of every step.
func TestWildSeriesStaySaneAndSmall(t *testing.T) {
	for seed := range uint64(6) {
		s, random := newSeries(t), rand.New(rand.NewPCG(seed, 5))
		s.Horizon = []int{1, 48, prism.MaxHorizon}[seed%3]
		var short *state.PrismShortModel
		for range 40 {
			scale, kind := math.Pow(10, float64(random.IntN(25)-9)), random.IntN(5)
			s.in.Capacity, s.in.Bounded, s.in.Jobs = new(scale*random.Float64()), random.IntN(2) == 0, nil
			if random.IntN(2) == 0 {
				s.in.Jobs = &prism.Jobs{Now: scale, Left: []float64{scale / 2}, Queued: []float64{scale / 4}}
			}
			if kind == 0 {
				s.step(nil, 1+random.Int64N(400))
				continue
			}
			for hour := range 1 + random.IntN(60) {
				s.step(new(scale*[]float64{1: 0, 1, random.ExpFloat64(), float64(hour % 2)}[kind]), 1)
				in := s.in
				in.EndMs = short.GetEndMs() + prism.ShortStepMs*int64(1+random.IntN(20)/19)
				var f *schemas.Forecast
				short, f = prism.ShortStep(short, s.model, in)
				if check(f) != nil {
					t.Fatalf("seed %d, in short steps: %v", seed, check(f))
				}
			}
		}
		if size := proto.Size(s.model); size > 200<<10 {
			t.Errorf("seed %d: the state has %d bytes", seed, size)
		}
	}
}

func TestShortStepsSeeTheMorningComing(t *testing.T) {
	s, random := newSeries(t), rand.New(rand.NewPCG(6, 6))
	s.play(3*week, noisy(office, 2))
	var short *state.PrismShortModel
	var f *schemas.Forecast
	for range 2*day + 8 {
		for step := range int64(12) {
			short, f = prism.ShortStep(short, s.model, prism.Input{EndMs: s.in.EndMs + (step+1)*prism.ShortStepMs, Value: new(office(s.hour()) + random.NormFloat64())})
		}
		s.play(1, office)
	}
	// It is 8 o'clock.
	if len(f.P50) != 36 || f.P50[0] > 110 || f.P50[30] < 145 || f.Accuracy.Mae > 1.2*f.Accuracy.LastValueMae {
		t.Errorf("got %.0f and %v", f.P50, f.Accuracy)
	}
}

// BenchmarkStep times one step of a grown model with known jobs, learning included.
func BenchmarkStep(b *testing.B) {
	s, at := newSeries(b), noisy(office, 10)
	s.in.Jobs = &prism.Jobs{Now: 100, Left: slices.Repeat([]float64{60}, 48), Queued: make([]float64, 48)}
	s.play(8*week, at)
	b.Run("hourly", func(b *testing.B) {
		defer reportCPU(b, cpuTime(b))
		for b.Loop() {
			s.in.EndMs, s.in.Value = s.in.EndMs+hourMs, new(at(s.hour()))
			s.Step(s.model, s.in)
		}
		b.ReportMetric(float64(proto.Size(s.model)), "state-bytes")
	})
	b.Run("5-minute", func(b *testing.B) {
		var short *state.PrismShortModel
		defer reportCPU(b, cpuTime(b))
		for in := s.in; b.Loop(); {
			in.EndMs, in.Value = in.EndMs+prism.ShortStepMs, new(at(0))
			short, _ = prism.ShortStep(short, s.model, in)
		}
		b.ReportMetric(float64(proto.Size(short)), "state-bytes")
	})
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func reportCPU(b *testing.B, before time.Duration) {
	b.ReportMetric(float64((cpuTime(b)-before).Microseconds())/float64(b.N), "cpu-µs/op")
}
