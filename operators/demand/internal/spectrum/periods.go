package spectrum

import (
	"cmp"
	"math"
	"math/cmplx"
	"slices"

	"gpucast/schemas"
)

const (
	// cellRatio is the range of periods that one published entry stands for.
	cellRatio = 1.12
	// A dominant period has this share of the variance at least, and this many times its neighbours' power.
	leastShare, harmonicContrast = 0.02, 6
	maxDominant                  = 5
)

// Periods returns the strongest bin of each narrow range of periods, the longest first, and those of them that stand out.
func (v *View) Periods() (all, dominant []*schemas.Period) {
	var variance float64
	for k := 1; k < bins; k++ {
		variance += v.power[k] * v.toAmplitude(k) / Window
	}
	if variance == 0 || len(v.s.Window) < 2*day {
		return nil, nil
	}
	for from := 2 * v.width; from < bins; {
		until := min(max(from+1, int(float64(from)*cellRatio)), bins)
		k := from + slices.Index(v.power[from:until], slices.Max(v.power[from:until]))
		from = until
		bin := float64(k)
		amplitude := math.Sqrt(v.power[k]) * v.toAmplitude(k)
		contrast := float64(otherDoubt)
		if harmonic := v.harmonicNear(k); harmonic != 0 && v.isPeak(k) {
			bin, contrast = float64(harmonic), harmonicContrast
		} else if math.Abs(bin-v.otherBin) <= 0.5 {
			bin, amplitude = v.otherBin, max(amplitude, cmplx.Abs(v.other))
		}
		share := min(1, amplitude*amplitude/(v.toAmplitude(k)*float64(len(v.s.Window)))/variance)
		period := &schemas.Period{Hours: float32(Window / bin), Amplitude: float32(amplitude), Share: float32(share)}
		all = append(all, period)
		if share >= leastShare && v.isPeak(k) && v.gain(k, contrast) > 0 {
			dominant = append(dominant, period)
		}
	}
	slices.SortStableFunc(dominant, func(a, b *schemas.Period) int { return cmp.Compare(b.Share, a.Share) })
	return all, dominant[:min(len(dominant), maxDominant)]
}
