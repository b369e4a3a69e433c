package scan

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Missing reports whether text is one of the ways to say that a number or time is unknown.
func Missing(text string) bool {
	if len(text) > len("unknown") || (text != "" && text[0] >= '0' && text[0] <= '9') {
		return false
	}
	switch strings.ToLower(text) {
	case "", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "(null)", "none", "unknown":
		return true
	}
	return false
}

var (
	plainNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// Digits in groups of three, with a point for decimals.
	groupedNumber = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	sizeWithUnit  = regexp.MustCompile(`(?i)^(.*?\d)\s*(?:([kmgtp])i?)?b?$`)
)

// Number reads an amount, which cannot be negative. It returns nil for a missing one.
func (f *File) Number(text string) (*float64, error) {
	if Missing(text) {
		return nil, nil
	}
	if n, err := strconv.ParseUint(text, 10, 63); err == nil {
		return new(float64(n)), nil
	}
	plain := text
	// In a file of decimal commas, a lone point that cannot be a group mark is still a decimal point.
	if f.decimalComma && !pointDecimal.MatchString(text) && (strings.Contains(text, ",") || !strings.ContainsAny(text, "eE")) {
		plain = strings.NewReplacer(",", ".", ".", ",").Replace(text)
	}
	if groupedNumber.MatchString(plain) {
		plain = strings.NewReplacer(",", "", " ", "", "'", "", "\u00a0", "", "\u202f", "").Replace(plain)
	}
	value, err := strconv.ParseFloat(plain, 64)
	switch {
	case err != nil || !plainNumber.MatchString(plain):
		return nil, fmt.Errorf("%s is not a number", Quote(text))
	case value < 0:
		return nil, fmt.Errorf("%s is negative", Quote(text))
	}
	return new(math.Abs(value)), nil
}

// Whole reads a count. It returns nil for a missing one.
func Whole[T int32 | int64](f *File, text string) (*T, error) {
	value, err := f.Number(text)
	switch {
	case value == nil:
		return nil, err
	case *value != math.Trunc(*value):
		return nil, fmt.Errorf("%s is not a whole number", Quote(text))
	case *value >= 1<<62 || float64(T(int64(*value))) != *value:
		return nil, fmt.Errorf("%s is too large", Quote(text))
	}
	return new(T(*value)), nil
}

// Bytes reads a size. Its unit, K to P with or without "B" or "iB", is a power of
// 1024; a bare number counts units of bareBytes. It returns nil for a missing size.
func (f *File) Bytes(text string, bareBytes int64) (*int64, error) {
	if Missing(text) {
		return nil, nil
	}
	digits, unit := text, float64(bareBytes)
	rest := strings.TrimLeft(text, "0123456789")
	if power := strings.Index("KMGTP", rest); len(rest) == 1 && len(text) > 1 && power >= 0 {
		// Slurm's own spelling is spared the regular expression.
		digits, unit = text[:len(text)-1], math.Pow(1024, float64(1+power))
	} else if last := text[len(text)-1]; last < '0' || last > '9' {
		match := sizeWithUnit.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("%s is not a size", Quote(text))
		}
		digits, unit = match[1], 1
		if match[2] != "" {
			unit = math.Pow(1024, float64(1+strings.Index("kmgtp", strings.ToLower(match[2]))))
		}
	}
	value, err := f.Number(digits)
	if value == nil {
		return nil, err
	}
	if *value*unit >= 1<<62 {
		return nil, fmt.Errorf("%s is too large", Quote(text))
	}
	return new(int64(math.Round(*value * unit))), nil
}

// Positive returns nil in place of zero, for amounts of which zero can only mean "not measured".
func Positive[T int32 | int64 | float64](value *T) *T {
	if value == nil || *value == 0 {
		return nil
	}
	return value
}

// Fields collects the first error among a row's fields, with that field's name.
type Fields struct{ Err error }

// Check notes err, if it is the first.
func (c *Fields) Check(field string, err error) {
	if err != nil && c.Err == nil {
		c.Err = fmt.Errorf("%s: %w", field, err)
	}
}

// Take returns a function that notes a parser's error and passes its value on:
//
//	job.Cpus = scan.Take[*float64](&fields, "cpus")(f.Number(text))
func Take[T any](c *Fields, field string) func(T, error) T {
	return func(value T, err error) T {
		c.Check(field, err)
		return value
	}
}
