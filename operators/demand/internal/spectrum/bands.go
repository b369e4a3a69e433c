package spectrum

import (
	"math"
	"math/cmplx"

	"gpucast/schemas/state"
)

// The bands. The first three repeat every week.
const (
	// Weekly is the week's harmonics that are longer than a day and a half.
	Weekly = iota
	// Daily is the day and its harmonics.
	Daily
	// Weekday is the week's other harmonics: how the daily cycle differs from day to day.
	Weekday
	// Other is the strongest cycle that is no harmonic of the week.
	Other
	Bands
)

// A bin's gain is 1 - doubt·noise/power, or 0. With a doubt of 1 that is Wiener's filter. More
// doubt lets fewer bins of pure noise through, and is for cycles that are less to be expected.
const dailyDoubt, weeklyDoubt, otherDoubt = 1.5, 2.5, 18

// A View is what a window shows at one moment.
type View struct {
	s *state.PrismSpectrum
	// power is by bin.
	power []float64
	// width is the number of bins that one cycle covers. It is above 1 until the window is full.
	width int
	// profiles is by band, then by hours after the newest, modulo a week.
	profiles [Other][week]float64
	// The Other band is the real part of other·e^(2πi·otherBin·hours/Window).
	other    complex128
	otherBin float64
}

// Look filters the window, which must not be empty. The view holds until the next Push.
func Look(s *state.PrismSpectrum) *View {
	hours := len(s.Window)
	v := &View{s: s, power: make([]float64, bins), width: (Window + hours/2) / hours}
	for k := range v.power {
		v.power[k] = s.Real[k]*s.Real[k] + s.Imaginary[k]*s.Imaginary[k]
	}
	for k := weeks; k < bins; k += weeks {
		if band, doubt := v.bandOf(k); band != Other {
			v.addHarmonic(band, k, v.gain(k, doubt))
		}
	}
	v.findOther()
	return v
}

// bandOf returns a bin's band and doubt. The day or the week counts once the window holds two.
func (v *View) bandOf(k int) (band int, doubt float64) {
	switch hours := len(v.s.Window); {
	case k%(7*weeks) == 0 && hours >= 2*day:
		return Daily, dailyDoubt
	case k%weeks != 0 || hours < 2*week:
		return Other, otherDoubt
	case k <= 4*weeks:
		return Weekly, weeklyDoubt
	}
	return Weekday, weeklyDoubt
}

// gain sets a bin's power against its neighbours', less the nearest, into which a cycle leaks.
func (v *View) gain(k int, doubt float64) float64 {
	var noise, n float64
	for distance := 2 * v.width; distance < weeks*v.width; distance += v.width {
		for _, at := range [2]int{k - distance, k + distance} {
			if at > 0 && at < bins {
				noise, n = noise+v.power[at], n+1
			}
		}
	}
	if n == 0 || v.power[k] <= doubt*noise/n {
		return 0
	}
	return 1 - doubt*noise/n/v.power[k]
}

// toAmplitude is the factor from a bin's value to its cycle's amplitude.
func (v *View) toAmplitude(k int) float64 {
	if k == bins-1 {
		return 1 / float64(len(v.s.Window))
	}
	return 2 / float64(len(v.s.Window))
}

func (v *View) addHarmonic(band, k int, gain float64) {
	if gain == 0 {
		return
	}
	re, im := gain*v.toAmplitude(k)*v.s.Real[k], gain*v.toAmplitude(k)*v.s.Imaginary[k]
	profile, n := &v.profiles[band], int((v.s.Count-1)%Window)*k%Window
	for hour := range profile {
		profile[hour] += re*real(turns[n]) - im*imag(turns[n])
		n = wrap(n + k)
	}
}

// isPeak reports whether a bin tops its neighbours, and the window holds three of its cycles.
func (v *View) isPeak(k int) bool {
	return k*len(v.s.Window) >= 3*Window && v.power[k] > v.power[k-1] && (k == bins-1 || v.power[k] >= v.power[k+1])
}

// harmonicNear returns the harmonic that a bin cannot be told from, or 0.
func (v *View) harmonicNear(k int) int {
	for at := max(1, k-v.width/2); at <= min(k+v.width/2, bins-1); at++ {
		if band, _ := v.bandOf(at); band != Other {
			return at
		}
	}
	return 0
}

// findOther fits the strongest cycle that stands out and is no harmonic. Its period
// need not divide the window, so it is looked for between the bins, on a parabola.
func (v *View) findOther() {
	best := 0
	for k := 1; k < bins-1; k++ {
		if (best == 0 || v.power[k] > v.power[best]) && v.isPeak(k) && v.gain(k, otherDoubt) > 0 && v.harmonicNear(k) == 0 {
			best = k
		}
	}
	if best == 0 {
		return
	}
	const apart = 1.0 / 3
	v.otherBin = float64(best)
	below := cmplx.Abs(transformAt(v.s, v.otherBin-apart))
	at := math.Sqrt(v.power[best])
	beyond := cmplx.Abs(transformAt(v.s, v.otherBin+apart))
	if bend := below - 2*at + beyond; bend < 0 {
		v.otherBin += min(max(-0.5, apart*(below-beyond)/(2*bend)), 0.5)
	}
	v.other = transformAt(v.s, v.otherBin) * complex(v.gain(best, 1)*v.toAmplitude(best), 0)
}

// At returns each band's value some hours after the newest, or before it if that is negative.
func (v *View) At(hours int) (values [Bands]float64) {
	at := (hours%week + week) % week
	for band := range v.profiles {
		values[band] = v.profiles[band][at]
	}
	if v.other != 0 {
		sin, cos := math.Sincos(2 * math.Pi * v.otherBin * float64(hours) / Window)
		values[Other] = real(v.other)*cos - imag(v.other)*sin
	}
	return values
}

// Sum returns the sum of what [View.At] gives.
func (v *View) Sum(hours int) float64 {
	at := v.At(hours)
	return at[Weekly] + at[Daily] + at[Weekday] + at[Other]
}
