package prism

func tail(values []float32, n int) []float32 { return values[max(0, len(values)-n):] }

func mean(values []float32) float64 {
	var sum float64
	for _, v := range values {
		sum += float64(v)
	}
	return sum / float64(len(values))
}

// median returns the median of values, which it reorders. There must be at least one.
func median(values []float32) float32 {
	half := len(values) / 2
	upper := nth(values, half)
	if len(values)%2 == 1 {
		return upper
	}
	return (nth(values[:half], half-1) + upper) / 2
}

// nth returns the value that sorting would put at place n, and moves the lower ones before it (Hoare's selection).
func nth(values []float32, n int) float32 {
	for low, high := 0, len(values)-1; low < high; {
		pivot := values[n]
		i := low
		j := high
		for i <= j {
			for values[i] < pivot {
				i++
			}
			for values[j] > pivot {
				j--
			}
			if i <= j {
				values[i], values[j] = values[j], values[i]
				i, j = i+1, j-1
			}
		}
		if j < n {
			low = i
		}
		if n < i {
			high = j
		}
	}
	return values[n]
}
