package main

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/config"
)

// A command is described by its help, so the manual says what the program does.
type command struct{ name, help string }

var (
	subcommandList = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	flagLine       = regexp.MustCompile(`(?m)^(?: {6}|  -\w, )--([\w-]+)(?: (\S+))? {2,}(.*)$`)
)

// readCommands returns the commands at some paths, each followed by those under it.
func readCommands(bin string, paths ...[]string) ([]command, error) {
	var all []command
	for _, path := range paths {
		program := exec.CommandContext(context.Background(), filepath.Join(bin, path[0]), slices.Concat(path[1:], []string{"--help"})...)
		program.Env = []string{} // No default may come from this machine.
		help, err := program.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", program, err)
		}
		all = append(all, command{strings.Join(path, " "), strings.TrimSpace(string(help))})
		for _, name := range all[len(all)-1].subcommands() {
			under, err := readCommands(bin, slices.Concat(path, []string{name}))
			if err != nil {
				return nil, err
			}
			all = append(all, under...)
		}
	}
	return all, nil
}

// subcommands leaves out the parser's own.
func (c command) subcommands() (names []string) {
	if list := subcommandList.FindStringSubmatch(c.help); list != nil {
		for line := range strings.Lines(list[1]) {
			if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
				names = append(names, name)
			}
		}
	}
	return names
}

func commandsPage(commands []command) string {
	var links []string
	var sections strings.Builder
	for _, c := range commands {
		links = append(links, fmt.Sprintf("[%s](#%s)", strings.TrimPrefix(c.name, "gpucast "), strings.ReplaceAll(c.name, " ", "-")))
		fmt.Fprintf(&sections, "\n## %s\n\n```text\n%s\n```\n", c.name, c.help)
	}
	return "# Commands\n\nEach is as `--help` gives it. The exit status is 0 when done, 1 after a failure and 2 for wrong usage.\n\n" +
		strings.Join(links, " ·\n") + "\n" + sections.String()
}

func settingsPage(commands []command) string {
	// One name may mean different things to different commands.
	type meaning struct{ name, value, text string }
	takers := map[meaning][]string{}
	for _, c := range commands {
		flags := flagLine.FindAllStringSubmatch(c.help, -1)
		if !slices.ContainsFunc(flags, func(flag []string) bool { return flag[1] == config.FileFlag }) {
			continue
		}
		for _, flag := range flags {
			if m := (meaning{flag[1], flag[2], flag[3]}); m.name != "help" && m.name != config.FileFlag {
				takers[m] = append(takers[m], strings.TrimPrefix(c.name, "gpucast "))
			}
		}
	}
	page := "# Settings\n\nEach is a flag, a key of the `--config` file and a variable. [Configuration](../configuration.md) says how they combine.\n\n" +
		"| Key | Variable | Value | Meaning | Commands |\n|---|---|---|---|---|\n"
	for _, m := range slices.SortedFunc(maps.Keys(takers), func(a, b meaning) int {
		return slices.Compare([]string{a.name, takers[a][0]}, []string{b.name, takers[b][0]})
	}) {
		value := m.value
		if value == "" {
			value = "true or false"
		}
		page += row(code(m.name), code(config.Variable(m.name)), value, m.text, strings.Join(takers[m], ", "))
	}
	return page
}
