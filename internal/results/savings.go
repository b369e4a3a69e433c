package results

import (
	"cmp"
	"iter"

	"gpucast/internal/prices"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Told is the part of an attempt's sizing and placement that savings are worked out from.
type Told struct {
	// Advised is in the order of [schemas.Quantities].
	Advised            [len(schemas.Quantities)]float64
	Uptakes            []*schemas.Uptake
	StartMs, StartByMs int64
}

// TakeSizing notes an attempt's latest sizing.
func (t *Told) TakeSizing(s *schemas.Sizing) {
	for i := range t.Advised {
		t.Advised[i] = s.AdvisedRequest(i)
	}
	t.Uptakes = s.Uptakes
}

// TakePlacement notes any of an attempt's placements.
func (t *Told) TakePlacement(p *schemas.Placement) {
	t.StartMs, t.StartByMs = p.GetFirstStartMs(), p.GetFirstStartByMs()
}

// followed returns the advice that an attempt took by hand on one quantity, or nil.
func (t *Told) followed(quantity int) *schemas.Uptake {
	for _, u := range t.Uptakes {
		if u.Followed && u.Quantity == schemas.Quantities[quantity].Name {
			return u
		}
	}
	return nil
}

// Hours are amounts of what a cluster has.
type Hours struct {
	RAMGiB float64 `json:"ram_gib_hours"`
	CPU    float64 `json:"cpu_hours"`
	// GPU counts a move to a smaller card, or to a part of one, by the share of the card's memory that is given up.
	GPU float64 `json:"gpu_hours"`
}

// Add adds other to h.
func (h *Hours) Add(other Hours) {
	*h = Hours{h.RAMGiB + other.RAMGiB, h.CPU + other.CPU, h.GPU + other.GPU}
}

// addCut adds what a job freed by having so much less of a quantity than before.
func (h *Hours) addCut(quantity int, job *schemas.Job, before, less float64) {
	hours := schemas.Quantities[quantity].Copies(job) * score.Hours(job)
	switch quantity {
	case schemas.QuantityMem:
		h.RAMGiB += less / float64(units.GiB) * hours
	case schemas.QuantityCPUs:
		h.CPU += less * hours
	case schemas.QuantityVRAM:
		h.GPU += less / before * hours
	}
}

// Savings are what came of the advice, among the jobs that ended in a period.
type Savings struct {
	// Advised counts the jobs whose workload had been advised to ask for less, or that an adapter cut. The next two are among them.
	Advised, ByHand, ByAdapter int
	// Freed is what those two did not hold, against their workloads' earlier requests. FreedCost is its price.
	Freed     Hours
	FreedCost float64
	// Killed are those of them that died of a limit that had been lowered. They freed nothing, and their work had to be done again.
	Killed Totals
	// WouldFree is what the other jobs would have freed by taking their own advice, less a second run of the WouldKill that it would have killed.
	WouldFree Hours
	WouldKill int
	// Waits has the jobs that were given an expected start when they joined the queue.
	Waits score.WaitTally
}

// Followed returns the share of the advised jobs that took the advice, or NaN.
func (s Savings) Followed() float64 { return float64(s.ByHand+s.ByAdapter) / float64(s.Advised) }

// NetCost returns the price of what was freed, less that of the killed runs.
func (s Savings) NetCost() float64 { return s.FreedCost - s.Killed.Cost.Value }

// SavingsOf adds up the jobs that ended in a period.
func SavingsOf(jobs iter.Seq2[*schemas.Job, *Told], period Period, list prices.List) (s Savings) {
	for job, told := range jobs {
		if period.Holds(job) {
			s.Add(job, told, list)
		}
	}
	return s
}

// Add adds a job that a [Period] holds.
func (s *Savings) Add(job *schemas.Job, told *Told, list prices.List) {
	s.addFollowing(job, told, list)
	s.addWouldHave(job, told)
	if told.StartByMs != 0 && job.StartMs != nil {
		seconds := func(ms int64) float64 { return float64(max(0, ms-job.ReadyMs())) / float64(schemas.SecondMs) }
		s.Waits.Add(seconds(*job.StartMs), seconds(told.StartMs), seconds(told.StartByMs))
	}
}

// earlierRequest returns what a job would have asked for of a quantity without advice, or 0 if it took none.
func earlierRequest(quantity int, job *schemas.Job, told *Told) float64 {
	return cmp.Or(told.followed(quantity).GetEarlier(), job.CutFrom(quantity))
}

func (s *Savings) addFollowing(job *schemas.Job, told *Told, list prices.List) {
	var freed Hours
	var isByHand, isCut, isKilled bool
	for i := range schemas.Quantities {
		q, earlier := &schemas.Quantities[i], earlierRequest(i, job, told)
		if earlier == 0 {
			continue
		}
		isByHand = isByHand || told.followed(i) != nil
		isCut = isCut || job.CutFrom(i) > 0
		isKilled = isKilled || q.Peak(job).Killed
		if limit := q.Limit(job); limit > 0 {
			freed.addCut(i, job, earlier, earlier-limit)
		}
	}
	if isCut || len(told.Uptakes) > 0 {
		s.Advised++
	}
	switch {
	case isByHand:
		s.ByHand++
	case isCut:
		s.ByAdapter++
	}
	if isKilled {
		s.Killed.Add(TotalsOf(job, list))
		return
	}
	s.Freed.Add(freed)
	s.FreedCost += freed.RAMGiB*list.RAMGiB + freed.CPU*list.CPU + gpuCostFreed(job, told, freed.GPU, list)
}

// gpuCostFreed returns the price of the part of a card that a cut freed, or what a move to another model saved if both have a price.
func gpuCostFreed(job *schemas.Job, told *Told, freedHours float64, list prices.List) float64 {
	price, isPriced := list.OfGPU(job.GpuModel)
	move := told.followed(schemas.QuantityVRAM)
	if move == nil {
		return freedHours * price
	}
	if earlier, wasPriced := list.OfGPU(move.EarlierModel); isPriced && wasPriced {
		return (earlier - price) * job.GPUAmount() * score.Hours(job)
	}
	return 0
}

func (s *Savings) addWouldHave(job *schemas.Job, told *Told) {
	isKilled := false
	for _, i := range []int{schemas.QuantityMem, schemas.QuantityVRAM, schemas.QuantityCPUs} {
		q, advised := &schemas.Quantities[i], told.Advised[i]
		if advised == 0 || advised >= q.Limit(job) || !measured(q, job) || earlierRequest(i, job, told) > 0 {
			continue
		}
		c := score.Case{Limit: q.Limit(job), Peak: q.Peak(job).Amount}
		// Too few CPUs slow a job down, and do not kill it.
		if i == schemas.QuantityCPUs {
			c.Peak = 0
		}
		isKilled = isKilled || c.KilledBy(advised)
		s.WouldFree.addCut(i, job, c.Limit, c.Limit-c.Held(advised))
	}
	if isKilled {
		s.WouldKill++
	}
}

// A ForecastScore is how one series' forecasts of 1 to 24 hours did in a period. The errors are means, in the series' unit.
type ForecastScore struct {
	Cluster        string  `json:"cluster"`
	Partition      string  `json:"partition"`
	Metric         string  `json:"metric"`
	Error          float64 `json:"error"`
	LastValueError float64 `json:"last_value_error"`
	InBand         float64 `json:"in_band"`
}

// ForecastScores scores the series of requests, in the order given. history is that of a [Demand].
func ForecastScores(all []Series, history func(Series) History, period Period) []ForecastScore {
	scores := []ForecastScore{}
	for _, s := range all {
		if s.Metric != schemas.Metric_METRIC_REQUESTED_GPUS && s.Metric != schemas.Metric_METRIC_REQUESTED_CPUS {
			continue
		}
		if a := history(s).Between(0, cmp.Or(period.ToMs, schemas.MaxTimeMs)).Accuracy(period.FromMs, DayAhead); a.Points > 0 {
			scores = append(scores, ForecastScore{s.Cluster, s.Partition, s.Metric.Word(), a.Model.MAE, a.LastValue.MAE, a.Coverage})
		}
	}
	return scores
}
