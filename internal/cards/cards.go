// Package cards knows the memory of common NVIDIA GPUs, for where a cluster's own are unknown.
package cards

import (
	"slices"
	"strings"
	"unicode"

	"gpucast/internal/units"
)

// A Card is a model of GPU, or a MIG profile.
type Card struct {
	Model string
	// Bytes is rounded down to leave the driver its part.
	Bytes int64
	// Suggested is false for one that is only recognised, since few sites still have it or it is not made for them.
	Suggested bool
}

// MIG reports whether it is a slice of a GPU.
func (c Card) MIG() bool { return strings.Contains(c.Model, "MIG") }

func suggested(model string, gib float64) Card {
	return Card{model, int64(gib * float64(units.GiB)), true}
}

func recognised(model string, gib float64) Card {
	return Card{model, int64(gib * float64(units.GiB)), false}
}

// Common lists GPUs by rising memory.
var Common = []Card{
	suggested("A100 40GB MIG 1g.5gb", 4.5), suggested("A100 80GB or H100 MIG 1g.10gb", 9.25), recognised("RTX 2080 Ti", 10.5), recognised("K80", 11),
	suggested("T4", 14.5), recognised("V100 16GB", 15.5), recognised("P100", 15.5), suggested("H200 MIG 1g.18gb", 16),
	suggested("A100 80GB or H100 MIG 2g.20gb", 19.25), suggested("L4", 21.5), recognised("A10 A10G", 22), recognised("A30", 23),
	recognised("RTX 3090", 23.5), recognised("RTX 4090", 23.5), recognised("RTX A5000", 23.5), recognised("V100 32GB", 31.5),
	suggested("H200 MIG 2g.35gb", 32), suggested("A100 40GB", 39), suggested("L40S", 44), recognised("L40", 44), recognised("A40", 44),
	recognised("RTX A6000", 47), suggested("H200 MIG 3g.71gb", 69), suggested("A100 80GB", 79), suggested("H100", 79),
	recognised("GH200", 94), suggested("H200", 139), recognised("B200", 178),
}

// Words splits a model's name, in lower case, so that "NVIDIA A100-SXM4" and "a100" can be compared.
func Words(name string) []string {
	return strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// Capacity returns the most memory that a GPU of one of the named models may have, or 0 if there is none or one is unknown.
func Capacity(models ...string) (most int64) {
	for _, model := range models {
		wanted := slices.DeleteFunc(Words(model), func(word string) bool {
			return slices.Contains([]string{"nvidia", "tesla", "geforce", "sxm", "sxm2", "sxm4", "pcie"}, word)
		})
		var capacity int64
		for _, card := range Common {
			known := Words(card.Model)
			if len(wanted) > 0 && !slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(known, word) }) {
				capacity = card.Bytes
			}
		}
		if capacity == 0 {
			return 0
		}
		most = max(most, capacity)
	}
	return most
}
