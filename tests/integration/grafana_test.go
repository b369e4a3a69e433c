//go:build integration

package integration

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"go.yaml.in/yaml/v3"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/streamtest"
	"gpucast/schemas"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// panelAnswers has each panel's rows, with a line of dashes between its queries. Times are hours of the day, and bytes GiB.
// A title with a variable's setting is the answer when that is chosen.
var panelAnswers = map[string]string{
	"$cluster": "o'hare\nother", "$metric": "requested_gpus\nbusy_gpus", "$partition": "(whole cluster)\np",

	"Partitions":                      "(whole cluster)|3h|8|6|9|12|0.7|4h\np|3h|4|3|4.5|6|0.7|4h",
	"Demand and forecast":             "0h|2|8\n1h|4|8\n2h||8\n3h|6|8\n--\n3h|5|7|8\n4h|6|9|12",
	"Demand and forecast partition=p": "0h|1|4\n1h|2|4\n2h||4\n3h|3|4\n--\n3h|2.5|3.5|4\n4h|3|4.5|6",
	"Risk":                            "3h|0.1|0.2\n4h|0.7|0.9",
	"Reasons":                         "3h|daily cycle|1\n3h|level|6\n4h|daily cycle|3\n4h|level|6",

	"At the chosen horizon":         "0|||",
	"At the chosen horizon ahead=1": "2|1.5|-0.5|0.5",
	"Forecast and actual":           "",
	"Forecast and actual ahead=1":   "1h|4|1|2|3\n3h|6|5|7|8",
	"By hours ahead":                "1|1.5|0.5\n2|1|1",
	"Against simple rules":          "2h|2|3|",

	"Completed jobs":                     "2|0.5|0.5|0.5|0.4",
	"Completed jobs resource=vram":       "2|0.5|0.5|0.875|0.85",
	"Requested, expected and used":       "0h|10|5|4|5",
	"By route":                           "script|1|2|1\nuser|1|4|0",
	"Waste by user":                      "ann|1|10|2|16\nbob|1|10|8|2",
	"Waste by user resource=vram":        "ann|1|40|2|152\nbob|1|40|8|64",
	"Waste by script":                    "ann|train|01234567|1|10|2|16\nbob|train|01234567|1|10|8|2",
	"Idle GPU time by user":              "ann|1|4|3\nbob|1|2|1",
	"Cost by account, user and workload": "|ann|train|1|4|3|||\n|bob|train|2|4|1|||",
	"What the advice has saved":          "0|0|0|0|0||2",
	"Out of memory":                      "2h|3|bob|train|10|6",

	"Advice":              "4|0.5|1|0",
	"Queue":               "1|4|ann|p|3h|2|wait|5h|||full; soon",
	"Wait":                "0h|1800|1800\n1h|0|0",
	"Outcomes":            "0h|1|1|0|0\n1h|0|0|1|0\n3h|0|0|0|0",
	"Warnings about jobs": "warning|1h|2h|idle_gpu|n1|1|idle",

	"Cards":                "1|2|0.3|90",
	"Use":                  "0h|0.3|0.3",
	"Temperature":          "0h|50|90",
	"Power":                "0h|150|350",
	"Cards with trouble":   "n1|g1|1|79|2|1|90",
	"Held and idle":        "n1|g0|1|20|0",
	"Warnings about nodes": "warning|-9h||silent_node|n2|silent",
}

type grafanaSource struct{ Type, UID string }

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Title       string
		Datasource  grafanaSource
		Targets     []struct{ RawSQL string }
		FieldConfig struct {
			Overrides []struct{ Matcher struct{ Options string } }
		}
	}
}

