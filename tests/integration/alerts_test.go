//go:build integration

package integration

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestPromtoolPassesTheAlerts(t *testing.T) {
	for _, args := range [][]string{{"check", "config", "../../deploy/prometheus/prometheus.yml"}, {"test", "rules", "../../deploy/prometheus/alerts_test.yml"}} {
		if output, err := exec.CommandContext(t.Context(), "../../.tools/promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func TestEveryAlertHasARunbookATestAndRealMetrics(t *testing.T) {
	text := func(path string) string { return string(must(os.ReadFile("../../" + path))) }
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Runbook string }
			}
		}
	}
	check(yaml.Unmarshal([]byte(text("deploy/prometheus/alerts.yml")), &file))
	manual, cases, metrics := text("docs/operations.md"), text("deploy/prometheus/alerts_test.yml"), text("docs/reference/metrics.md")
	selector, label := regexp.MustCompile(`(gpucast_\w+)(\{[^}]*\})?`), regexp.MustCompile(`(\w+)=`)
	alerts := 0
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			for _, used := range selector.FindAllStringSubmatch(rule.Expr, -1) {
				row := regexp.MustCompile("(?m)^\\| `" + used[1] + "` .*").FindString(metrics)
				for _, name := range append(label.FindAllStringSubmatch(used[2], -1), used) {
					if !strings.Contains(row, "`"+name[1]+"`") {
						t.Errorf("%s: no metric fits %s", rule.Alert, used[0])
					}
				}
			}
			if rule.Alert == "" {
				continue
			}
			alerts++
			if rule.Annotations.Runbook != "docs/operations.md#"+strings.ToLower(rule.Alert) || !strings.Contains(manual, "### "+rule.Alert+"\n") {
				t.Errorf("%s has no runbook entry", rule.Alert)
			}
			if !strings.Contains(cases, "- alertname: "+rule.Alert+"\n") {
				t.Errorf("%s has no test", rule.Alert)
			}
		}
	}
	if entries := strings.Count(manual, "### Gpucast"); entries != alerts || alerts == 0 {
		t.Errorf("%d runbook entries for %d alerts", entries, alerts)
	}
}
