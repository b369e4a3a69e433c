package reference

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/spf13/cobra"

	"gpucast/internal/config"
)

func sourceOf(body string) fstest.MapFS {
	source := []byte("package p\nimport \"github.com/prometheus/client_golang/prometheus\"\nfunc f() {\n" + body + "\n}")
	return fstest.MapFS{"p/p.go": {Data: source}, "p/p_test.go": {Data: source}, ".tools/p.go": {Data: source}}
}

func TestMetricsAreFoundHoweverTheyAreMade(t *testing.T) {
	metrics, err := readMetrics(sourceOf(`
		fixed := prometheus.Labels{"sink": name}
		counter := func(name, help string, labels ...string) {
			with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help, ConstLabels: fixed}, append([]string{"stage"}, labels...))
		}
		counter("gpucast_a_total", "A | B.", "reason")
		with.NewHistogramVec(prometheus.HistogramOpts{Name: "gpucast_b_seconds", Help: "B.", Buckets: []float64{1}}, []string{"code"})
		prometheus.NewDesc("gpucast_c", "C.", nil, nil)`))
	const want = "|---|\n" +
		"| `gpucast_a_total` | counter | `sink`, `stage`, `reason` | A \\| B. |\n" +
		"| `gpucast_b_seconds` | histogram | `code` | B. |\n" +
		"| `gpucast_c` | gauge |  | C. |\n"
	if page := metricsPage(metrics); err != nil || !strings.HasSuffix(page, want) {
		t.Errorf("%v\n%s", err, page)
	}
}

func TestAMetricThatCannotBeReadIsNotLeftOut(t *testing.T) {
	if _, err := readMetrics(sourceOf(`prometheus.NewDesc("gpucast_c", help, nil, nil)`)); err == nil || !strings.Contains(err.Error(), "gpucast_c") {
		t.Error(err)
	}
}

func TestSettingsAreTheFlagsOfCommandsThatTakeAFile(t *testing.T) {
	root := &cobra.Command{Use: "gpucast"}
	for _, name := range []string{"run", "serve", "tail"} {
		c := &cobra.Command{Use: name, Short: "Does " + name, Run: func(*cobra.Command, []string) {}}
		root.AddCommand(c)
		if name != "run" {
			config.Register(c.Flags())
		}
		c.InitDefaultHelpFlag()
		c.Flags().StringP("out-dir", "o", "here", "`DIR` to write to")
		c.Flags().Bool("quiet", false, "hush "+name)
	}
	const want = "|---|\n" +
		"| `out-dir` | `GPUCAST_OUT_DIR` | DIR | DIR to write to (default here) | serve, tail |\n" +
		"| `quiet` | `GPUCAST_QUIET` | true or false | hush serve | serve |\n" +
		"| `quiet` | `GPUCAST_QUIET` | true or false | hush tail | tail |\n"
	if page := Settings(root); !strings.HasSuffix(page, want) {
		t.Error(page)
	}
}

func TestTheReferenceOfMetricsIsCurrent(t *testing.T) {
	metrics, err := readMetrics(os.DirFS("../../.."))
	if err != nil {
		t.Fatal(err)
	}
	if err := Check("../../../docs/reference/metrics.md", metricsPage(metrics)); err != nil {
		t.Error(err)
	}
}
