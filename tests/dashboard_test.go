//go:build integration

package tests

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/spf13/pflag"

	"gpucast/agents/files"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas"
	"gpucast/sinks/web"
	"gpucast/sinks/web/client"
)

// toField goes to a page's main field. Unlike a keyboard, chromedp types a key even if the page has taken it.
const toField = "/" + kb.Backspace

// A reader is someone with a dashboard open in Chromium.
type reader struct {
	t   testing.TB
	tab context.Context
	url string
}

func newReader(t testing.TB, url string, width int64) *reader {
	r := &reader{t, newTab(t), url}
	r.do(chromedp.EmulateViewport(width, 900))
	return r
}

func (r *reader) do(steps ...chromedp.Action[chromedp.Void]) {
	r.t.Helper()
	if err := chromedp.Do(r.tab, steps...); err != nil {
		r.t.Fatal(err)
	}
}

// await waits until an expression's value matches a pattern. The page may be loading meanwhile.
func (r *reader) await(expression, pattern string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, func() error {
		text, err := chromedp.Run(r.tab, chromedp.Evaluate[string](`document.readyState === "complete" ? String(`+expression+`) : "loading"`))
		if err == nil && !regexp.MustCompile(pattern).MatchString(text) {
			err = fmt.Errorf("%s does not match %q:\n%.3000s", expression, pattern, text)
		}
		return err
	})
}

func (r *reader) sees(pattern string) {
	r.t.Helper()
	r.await(`[...document.querySelectorAll("main, footer, dialog[open]")].map(part => part.innerText).join("\n")`, pattern)
}

// faultsOfPage lists what no page may have.
const faultsOfPage = `[
	...performance.getEntriesByType("resource").map(entry => entry.name).filter(name => !name.startsWith(location.origin)),
	...[...document.querySelectorAll("body script, img, iframe")].map(element => "planted " + element.tagName),
	...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(field => !field.labels.length && !field.ariaLabel).map(field => "unlabelled " + field.name),
	...[...document.querySelectorAll("svg.chart")].filter(svg => !svg.querySelector("text").textContent || !svg.querySelector(".axis")).map(() => "a chart without units"),
	...[...document.querySelectorAll(".chart :is(.past, .median, .band, .line)")].filter(path => {
		const box = path.getBBox(), frame = path.ownerSVGElement.viewBox.baseVal;
		return box.x < 0 || box.y < 0 || box.x + box.width > frame.width || box.y + box.height > frame.height;
	}).map(() => "a line outside its chart"),
	...(document.documentElement.scrollWidth > innerWidth ? ["too wide"] : []),
	...(document.styleSheets[0]?.cssRules.length && document.querySelector("#zone").length > 1 ? [] : ["no style or no script"]),
]`

// visit opens a page, checks it, and waits for a pattern in its text.
func (r *reader) visit(path, pattern string) {
	r.t.Helper()
	r.do(chromedp.Navigate(r.url + path))
	r.sees(pattern)
	if faults := must(chromedp.Run(r.tab, chromedp.Evaluate[[]string](faultsOfPage))); len(faults) > 0 {
		r.t.Errorf("/%s: %q", path, faults)
	}
	expectNoSlips(r.t, must(chromedp.Run(r.tab, chromedp.Evaluate[string]("document.body.innerText"))))
}

func TestDashboardOfTheDemo(t *testing.T) {
	p := (&deployment{t: t, binary: gpucastBinary()}).start("demo", "--serve", "--listen", "127.0.0.1:0", "--out", t.TempDir())
	// On a busy machine the replay outlasts one wait.
	p.await(`[3-9]\d%|http://`)
	p.await(`[6-9]\d%|http://`)
	r := newReader(t, p.await(`http://\S+/`), 1280)
	for _, width := range []int64{390, 1280} {
		r.do(chromedp.EmulateViewport(width, 900))
		for path, pattern := range map[string]string{
			"":                        `gpu\s+requested GPUs\s+40\s`,
			"partition?partition=gpu": `(?s)Reasons.*\+\d.*Primitives.*% of hours.*Spectrum.*24 h\s+±.*Accuracy.*6 h\s+\d`,
			"placement":               `(?s)5 nodes.*[1-9]\d* held.*gpu05`,
			"node?name=gpu01":         `(?s)H200.*running, bound`,
			"jobs":                    `train_gpu u04`,
			"job?id=4961":             `(?s)RAM per node.*Requested\s+32 GiB.*Used\s+1.33 GiB`,
			"waste":                   `(?s)By user.*u04.*By script.*train_gpu`,
			"advise":                  `Paste a script`,
			"health":                  `0\s+rejected records`,
		} {
			r.visit(path, pattern)
		}
	}

	// All of this is done with the keyboard.
	r.visit("", "Overview")
	r.do(chromedp.KeyEvent("gj"))
	r.await("location.pathname", "/jobs")
	r.do(chromedp.KeyEvent(toField + "4961" + kb.Enter))
	r.await(`[location.search, document.querySelectorAll("#jobs td:first-child").length]`, `q=4961.*,1$`)
	const background = "getComputedStyle(document.body).backgroundColor"
	r.await(background, `^rgb\(2\d\d,`)
	r.do(chromedp.KeyEvent("t"), chromedp.KeyEvent("ga"))
	r.sees("Batch script")
	r.await(background, `^rgb\(\d\d,`)
	r.do(chromedp.KeyEvent(toField+strings.Repeat(kb.Tab, 3)), chromedp.KeyEvent(kb.Enter))
	r.sees(`(?s)RAM per node.*Predicted\s+1\.\d+ GiB.*VRAM per GPU`)
	r.do(chromedp.KeyEvent("?"))
	r.sees("Send a script")

	// A link's zone holds through the pages that it leads to, until the reader picks another.
	r.visit("job?id=4961&tz=Asia/Tokyo", "Sun 10 May 22:03")
	r.do(chromedp.KeyEvent("go"))
	r.sees("time, Asia/Tokyo")
	r.do(chromedp.SetValue("#zone", "Europe/Paris"))
	r.sees("time, Europe/Paris")
	r.await("location.search", "Europe%2FParis")
	p.stop()
}

