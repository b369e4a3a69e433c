//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/spf13/pflag"

	"gpucast/schemas"
	"gpucast/sinks/web"
	"gpucast/sinks/web/client"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// toField goes to a page's main field. Unlike a keyboard, chromedp types a key even if the page has taken it.
const toField = "/" + kb.Backspace

func TestDashboardOfTheDemo(t *testing.T) {
	p := (&rig.Deployment{T: t, Binary: rig.GpucastBinary()}).Start("demo", "--serve", "--listen", "127.0.0.1:0", "--out", t.TempDir())
	// On a busy machine the replay outlasts one wait.
	p.Await(`[3-9]\d%|http://`)
	p.Await(`[6-9]\d%|http://`)
	r := rig.NewReader(t, p.Await(`http://\S+/`), 1280)
	for _, width := range []int64{390, 1280} {
		r.Do(chromedp.EmulateViewport(width, 900))
		for path, pattern := range map[string]string{
			"":                        `gpu\s+requested GPUs\s+16\s`,
			"partition?partition=gpu": `(?s)Reasons.*\+\d.*Primitives.*% of hours.*Spectrum.*24 h\s+±.*Accuracy.*6 h\s+\d`,
			"placement":               `(?s)4 nodes.*[1-9]\d* held.*gpu04.*wait\s+Mon 4 May 12:`,
			"node?name=gpu01":         `(?s)L40S.*running, bound`,
			"jobs":                    `debug_v2 u04`,
			"job?id=4731":             `(?s)RAM per node.*Requested\s+32 GiB.*Used\s+1.32 GiB`,
			"waste":                   `(?s)By user.*u04.*By account.*robotics.*By workload.*train_gpu`,
			"savings":                 `(?s)It did save.*It would have saved.*had an expected wait`,
			"advise":                  `Paste a script`,
			"health":                  `0\s+rows of the files were skipped`,
		} {
			r.Visit(path, pattern)
		}
	}

	// All of this is done with the keyboard.
	r.Visit("", "Overview")
	r.Do(chromedp.KeyEvent("gj"))
	r.Await("location.pathname", "/jobs")
	r.Do(chromedp.KeyEvent(toField + "4731" + kb.Enter))
	r.Await(`[location.search, document.querySelectorAll("#jobs td:first-child").length]`, `q=4731.*,1$`)
	const background = "getComputedStyle(document.body).backgroundColor"
	r.Await(background, `^rgb\(2\d\d,`)
	r.Do(chromedp.KeyEvent("t"), chromedp.KeyEvent("ga"))
	r.Sees("Batch script")
	r.Await(background, `^rgb\(\d\d,`)
	r.Do(chromedp.KeyEvent(toField+strings.Repeat(kb.Tab, 3)), chromedp.KeyEvent(kb.Enter))
	r.Sees(`(?s)RAM per node.*Predicted\s+1\.\d+ GiB.*VRAM per GPU`)
	r.Do(chromedp.KeyEvent("?"))
	r.Sees("Send a script")

	// A link's zone holds through the pages that it leads to, until the reader picks another.
	r.Visit("job?id=4731&tz=Asia/Tokyo", "Sun 3 May 04:31")
	r.Do(chromedp.KeyEvent("go"))
	r.Sees("time, Asia/Tokyo")
	r.Do(chromedp.SetValue("#zone", "Europe/Paris"))
	r.Sees("time, Europe/Paris")
	r.Await("location.search", "Europe%2FParis")
	p.Stop()
}

func TestDashboardFollowsResultsAndShowsTextAsText(t *testing.T) {
	const markup = `</svg></table><img src=x onerror=alert(1)>"'&`
	site := must(web.New(web.Config{Replay: true, Publish: func(context.Context, *schemas.Record) error { return errors.New("there is no stage") }}))
	address, stop := rig.ServeSite(t, site, "127.0.0.1:0")
	r := rig.NewReader(t, "http://"+address+"/", 390)
	r.Visit("jobs", "no jobs yet")
	r.Do(chromedp.KeyEvent(toField + "half typed"))

	quoted := `"` + strings.ReplaceAll(markup, `"`, `""`) + `"`
	for _, result := range kit.Run(t, kit.Read("job_id,user,name,account,partition,gpu_model,start,end,gpus,mem_request_bytes,peak_mem_bytes\n"+
		"1,"+strings.Repeat("w", 200)+strings.Repeat(","+quoted, 4)+",2026-03-02T00:00:00Z,2026-03-02T05:00:00Z,1,9G,1G\n")) {
		site.Add(result)
	}
	site.Add(&schemas.Record{Cluster: schemas.DefaultName, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{Id: markup, Silent: true, Gpus: []*schemas.GpuState{{Fault: markup}}}}})
	shown := regexp.QuoteMeta(markup)
	r.Await(`document.querySelector("#jobs").innerText`, shown)
	r.Await("document.activeElement.value", "^half typed$")

	stop()
	r.Sees(`(?s)Not updated since .*the server does not answer.*` + shown)
	rig.ServeSite(t, site, address)
	r.Await(`document.querySelector("#offline").hidden`, "true")

	for _, path := range []string{"", "partition?partition=" + url.QueryEscape(markup), "job?id=1", "waste", "placement", "node?name=" + url.QueryEscape(markup), "health"} {
		r.Visit(path, shown)
	}
	r.Visit("?cluster="+url.QueryEscape("<img>"), `cluster named "<img>"`)
}

func TestDashboardOnKafkaShowsWhatHasStopped(t *testing.T) {
	d := rig.NewDeployment(t)
	stages, site := d.Start("serve", "--roles", "stages"), d.Start("serve", "--roles", "web").AwaitReady()
	r := rig.NewReader(t, site.Dashboard(), 1280)
	d.Start("fleet", "--nodes", "2", "--history", "6h", "--interval", "1s")
	d.Produce("jobs", "fleet", []byte("not a record"))
	r.Visit("", `(?s)Whole cluster.*Partitions`)
	r.Visit("health", `(?s)cluster\s+jobs\s+1\s.*keeping up.*never started.*Rejected records.*cluster`)
	stages.Stop()
	r.Sees(`cluster\s+jobs\s+0\s+[1-9][^\n]*stopped`)
}

func TestTheAPIOverTLSNeedsItsToken(t *testing.T) {
	const token = "a token of some length"
	d := rig.NewDeployment(t)
	p := d.Start("serve", "--roles", "web", "--web-tls-cert", certificate("server"), "--web-tls-key", certificate("server"), "--web-token-file", secretFile(t, token), "--web-no-local-logins")
	ask := func(args ...string) error {
		return must(clientOf(slices.Concat([]string{"--server", p.Dashboard()}, args))).Get(t.Context(), "status", new(any))
	}
	trusting := []string{"--server-tls-ca", certificate("ca")}
	if err := ask(append(trusting, "--server-token-file", secretFile(t, token))...); err != nil || !strings.HasPrefix(p.Dashboard(), "https://") {
		t.Error(err)
	}
	if untrusting, tokenless := ask(), ask(trusting...); !strings.Contains(fmt.Sprint(untrusting), "certificate") || !strings.Contains(fmt.Sprint(tokenless), "needs a token") {
		t.Errorf("without the authority: %v; without the token: %v", untrusting, tokenless)
	}
	expectNoSecret(t, token, p)
}

func clientOf(args []string) (*client.Client, error) {
	var flags client.Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	check(set.Parse(args))
	return flags.Load()
}
