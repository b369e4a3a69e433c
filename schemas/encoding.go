package schemas

import (
	"cmp"
	"math"
)

// MaxEncodingLength is the most numbers that an [Encoding] may have.
const MaxEncodingLength = 8192

// Validate checks that the encoding names its script and model, and that its numbers are finite.
func (e *Encoding) Validate() error {
	err := cmp.Or(checkName("script hash", e.ScriptHash), checkName("model", e.Model),
		checkRange("the vector's length", new(int64(len(e.Vector))), 1, MaxEncodingLength),
		checkRange("mem_bytes", e.MemBytes, 1, maxBytes), checkRange("vram_bytes", e.VramBytes, 1, maxBytes))
	for _, value := range e.Vector {
		err = cmp.Or(err, checkRange("a number of the vector", new(float64(value)), -math.MaxFloat32, math.MaxFloat32))
	}
	return err
}
