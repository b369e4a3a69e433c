package digest

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"gpucast/internal/atomicfile"
	"gpucast/internal/csvout"
	"gpucast/internal/fingerprint"
	"gpucast/internal/plain"
	"gpucast/internal/results"
)

//go:embed message.html
var page string

var pageTemplate = template.Must(template.New("message").Parse(page))

// Text returns the message as plain text. No name can start a line of its own in it.
func (m Message) Text() string {
	var b strings.Builder
	write := func(indent string, lines ...string) {
		for _, line := range lines {
			b.WriteString(indent + plain.Text(line) + "\n")
		}
	}
	write("", m.Subject)
	for _, s := range m.sections {
		b.WriteString("\n")
		indent := ""
		if s.Title != "" {
			write("", s.Title)
			indent = "  "
		}
		write(indent, s.Text...)
		// sbatch ignores a directive that is indented.
		if len(s.Paste) > 0 {
			write("", "")
			write("", s.Paste...)
		}
		if len(s.Paste) > 0 && len(s.After) > 0 {
			write("", "")
		}
		write(indent, s.After...)
	}
	return b.String()
}

// HTML returns the message as a page that loads nothing.
func (m Message) HTML() (string, error) {
	var b strings.Builder
	err := pageTemplate.Execute(&b, map[string]any{"Subject": m.Subject, "Sections": m.sections})
	return b.String(), err
}

// path returns where a message goes, less its ending. A name cannot lead out of its folder.
func (m Message) path(dir string) string {
	const mostBytes = 200
	if m.Audience == Admins {
		return filepath.Join(dir, string(Admins))
	}
	name := url.PathEscape(m.Name)
	if len(name) > mostBytes {
		name = fmt.Sprintf("%s-%x", name[:mostBytes], fingerprint.Text(name))
	}
	return filepath.Join(dir, string(m.Audience), name)
}

const usersTable, accountsTable = "users.csv", "accounts.csv"

// Tables returns the names of the CSV files that [Digest.Write] writes.
func Tables() []string { return []string{usersTable, accountsTable} }

// Write writes the tables, and each message as text and as HTML. It returns how many messages there are.
func (d *Digest) Write(dir string) (int, error) {
	messages := d.Messages(nil)
	for _, m := range messages {
		html, err := m.HTML()
		if err != nil {
			return 0, err
		}
		if err := os.MkdirAll(filepath.Dir(m.path(dir)), 0o700); err != nil {
			return 0, err
		}
		for ending, text := range map[string]string{".txt": m.Text(), ".html": html} {
			if err := atomicfile.Write(m.path(dir)+ending, func(w io.Writer) error { _, err := io.WriteString(w, text); return err }); err != nil {
				return 0, err
			}
		}
	}
	if err := writeTable(filepath.Join(dir, usersTable), "user", d.costs.Users); err != nil {
		return 0, err
	}
	return len(messages), writeTable(filepath.Join(dir, accountsTable), "account", d.costs.Accounts)
}

func writeTable(path, by string, groups []results.Group) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		header := []any{by, "jobs"}
		for _, column := range results.Columns {
			header = append(header, column.Name)
		}
		out := csvout.New(w, header...)
		for _, g := range groups {
			row := []any{g.User + g.Account, g.Jobs}
			for _, column := range results.Columns {
				var cell any
				if amount := column.Of(g.Totals); !math.IsNaN(amount) {
					cell = amount
				}
				row = append(row, cell)
			}
			out.Row(row...)
		}
		return out.Close()
	})
}