// serveSite serves on an address until stop is called.
func serveSite(t testing.TB, site *web.Server, address string) (served string, stop func()) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- site.Serve(ctx, listener) }()
	stop = sync.OnceFunc(func() { cancel(); check(<-done) })
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}

func TestDashboardFollowsResultsAndShowsTextAsText(t *testing.T) {
	const markup = `</svg></table><img src=x onerror=alert(1)>"'&`
	site := must(web.New(web.Config{Replay: true, ReadScript: files.ParseScript}))
	address, stop := serveSite(t, site, "127.0.0.1:0")
	r := newReader(t, "http://"+address+"/", 390)
	r.visit("jobs", "no jobs yet")
	r.do(chromedp.KeyEvent(toField + "half typed"))

	quoted := `"` + strings.ReplaceAll(markup, `"`, `""`) + `"`
	for _, result := range run(t, read("job_id,user,name,account,partition,gpu_model,start,end,gpus,mem_request_bytes,peak_mem_bytes\n"+
		"1,"+strings.Repeat("w", 200)+strings.Repeat(","+quoted, 4)+",2026-03-02T00:00:00Z,2026-03-02T05:00:00Z,1,9G,1G\n")) {
		site.Add(result)
	}
	site.Add(&schemas.Record{Cluster: schemas.DefaultName, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{Id: markup, Silent: true, Gpus: []*schemas.GpuState{{Fault: markup}}}}})
	shown := regexp.QuoteMeta(markup)
	r.await(`document.querySelector("#jobs").innerText`, shown)
	r.await("document.activeElement.value", "^half typed$")

	stop()
	r.sees(`(?s)Not updated since .*the server does not answer.*` + shown)
	serveSite(t, site, address)
	r.await(`document.querySelector("#offline").hidden`, "true")

	for _, path := range []string{"", "partition?partition=" + url.QueryEscape(markup), "job?id=1", "waste", "placement", "node?name=" + url.QueryEscape(markup), "health"} {
		r.visit(path, shown)
	}
	r.visit("?cluster="+url.QueryEscape("<img>"), `cluster named "<img>"`)
}

// webOf returns the address of a worker's dashboard.
func webOf(p *process) string {
	return strings.TrimPrefix(p.await(`dashboard=\S+`), "dashboard=")
}

func TestDashboardOnKafkaShowsWhatHasStopped(t *testing.T) {
	d := newDeployment(t)
	stages, site := d.start("serve", "--roles", "stages"), d.start("serve", "--roles", "web").awaitReady()
	r := newReader(t, webOf(site), 1280)
	d.start("fleet", "--nodes", "2", "--history", "6h", "--interval", "1s")
	d.Produce("jobs", "fleet", []byte("not a record"))
	r.visit("", `(?s)Whole cluster.*Partitions`)
	r.visit("health", `(?s)cluster\s+jobs\s+1\s.*keeping up.*never started.*Rejected records.*cluster`)
	stages.stop()
	r.sees(`cluster\s+jobs\s+0\s+[1-9][^\n]*stopped`)
}

func TestTheAPIOverTLSNeedsItsToken(t *testing.T) {
	const token = "a token of some length"
	d := newDeployment(t)
	p := d.start("serve", "--roles", "web", "--web-tls-cert", certificate("server"), "--web-tls-key", certificate("server"), "--web-token-file", secretFile(t, token), "--web-no-local-logins")
	ask := func(args ...string) error {
		return must(clientOf(slices.Concat([]string{"--server", webOf(p)}, args))).Get(t.Context(), "status", new(any))
	}
	trusting := []string{"--server-tls-ca", certificate("ca")}
	if err := ask(append(trusting, "--server-token-file", secretFile(t, token))...); err != nil || !strings.HasPrefix(webOf(p), "https://") {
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
