package history

import "testing"

func TestSearchFromEndFindsEveryAnswer(t *testing.T) {
	for n := range 70 {
		for want := range n + 1 {
			all := make([]bool, n)
			for i := want; i < n; i++ {
				all[i] = true
			}
			if got := searchFromEnd(n, func(i int) bool { return all[i] }); got != want {
				t.Fatalf("of %d: got %d, want %d", n, got, want)
			}
		}
	}
}
