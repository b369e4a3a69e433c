// Package reference writes the manual's generated pages. Tests call it, and compare its pages with those in docs/reference.
package reference

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

const notice = "<!-- Written by `make generate`. Change the source, and not this page. -->\n"

var update = flag.Bool("update-reference", false, "write the pages of docs/reference, in place of checking them")

// Check fails if the file does not hold the page. With -update-reference it writes the file instead.
func Check(path, page string) error {
	if *update {
		return os.WriteFile(path, []byte(notice+page), 0o666)
	}
	known, err := os.ReadFile(path)
	if err == nil && string(known) != notice+page {
		return fmt.Errorf("%s is out of date: run make generate", path)
	}
	return err
}

// tree returns a command and all those under it, but for the parser's own.
func tree(command *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{command}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			all = append(all, tree(child)...)
		}
	}
	return all
}

// Commands returns a section for each of a program's commands.
func Commands(root *cobra.Command) string {
	var page strings.Builder
	page.WriteString("The exit status is 0 when done, 1 after a failure and 2 for wrong usage.\n\n")
	anchor := func(file string) string { return "#" + strings.ReplaceAll(strings.TrimSuffix(file, ".md"), "_", "-") }
	for _, command := range tree(root) {
		command.DisableAutoGenTag = true
		_ = doc.GenMarkdownCustom(command, &page, anchor) // A builder takes every write.
	}
	return page.String()
}

// Settings returns a table of the flags of those commands that take a file of settings.
func Settings(root *cobra.Command) string {
	// One name may mean different things to different commands.
	type meaning struct{ name, value, text string }
	takers := map[meaning][]string{}
	for _, command := range tree(root) {
		if command.Flags().Lookup(config.FileFlag) == nil {
			continue
		}
		command.Flags().VisitAll(func(f *pflag.Flag) {
			value, text := pflag.UnquoteUsage(f)
			if value == "" {
				value = "true or false"
			}
			if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) {
				text += " (default " + f.DefValue + ")"
			}
			if m := (meaning{f.Name, value, text}); f.Name != "help" && f.Name != config.FileFlag {
				takers[m] = append(takers[m], strings.TrimPrefix(command.CommandPath(), "gpucast "))
			}
		})
	}
	page := "Each is a flag, a key of the `--config` file and a variable. [Configuration](../configuration.md) says how they combine.\n\n" +
		"| Key | Variable | Value | Meaning | Commands |\n|---|---|---|---|---|\n"
	for _, m := range slices.SortedFunc(maps.Keys(takers), func(a, b meaning) int {
		return slices.Compare([]string{a.name, takers[a][0]}, []string{b.name, takers[b][0]})
	}) {
		page += row(code(m.name), code(config.Variable(m.name)), m.value, m.text, strings.Join(takers[m], ", "))
	}
	return page
}

var cellEscapes = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "\n", " ")

// row returns a line of a table.
func row(cells ...string) string {
	line := "|"
	for _, cell := range cells {
		line += " " + cellEscapes.Replace(cell) + " |"
	}
	return line + "\n"
}

func code(words ...string) string {
	if len(words) == 0 {
		return ""
	}
	return "`" + strings.Join(words, "`, `") + "`"
}
