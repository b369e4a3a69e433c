package main

import (
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

// registerSettings lets all of a command's flags also come from the environment or a file.
func registerSettings(command *cobra.Command) {
	command.Flags().String(config.FileFlag, "", "YAML `FILE` of flags' names and values; GPUCAST_* variables win over it, and flags over them")
}

func applySettings(command *cobra.Command) error {
	if err := config.Apply(command.Flags(), settingNames(command.Root()), os.Environ()); err != nil {
		return usageError{err}
	}
	return nil
}

// settingNames lists the flags of the commands that read a file of settings.
func settingNames(root *cobra.Command) []string {
	var names []string
	for _, command := range root.Commands() {
		if command.Flags().Lookup(config.FileFlag) != nil {
			command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "help" })
}

// bounded is a flag's value and the range that it must be in.
type bounded struct {
	flag             string
	value, low, high float64
}

func firstOutside(flags ...bounded) error {
	for _, f := range flags {
		if f.value < f.low || f.value > f.high || math.IsNaN(f.value) {
			return usagef("--%s must be from %.0f to %.0f", f.flag, f.low, f.high)
		}
	}
	return nil
}
