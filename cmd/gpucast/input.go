package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/htmlindex"

	"gpucast/agents/files"
	"gpucast/internal/app/session"
)

// inputFlags are the flags of every command that reads users' files.
type inputFlags struct {
	timezone, dateOrder, encoding string
	columns                       []string
	strict                        bool
}

func (f *inputFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.timezone, "timezone", "", "`ZONE` of the site, and of times that name none, such as Europe/Paris or Local (default UTC)")
	flags.StringVar(&f.dateOrder, "date-order", "", "`ORDER` of dates like 01/02/2026: dmy or mdy (default: as the file shows)")
	flags.StringVar(&f.encoding, "encoding", "", "`NAME` of the files' text encoding, such as windows-1252 or shift_jis (default: UTF-8, or as a byte-order mark says)")
	flags.StringArrayVar(&f.columns, "column", nil, "`NAME=FIELD` says what a column of a job file or a GPU log is, as in queued=submit; may be repeated")
	flags.BoolVar(&f.strict, "strict", false, "fail at a bad or doubtful row instead of going on")
	complete(command, "date-order", "dmy", "mdy")
	complete(command, "encoding", "windows-1252", "utf-16le")
	complete(command, "timezone", "UTC", "Local")
}

// complete offers fixed values for a flag, in place of file names.
func complete(command *cobra.Command, flag string, values ...string) {
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *inputFlags) options() (files.Options, error) {
	options := files.Options{DateOrder: f.dateOrder, Strict: f.strict}
	if !slices.Contains([]string{"", "dmy", "mdy"}, f.dateOrder) {
		return options, session.Usagef("--date-order must be dmy or mdy, not %q", f.dateOrder)
	}
	var err error
	options.Columns, err = files.ParseColumns(f.columns)
	if err != nil {
		return options, session.Usagef("--column: %w", err)
	}
	if f.encoding != "" {
		options.Encoding, err = htmlindex.Get(f.encoding)
		if err != nil {
			return options, session.Usagef("--encoding: %q is not a known encoding; give a name like windows-1252, latin2, shift_jis or utf-16le", f.encoding)
		}
	}
	options.Zone, err = zoneFlag(f.timezone)
	return options, err
}

// zoneFlag reads --timezone, or returns nil if it was not given.
func zoneFlag(name string) (*time.Location, error) {
	if name == "" {
		return nil, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, session.Usagef("--timezone: %q is not a time zone; give a name like Europe/Paris", name)
	}
	return zone, nil
}

// timeFlag reads a flag's time, or returns 0 if it was not given.
func timeFlag(name, text string, options files.Options) (int64, error) {
	if text == "" {
		return 0, nil
	}
	ms, err := files.ParseTime(text, options)
	if err != nil {
		return 0, session.Usagef("--%s: %w", name, err)
	}
	return ms, nil
}

// guardInputs refuses to write files of some names in a folder if one of them is an input.
func guardInputs(dir string, names, inputs []string) error {
	for _, name := range names {
		if err := session.GuardInputs(filepath.Join(dir, name), inputs...); err != nil {
			return err
		}
	}
	return nil
}

// someFiles accepts one or more arguments, or exactly one.
func someFiles(name string, several bool) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return fmt.Errorf("give a %s, or - for standard input", name)
		case len(args) > 1 && !several:
			return fmt.Errorf("give one %s, not %d", name, len(args))
		}
		return nil
	}
}
