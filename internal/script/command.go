package script

import (
	"path/filepath"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpucast/internal/plain"
	"gpucast/schemas"
)

var interpreter = regexp.MustCompile(`^(python|pypy|julia|Rscript|java|torchrun|accelerate|deepspeed)[\d.]*$`)

var (
	python = regexp.MustCompile(`^python[\d.]*$`)
	// installedTool matches a program that pip has put beside an interpreter, such as torchrun.
	installedTool = regexp.MustCompile(`^/.*/bin/[\w-]+$`)
)

// asTyped takes out the paths that a shim or a "#!" line puts before a Python command, so that a run matches a question about it.
func asTyped(arguments []string) []string {
	if len(arguments) == 0 || !python.MatchString(filepath.Base(arguments[0])) {
		return arguments
	}
	if len(arguments) > 1 && installedTool.MatchString(arguments[1]) {
		arguments = arguments[1:]
	}
	return append([]string{filepath.Base(arguments[0])}, arguments[1:]...)
}

// OfCommand returns a command as a line of shell with no secrets, and the name of what it runs.
func OfCommand(arguments []string) (line, name string) {
	var words []string
	for _, argument := range asTyped(arguments) {
		argument = plain.Decode(argument)
		// Each argument is redacted before quoting can hide its form, and the line again for the flags that take a value.
		argument = Redact(argument)
		if base := filepath.Base(argument); name == "" || (interpreter.MatchString(name) && strings.Contains(base, ".") && !strings.HasPrefix(argument, "-")) {
			name = base
		}
		if quoted, err := syntax.Quote(argument, syntax.LangBash); err == nil && strings.ContainsAny(argument, " \t\n'\"") {
			argument = quoted
		}
		words = append(words, argument)
	}
	return schemas.CutScript(Redact(strings.Join(words, " "))), strings.ToValidUTF8(name[:min(len(name), 255)], "")
}
