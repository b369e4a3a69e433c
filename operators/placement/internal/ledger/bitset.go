package ledger

import (
	"iter"
	"math/bits"
)

// A bitset is a set of nodes, by index.
type bitset []uint64

func (b *bitset) set(i int, in bool) {
	for len(*b) <= i/64 {
		*b = append(*b, 0)
	}
	(*b)[i/64] &^= 1 << (i % 64)
	if in {
		(*b)[i/64] |= 1 << (i % 64)
	}
}

func (b bitset) has(i int) bool { return i/64 < len(b) && b[i/64]&(1<<(i%64)) != 0 }

// both yields the members that a and b have in common, in order.
func both(a, b bitset) iter.Seq[int] {
	return func(yield func(int) bool) {
		for w := range min(len(a), len(b)) {
			for word := a[w] & b[w]; word != 0; word &= word - 1 {
				if !yield(64*w + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}
