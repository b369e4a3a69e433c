package session

import (
	"errors"
	"fmt"
)

// A usageError means that a command was called wrongly, as opposed to failing at its work. The two have different exit statuses.
type usageError struct{ error }

// Usage marks an error as wrong usage. It returns nil for nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return usageError{err}
}

// Usagef formats an error of usage.
func Usagef(format string, args ...any) error { return Usage(fmt.Errorf(format, args...)) }

// IsUsage reports whether an error is one of usage.
func IsUsage(err error) bool { return errors.As(err, new(usageError)) }
