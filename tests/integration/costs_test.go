//go:build integration

package integration

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gpucast/internal/results"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

func TestTheDigestTheDashboardAndSQLAgreeOnCostsAndSavings(t *testing.T) {
	in, saved := kit.Followers(t)
	d := rig.NewDeployment(t)
	p := d.Serve("--prices", kit.FleetPrices, "--currency", "EUR", "--real-names").AwaitReady()
	kit.Send(t, d.Broker, kit.Imported(in, *streamtest.At(17 * schemas.DayMs))...)
	d.Settle(rig.AllGroups...)
	get := func(path string, into any) {
		_, body := rig.Get(t, p.Dashboard()+"/v1/"+path, "")
		check(json.Unmarshal([]byte(body), into))
	}
	expect := func(what string, got any, want float64) {
		t.Helper()
		if number, err := strconv.ParseFloat(fmt.Sprint(got), 64); err != nil || math.Abs(number-want) > 1e-3 {
			t.Errorf("%s is %v, want %v", what, got, want)
		}
	}
	r := rig.NewReader(t, p.Dashboard(), 390)
	r.Visit("savings?days=0", `(?s)24 by hand and 6 through an adapter.*eve15[^\n]*killed`)
	r.Visit("waste?days=0", `(?s)224\s+GPU-hours in 112 ended jobs.*EUR`)

	out := t.TempDir()
	p2 := (&rig.Deployment{T: t, Binary: d.Binary}).Start("digest", "--server", p.Dashboard(), "--since", time.UnixMilli(streamtest.T0).UTC().Format(time.DateOnly),
		"--prices", kit.FleetPrices, "--out", out)
	p2.ExpectExit(0)
	rows := must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(filepath.Join(out, "users.csv")))))).ReadAll())
	var costs struct{ Items []map[string]any }
	get("costs", &costs)
	if len(rows) != 8 || len(costs.Items) != 7 {
		t.Fatalf("got %v and %v", rows, costs)
	}
	for i, item := range costs.Items {
		for k, column := range results.Columns {
			want := item[column.Name].(float64)
			expect("the digest's "+column.Name, rows[i+1][k+2], want)
			expect("the view's "+column.Name, d.SQL(fmt.Sprintf("SELECT sum(%s) FROM costs WHERE user = '%s'", column.Name, item["user"])), want)
		}
	}
	if fays := string(must(os.ReadFile(filepath.Join(out, "users", "fay.txt")))); !strings.Contains(fays, "\n#SBATCH --mem=") {
		t.Errorf("fay is told:\n%s", fays)
	}

	var savings struct {
		WouldFree results.Hours `json:"would_free"`
		Advised   float64
	}
	get("savings", &savings)
	for figure, want := range map[string]float64{
		"countIf(followed = 'by_hand')": float64(saved.ByHand), "countIf(followed = 'by_adapter')": float64(saved.ByAdapter), "countIf(killed)": float64(saved.Killed),
		"sum(freed_ram_gib_hours)": saved.RAMGiBHours, "sum(freed_cpu_hours)": saved.CPUHours, "sum(freed_gpu_hours)": saved.GPUHours,
		"sum(freed_cost)": saved.Cost, "sum(killed_cost)": saved.KilledCost, "countIf(followed != '')": savings.Advised,
		"sum(would_free_ram_gib_hours)": savings.WouldFree.RAMGiB, "sum(would_free_cpu_hours)": savings.WouldFree.CPU, "sum(would_free_gpu_hours)": savings.WouldFree.GPU,
	} {
		expect(figure, d.SQL("SELECT "+figure+" FROM savings"), want)
	}
}
