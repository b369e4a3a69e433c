package sizing

import (
	"fmt"
	"math"
	"slices"

	"gpucast/internal/conformal"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/schemas/state"
)

const (
	// medianOf is how many of the latest peaks the estimate is the median of.
	medianOf = 3
	// minMargin keeps a bound off the very peak that it was made from.
	minMargin = 1.05
	// youngMargin serves until there are enough errors to calibrate on, and after a kill.
	youngMargin = 1.5
	// maxMargin keeps a wild history from giving an absurd bound where there is no request.
	maxMargin = 1024
)

// predict sizes one resource by the first route that has history. The basis is
// nil when there is nothing to calibrate, and the estimate when nothing is known.
func (o *operator) predict(res resource, routes []route, submitMs int64) (*schemas.Estimate, *state.SizingBasis) {
	for _, r := range routes {
		e := o.recall(res.name+"/"+r.key, submitMs)
		if r.name == routeCluster {
			if len(e.peaks) > 0 && res.limitBytes != nil {
				return fromCluster(e, *res.limitBytes), nil
			}
			break
		}
		if r.name == routeUser {
			// Another job's kill says too little about this one.
			e.killedBytes = 0
		}
		if len(e.peaks) == 0 && e.killedBytes == 0 {
			continue
		}
		out := &schemas.Estimate{LimitBytes: res.limitBytes, Route: r.name}
		var basis *state.SizingBasis
		if len(e.peaks) > 0 {
			basis = &state.SizingBasis{Resource: res.name, Route: r.name, Bytes: slices.Max(e.peaks)}
			o.fromPeaks(out, res, r, e, submitMs)
		}
		if e.killedBytes > 0 {
			out.EstimateBytes = max(out.EstimateBytes, e.killedBytes)
			out.BoundBytes = max(out.BoundBytes, scale(e.killedBytes, youngMargin))
			out.Reasons = append(out.Reasons, fmt.Sprintf("a run %s ran out of memory at %s", r.runs, units.Bytes(e.killedBytes)))
		}
		return out, basis
	}
	if res.limitBytes == nil {
		return nil, nil
	}
	return &schemas.Estimate{
		EstimateBytes: *res.limitBytes, BoundBytes: *res.limitBytes, LimitBytes: res.limitBytes, Route: routeRequest,
		Reasons: []string{noEvidence},
	}, nil
}

const noEvidence = "no earlier run like this one has a measured peak, so the request is left alone"

// fromCluster sizes a newcomer's job. Other people's jobs give a better guess
// than the request does, but no grounds to cut it.
func fromCluster(e evidence, limitBytes int64) *schemas.Estimate {
	return &schemas.Estimate{
		EstimateBytes: min(geometricMedian(e.peaks), limitBytes), BoundBytes: limitBytes, LimitBytes: &limitBytes, Route: routeCluster,
		Reasons: []string{noEvidence, "the estimate is only the median of the cluster's latest jobs"},
	}
}

func (o *operator) fromPeaks(out *schemas.Estimate, res resource, r route, e evidence, submitMs int64) {
	highest := slices.Max(e.peaks)
	out.EstimateBytes = geometricMedian(e.peaks[max(0, len(e.peaks)-medianOf):])
	peaks := units.Bytes(highest)
	if lowest := units.Bytes(slices.Min(e.peaks)); lowest != peaks {
		peaks = lowest + " to " + peaks
	}
	out.Reasons = []string{fmt.Sprintf("%s %s peaked at %s", units.Count(len(e.peaks), "recent run"), r.runs, peaks)}

	var why string
	score, calibrated := conformal.Quantile(o.scores.Get(res.name+"/"+r.name), o.coverage, submitMs)
	switch {
	case calibrated:
		margin := min(max(math.Exp(score), minMargin), maxMargin)
		out.BoundBytes = scale(highest, margin)
		why = fmt.Sprintf("%s times the highest peak has covered at least %s%% of such jobs", units.Number(margin), units.Number(100*o.coverage))
	case r.same || res.limitBytes == nil:
		out.BoundBytes = scale(highest, youngMargin)
		why = fmt.Sprintf("too few jobs have ended to calibrate a bound, so it is %v times the highest peak", youngMargin)
	default:
		out.BoundBytes = *res.limitBytes
		why = "too few jobs have ended to calibrate a bound, so the request is left alone"
	}
	// Most jobs fit their request. Only the same work having outgrown it says otherwise.
	if limit := res.limitBytes; limit != nil && out.BoundBytes >= *limit {
		if r.same && highest > *limit {
			why += "; that is more than this job was given"
		} else {
			if out.BoundBytes > *limit {
				why += "; the bound stops at the " + units.Bytes(*limit) + " that this job was given"
			}
			out.BoundBytes = *limit
		}
	}
	out.EstimateBytes = min(out.EstimateBytes, out.BoundBytes)
	out.Reasons = append(out.Reasons, why)
	if e.mayIncludeCache {
		out.Reasons = append(out.Reasons, "those peaks may include page cache, so the job may need less")
	}
}

// geometricMedian returns the median, taking the geometric mean of the middle two of an even count.
func geometricMedian(values []int64) int64 {
	sorted := slices.Sorted(slices.Values(values))
	low, high := sorted[(len(sorted)-1)/2], sorted[len(sorted)/2]
	if low == high {
		return low
	}
	return int64(math.Sqrt(float64(low) * float64(high)))
}

func scale(bytes int64, factor float64) int64 {
	return int64(min(math.Ceil(float64(bytes)*factor), 1<<62))
}
