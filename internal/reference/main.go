// Command reference writes the manual's generated pages. From the repository's root:
//
//	go run ./internal/reference BIN OUT
//
// BIN is the folder of the built programs.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const notice = "<!-- Written by `make generate`. Change the source, and not this page. -->\n"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 2 {
		return errors.New("give the folder of the programs, and the one to write to")
	}
	commands, err := readCommands(args[0], []string{"gpucast"}, []string{"gpucast-agent"})
	if err != nil {
		return err
	}
	metrics, err := readMetrics(os.DirFS("."))
	if err != nil {
		return err
	}
	err = os.MkdirAll(args[1], 0o777)
	for name, page := range map[string]string{"commands.md": commandsPage(commands), "settings.md": settingsPage(commands), "metrics.md": metricsPage(metrics)} {
		err = errors.Join(err, os.WriteFile(filepath.Join(args[1], name), []byte(notice+page), 0o666))
	}
	return err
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
