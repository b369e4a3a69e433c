package ridge

import "math"

// solve returns w with (G + λI) w = moment, where gram is the lower triangle of
// the positive semi-definite G, and λ is penalty times the mean of G's diagonal,
// so that the series' unit does not matter. With G zero, w is zero.
//
// It is a Cholesky solve in plain loops. A BLAS orders its sums by memory
// alignment, so restored state could give other last bits than live state.
func solve(gram, moment []float64, penalty float64) vector {
	var trace float64
	for i := range featureCount {
		trace += gram[i*(i+3)/2]
	}
	var w vector
	if trace < 1e-100 {
		return w
	}
	lambda := penalty * trace / featureCount

	var l [featureCount]vector
	for i := range featureCount {
		for j := 0; j <= i; j++ {
			sum := gram[i*(i+1)/2+j]
			for k := range j {
				sum -= l[i][k] * l[j][k]
			}
			if j < i {
				l[i][j] = sum / l[j][j]
			} else {
				l[i][i] = math.Sqrt(sum + lambda)
			}
		}
	}
	for i := range featureCount {
		sum := moment[i]
		for k := range i {
			sum -= l[i][k] * w[k]
		}
		w[i] = sum / l[i][i]
	}
	for i := featureCount - 1; i >= 0; i-- {
		for k := i + 1; k < featureCount; k++ {
			w[i] -= l[k][i] * w[k]
		}
		w[i] /= l[i][i]
	}
	return w
}
