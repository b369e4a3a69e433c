package main

import (
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpucast/internal/app/session"
	"gpucast/internal/config"
)

// applySettings completes a command's flags from the environment and the file, which all the commands share.
func applySettings(command *cobra.Command) error {
	var sets []*pflag.FlagSet
	for rest := command.Root().Commands(); len(rest) > 0; rest = slices.Concat(rest[1:], rest[0].Commands()) {
		sets = append(sets, rest[0].Flags())
	}
	if err := config.Apply(command.Flags(), config.Names(sets...), os.Environ()); err != nil {
		return session.Usage(err)
	}
	return nil
}

// bounded is a flag's value and the range that it must be in.
type bounded struct {
	flag             string
	value, low, high float64
}

func firstOutside(flags ...bounded) error {
	for _, f := range flags {
		if f.value < f.low || f.value > f.high || math.IsNaN(f.value) {
			return session.Usagef("--%s must be from %.0f to %.0f", f.flag, f.low, f.high)
		}
	}
	return nil
}
