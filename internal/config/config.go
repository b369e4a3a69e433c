// Package config gives each flag of a command two more sources: an environment
// variable and a key in a YAML file. Flags win over variables, and variables over
// the file. A name that no command knows is an error.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const (
	// FileFlag names the flag that gives the file's path.
	FileFlag  = "config"
	envPrefix = "GPUCAST_"
	// maxFileBytes bounds a file of settings, or of one secret.
	maxFileBytes = 1 << 20
)

// serviceLink matches the variables that Kubernetes sets for a Service whose name starts with "gpucast".
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT|PORT_\d+_(TCP|UDP|SCTP)\w*)$`)

// Variable returns the name of a flag's environment variable.
func Variable(flag string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Register adds the flag that names the file.
func Register(flags *pflag.FlagSet) {
	flags.String(FileFlag, "", "YAML `FILE` of flags' names and values; GPUCAST_* variables win over it, and flags over them")
}

// Names lists the settings of the flag sets that have been given to [Register].
func Names(sets ...*pflag.FlagSet) []string {
	var names []string
	for _, flags := range sets {
		if flags.Lookup(FileFlag) != nil {
			flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "help" })
}

// A setting is one value for a flag, and where it was found.
type setting struct{ name, value, source string }

// Apply sets the flags that were not given. known lists the flags of all the
// commands that share a file and an environment; those that this one lacks are
// passed over. Errors never quote a value, which may be a secret.
func Apply(flags *pflag.FlagSet, known, environ []string) error {
	settings, err := fromEnvironment(known, environ)
	if err == nil {
		err = set(flags, settings)
	}
	if err != nil {
		return err
	}
	path := flags.Lookup(FileFlag).Value.String()
	if path == "" {
		return nil
	}
	settings, err = fromFile(known, path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return set(flags, settings)
}

func set(flags *pflag.FlagSet, settings []setting) error {
	for _, s := range settings {
		flag := flags.Lookup(s.name)
		if flag != nil && !flag.Changed && flags.Set(s.name, s.value) != nil {
			return fmt.Errorf("%s must be %s", s.source, describe(flag.Value.Type()))
		}
	}
	return nil
}

func describe(flagType string) string {
	switch {
	case flagType == "bool":
		return "true or false"
	case flagType == "duration":
		return "a length of time, such as 90s, 12h or 4w"
	case flagType == "prices":
		return "hourly prices, such as h200=4,cpu=0.02,mem=0.004G"
	case strings.Contains(flagType, "int"):
		return "a whole number"
	case strings.Contains(flagType, "float"):
		return "a number"
	default:
		return "a list, separated by commas"
	}
}

func fromEnvironment(known, environ []string) ([]setting, error) {
	var settings []setting
	for _, entry := range environ {
		variable, value, _ := strings.Cut(entry, "=")
		i := slices.IndexFunc(known, func(name string) bool { return Variable(name) == variable })
		switch {
		case i >= 0 && value != "":
			settings = append(settings, setting{known[i], value, variable})
		case i < 0 && strings.HasPrefix(variable, envPrefix) && !serviceLink.MatchString(variable):
			return nil, unknown("the variable "+variable, strings.TrimPrefix(variable, envPrefix), known, Variable)
		}
	}
	return settings, nil
}

func fromFile(known []string, path string) ([]setting, error) {
	data, err := readSmall(path)
	if err != nil {
		return nil, err
	}
	var document, next yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) || (err == nil && document.Content[0].Tag == "!!null") {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !errors.Is(decoder.Decode(&next), io.EOF) {
		return nil, errors.New("it must hold one YAML document")
	}
	root := document.Content[0]
	if root.Kind != yaml.MappingNode {
		return nil, errors.New(`it must hold lines of "name: value"`)
	}
	var settings []setting
	for pair := range slices.Chunk(root.Content, 2) {
		name, line := pair[0].Value, fmt.Sprintf("line %d: ", pair[0].Line)
		value, ok := flatten(pair[1])
		switch {
		case name == FileFlag:
			return nil, errors.New(line + "one file cannot name another")
		case !slices.Contains(known, name):
			return nil, unknown(fmt.Sprintf("%s%.60q", line, name), name, known, func(name string) string { return name })
		case slices.ContainsFunc(settings, func(s setting) bool { return s.name == name }):
			return nil, errors.New(line + name + " is set twice")
		case !ok:
			return nil, errors.New(line + name + " needs a value, or a list of values")
		}
		settings = append(settings, setting{name, value, path + ": " + line + name})
	}
	return settings, nil
}

// flatten spells a value as a flag's would be.
func flatten(node *yaml.Node) (string, bool) {
	switch node.Kind {
	case yaml.AliasNode:
		return node.Alias.Value, node.Alias.Kind == yaml.ScalarNode
	case yaml.SequenceNode:
		var items []string
		for _, item := range node.Content {
			if item.Kind != yaml.ScalarNode {
				return "", false
			}
			items = append(items, item.Value)
		}
		return strings.Join(items, ","), true
	default:
		return node.Value, node.Kind == yaml.ScalarNode && node.Tag != "!!null"
	}
}

// unknown says that a name is no setting, and which one may have been meant.
func unknown(what, name string, known []string, spell func(string) string) error {
	name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	best, shared := "", 2
	for _, other := range known {
		n := 0
		for n < min(len(name), len(other)) && name[n] == other[n] {
			n++
		}
		if n > shared || other == name {
			best, shared = other, n
		}
	}
	if best == "" {
		return fmt.Errorf("%s is not a setting", what)
	}
	return fmt.Errorf("%s is not a setting; did you mean %s?", what, spell(best))
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close() //nolint:errcheck // It was only read.
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(data) > maxFileBytes {
		return nil, errors.New("it is over 1 MiB")
	}
	return data, nil
}
