package ridge

const (
	day  = 24
	week = 7 * day
	// lookBack is how many hours before an origin the features read.
	lookBack = 4*week + 1

	featureCount = 10
	// dayMean is the place of the last day's mean among the features.
	dayMean  = 2
	triangle = featureCount * (featureCount + 1) / 2
)

// The parts of a forecast: where it starts, three groups of features, and what keeping it in range changed.
const (
	lastValuePart = iota
	recentPart
	dailyPart
	weeklyPart
	limitsPart
	partCount
)

// PartNames returns the names of a [Band]'s parts.
func PartNames() [partCount]string {
	return [partCount]string{"last_value", "recent_level", "daily_pattern", "weekly_pattern", "limits"}
}

func partOf(feature int) int {
	return [featureCount]int{recentPart, recentPart, recentPart, recentPart, dailyPart, dailyPart, dailyPart, dailyPart, weeklyPart, weeklyPart}[feature]
}

type vector [featureCount]float64

// past answers questions about a history.
type past struct {
	values []float64
	// sums[i] is the sum of values[:i].
	sums    []float64
	highest float64
}

func newPast(values []float64) past {
	p := past{values: values, sums: make([]float64, len(values)+1)}
	for i, v := range values {
		p.sums[i+1] = p.sums[i] + v
		p.highest = max(p.highest, v)
	}
	return p
}

// features describes the hour h steps after values[:origin], using only those.
// Each feature is a change from the last value that some simple rule predicts,
// so weights of zero give the last value. One that needs more history is zero.
func (p past) features(origin, h int) vector {
	last, target := p.values[origin-1], origin+h-1
	mean := func(hours int) float64 {
		from := max(0, origin-hours)
		return (p.sums[origin]-p.sums[from])/float64(origin-from) - last
	}
	x := vector{mean(2), mean(6), mean(day), mean(week)}
	x[4], x[5] = p.seasonal(origin, target, day, 1)
	x[6], x[7] = p.seasonal(origin, target, day, 7)
	x[8], x[9] = p.seasonal(origin, target, week, 4)
	return x
}

// seasonal looks at the target's hour in up to count earlier periods. It returns
// their mean less the last value, and the mean change over the same hours then.
func (p past) seasonal(origin, target, period, count int) (level, change float64) {
	ahead := target - (origin - 1)
	first := target - (ahead+period-1)/period*period
	n := 0.0
	for at := first; at > first-count*period && at-ahead >= max(0, origin-lookBack); at -= period {
		level += p.values[at] - p.values[origin-1]
		change += p.values[at] - p.values[at-ahead]
		n++
	}
	if n == 0 {
		return 0, 0
	}
	return level / n, change / n
}
