package reference

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A metric is read from the source, since no one process has them all, and most appear only with their first value.
// Its name and help must be literals: the fields of its options, or adjacent arguments of a call.
type metric struct {
	name, kind, help string
	labels           []string
}

var metricName = regexp.MustCompile(`^gpucast_[a-z0-9_]*[a-z0-9]$`)

func readMetrics(tree fs.FS) ([]metric, error) {
	var all []metric
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(tree, path)
		if err != nil || !strings.Contains(string(source), "client_golang/prometheus") {
			return err
		}
		found, err := metricsIn(path, source)
		all = append(all, found...)
		return err
	})
	slices.SortFunc(all, func(a, b metric) int { return cmp.Compare(a.name, b.name) })
	return all, err
}

func metricsIn(path string, source []byte) (found []metric, err error) {
	file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	// A helper function, or a set of constant labels, may add labels from elsewhere in the file.
	assigned := map[string]ast.Expr{}
	for node := range ast.Preorder(file) {
		if s, ok := node.(*ast.AssignStmt); ok && len(s.Lhs) == len(s.Rhs) {
			for i, left := range s.Lhs {
				if name, ok := left.(*ast.Ident); ok {
					assigned[name.Name] = s.Rhs[i]
				}
			}
		}
	}
	for node := range ast.Preorder(file) {
		if call, ok := node.(*ast.CallExpr); ok {
			if m := metricOf(call, assigned); metricName.MatchString(m.name) && m.help != "" {
				found = append(found, m)
			}
		}
	}
	for node := range ast.Preorder(file) {
		if name := literal(node); metricName.MatchString(name) && !slices.ContainsFunc(found, func(m metric) bool { return m.name == name }) {
			return nil, fmt.Errorf("%s: the help of %s is not a literal beside its name", path, name)
		}
	}
	return found, nil
}

func metricOf(call *ast.CallExpr, assigned map[string]ast.Expr) (m metric) {
	var texts []string
	for _, arg := range call.Args {
		if text := literal(arg); text != "" {
			texts = append(texts, text)
		}
		if options, ok := arg.(*ast.CompositeLit); ok && fieldOf(options, "Name") != "" {
			texts = append(texts, fieldOf(options, "Name"), fieldOf(options, "Help"))
		}
	}
	if len(texts) < 2 {
		return m
	}
	m = metric{name: texts[0], kind: "gauge", help: texts[1]}
	if strings.HasSuffix(m.name, "_total") {
		m.kind = "counter"
	}
	if helper, ok := call.Fun.(*ast.Ident); ok && assigned[helper.Name] != nil {
		m.read(assigned[helper.Name], assigned)
	}
	m.read(call, assigned)
	m.labels = append(m.labels, texts[2:]...)
	return m
}

// read takes the labels, and whether it is a histogram, from code that makes the metric.
func (m *metric) read(code ast.Node, assigned map[string]ast.Expr) {
	for node := range ast.Preorder(code) {
		switch node := node.(type) {
		case *ast.KeyValueExpr:
			if name, ok := node.Value.(*ast.Ident); ok && isNamed(node.Key, "ConstLabels") && assigned[name.Name] != nil {
				m.read(assigned[name.Name], nil)
			} else if label := literal(node.Key); label != "" {
				m.labels = append(m.labels, label)
			}
		case *ast.CompositeLit:
			for _, element := range node.Elts {
				if label := literal(element); label != "" {
					m.labels = append(m.labels, label)
				}
			}
		case *ast.Ident:
			if node.Name == "HistogramOpts" {
				m.kind = "histogram"
			}
		}
	}
}

func fieldOf(options *ast.CompositeLit, name string) string {
	for _, element := range options.Elts {
		if field, ok := element.(*ast.KeyValueExpr); ok && isNamed(field.Key, name) {
			return literal(field.Value)
		}
	}
	return ""
}

func isNamed(node ast.Node, name string) bool {
	ident, ok := node.(*ast.Ident)
	return ok && ident.Name == name
}

// literal returns the text of a string literal, or "" for anything else.
func literal(node ast.Node) string {
	if basic, ok := node.(*ast.BasicLit); ok && basic.Kind == token.STRING {
		text, _ := strconv.Unquote(basic.Value) // It has been parsed.
		return text
	}
	return ""
}

func metricsPage(metrics []metric) string {
	page := "# Metrics\n\n[Operations](../operations.md#monitoring) says which process serves which, and where.\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, m := range metrics {
		page += row(code(m.name), m.kind, code(m.labels...), m.help)
	}
	return page
}