func TestEveryGrafanaPanelGivesTheRightAnswer(t *testing.T) {
	var provisioned struct {
		Datasources []struct {
			grafanaSource `yaml:",inline"`
			JSONData      struct {
				Username string
				Database string `yaml:"defaultDatabase"`
			} `yaml:"jsonData"`
		}
	}
	check(yaml.Unmarshal(must(os.ReadFile("../../deploy/grafana/datasource.yaml")), &provisioned))
	source := provisioned.Datasources[0]
	fillForPanels(rig.NewDeployment(t), source.JSONData.Database)
	// This is the driver that Grafana's plugin uses.
	db := clickhouse.OpenDB(&clickhouse.Options{Addr: []string{rig.Stack.ClickHouse}, Auth: clickhouse.Auth{Database: source.JSONData.Database, Username: source.JSONData.Username}})
	defer func() { check(db.Close()) }()

	asked := map[string]bool{}
	expect := func(title string, variables map[string]string, queries ...string) (first string, columns []string) {
		var answers []string
		for _, query := range queries {
			rows, names, err := askAsGrafana(t.Context(), db, expandAsGrafana(query, variables))
			if err != nil {
				t.Errorf("%s: %v", title, err)
			}
			answers, columns = append(answers, strings.Join(rows, "\n")), append(columns, names...)
		}
		got := strings.Join(answers, "\n--\n")
		if want, known := panelAnswers[title]; !known || got != want {
			t.Errorf("%s\n got %q\nwant %q", title, got, want)
		}
		asked[title] = true
		first, _, _ = strings.Cut(got, "\n")
		return first, columns
	}
	for _, path := range must(filepath.Glob("../../deploy/grafana/dashboards/*.json")) {
		var dashboard grafanaDashboard
		check(json.Unmarshal(must(os.ReadFile(path)), &dashboard))
		variables := map[string]string{}
		for _, v := range dashboard.Templating.List {
			variables[v.Name], _, _ = strings.Cut(v.Query, ",")
			if v.Type == "query" {
				variables[v.Name], _ = expect("$"+v.Name, variables, v.Query)
			}
		}
		for _, panel := range dashboard.Panels {
			var queries []string
			for _, target := range panel.Targets {
				queries = append(queries, target.RawSQL)
			}
			_, columns := expect(panel.Title, variables, queries...)
			for _, override := range panel.FieldConfig.Overrides {
				if !slices.Contains(columns, override.Matcher.Options) {
					t.Errorf("%s styles %q, and has only %q", panel.Title, override.Matcher.Options, columns)
				}
			}
			if panel.Datasource != source.grafanaSource {
				t.Errorf("%s reads from %v", panel.Title, panel.Datasource)
			}
			for name, usual := range variables {
				for title := range panelAnswers {
					if value, chosen := strings.CutPrefix(title, panel.Title+" "+name+"="); chosen {
						variables[name] = value
						expect(title, variables, queries...)
					}
				}
				variables[name] = usual
			}
		}
	}
	if len(asked) != len(panelAnswers) {
		t.Errorf("%d answers, but only %d were asked for", len(panelAnswers), len(asked))
	}

	for _, query := range regexp.MustCompile("(?s)```sql\n(SELECT.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../../docs/clickhouse.md"))), -1) {
		if rows, _, err := askAsGrafana(t.Context(), db, query[1]); err != nil || len(rows) == 0 {
			t.Errorf("the manual's query gives nothing (%v):\n%s", err, query[1])
		}
	}
	for _, statement := range []string{"INSERT INTO migrations (version) SELECT 99", "ALTER TABLE job_rows DELETE WHERE 1", "DROP VIEW jobs", "SELECT name FROM system.users", "SET readonly = 0"} {
		if _, err := db.ExecContext(t.Context(), statement); err == nil || !regexp.MustCompile(`code: (164|497)`).MatchString(err.Error()) {
			t.Errorf("Grafana's user was not refused %q: %v", statement, err)
		}
	}
}

// Docker would make a folder in place of a missing file, and Grafana would start empty.
func TestComposeMountsFilesThatExist(t *testing.T) {
	services := rig.ComposeServices()
	mounts := 0
	for _, volume := range slices.Concat(services["grafana"].Volumes, services["clickhouse"].Volumes) {
		if path, _, _ := strings.Cut(volume, ":"); strings.HasPrefix(path, "./") {
			must(os.Stat("../../" + path))
			mounts++
		}
	}
	if files := must(os.ReadDir("../../deploy/grafana")); mounts != len(files) {
		t.Errorf("%d mounts for %v", mounts, files)
	}
}

// fillForPanels has the real sink store the panels' data.
func fillForPanels(d *rig.Deployment, database string) {
	p := d.Start("serve", "--roles", "clickhouse", "--clickhouse", rig.Stack.ClickHouse+"/"+database).AwaitReady()
	for _, cluster := range []string{"o'hare", "other"} {
		for topic, records := range map[string][]*schemas.Record{topics.Results: append(panelForecasts(), panelJobs()...), topics.Samples: panelSamples()} {
			for _, r := range records {
				r.Cluster = cluster
				d.Produce(topic, r.Key(), must(schemas.Encode(r)))
			}
		}
	}
	d.Settle("clickhouse.samples", "clickhouse.results")
	p.Stop()
}

// expandAsGrafana fills in variables and macros as Grafana and its plugin do, for six hours in steps of one.
func expandAsGrafana(query string, variables map[string]string) string {
	from, to := fmt.Sprintf("toDateTime(%d)", streamtest.T0/1000), fmt.Sprintf("toDateTime(%d)", (streamtest.T0+6*kit.Hour)/1000)
	for name, value := range variables {
		query = strings.ReplaceAll(query, "${"+name+":sqlstring}", "'"+strings.ReplaceAll(value, "'", "''")+"'")
	}
	query = regexp.MustCompile(`\$__timeFilter\((\w+)\)`).ReplaceAllString(query, "$1 >= "+from+" AND $1 <= "+to)
	query = regexp.MustCompile(`\$__timeInterval\((\w+)\)`).ReplaceAllString(query, "toStartOfInterval(toDateTime($1), INTERVAL 3600 second)")
	return strings.NewReplacer("$__fromTime", from, "$__toTime", to).Replace(query)
}

func askAsGrafana(ctx context.Context, db *sql.DB, query string) (lines, columns []string, err error) {
	// With a deadline the driver changes a setting, which the user must be allowed.
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, nil, err
	}
	defer func() { check(rows.Close()) }()
	columns = must(rows.Columns())
	for rows.Next() {
		values, cells := make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			values[i] = new(any)
		}
		check(rows.Scan(values...))
		for i, value := range values {
			cells[i] = cellOf(reflect.ValueOf(value))
		}
		lines = append(lines, strings.Join(cells, "|"))
	}
	return lines, columns, rows.Err()
}

func cellOf(v reflect.Value) string {
	switch {
	case !v.IsValid():
		return ""
	case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
		return cellOf(v.Elem())
	case v.Type() == reflect.TypeFor[time.Time]():
		return fmt.Sprintf("%gh", v.Interface().(time.Time).Sub(time.UnixMilli(streamtest.T0)).Hours())
	case v.CanConvert(reflect.TypeFor[float64]()):
		number := v.Convert(reflect.TypeFor[float64]()).Float()
		if number >= 1<<30 {
			number /= 1 << 30
		}
		return fmt.Sprintf("%.6g", number)
	}
	return fmt.Sprint(v)
}
