package scan

import (
	"fmt"
	"io"
)

const (
	// A file may grow to freeBytes and maxGrowth times its own size. The most repetitive
	// of real files, Slurm's JSON, packs by a factor of about a hundred.
	freeBytes = 128 << 20
	maxGrowth = 500

	lineOverheadBytes = 32

	tooTight = "it is packed too tightly; if it is sound, unpack it first"
)

// A budget bounds all that makes a small file costly: unpacking it, spelling out
// its ranges, and reading lines again. It counts the file's bytes as it reads them.
type budget struct {
	source      io.Reader
	read, spent int64
	err         error
}

func (b *budget) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	b.read += int64(n)
	return n, err
}

func (b *budget) spend(bytes int, cause string) error {
	b.spent += int64(bytes)
	if b.err == nil && b.spent > freeBytes+maxGrowth*b.read {
		b.err = fmt.Errorf("it grows to over %d times its size as it is read: %s", maxGrowth, cause)
	}
	return b.err
}

// A spender charges a budget for what is read through it.
type spender struct {
	source io.Reader
	budget *budget
}

func (s spender) Read(p []byte) (int, error) {
	n, err := s.source.Read(p)
	if err := s.budget.spend(n, tooTight); err != nil {
		return 0, err
	}
	return n, err
}

// Spend accounts for memory or work beyond the file's own text. Too much of it fails the file, with the cause.
func (f *File) Spend(bytes int, cause string) { f.Fail(f.budget.spend(bytes, cause)) }
