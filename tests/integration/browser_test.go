//go:build integration

package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"gpucast/agents/files"
	"gpucast/internal/app/demo"
	sink "gpucast/sinks/files"
	"gpucast/tests/internal/kit"
	"gpucast/tests/internal/rig"
)

// A view is what a browser makes of the report.
type view struct {
	Text                     string
	Fetched, Planted, Charts int
	Overflows                bool
}

const lookAtPage = `({
	Text: document.body.innerText,
	Fetched: performance.getEntriesByType("resource").length,
	Planted: document.querySelectorAll("script, img, iframe").length,
	Charts: [...document.querySelectorAll("svg.chart")].filter(svg => ["past", "median", "band"].every(name => {
		const box = svg.querySelector("." + name).getBBox();
		return box.width > 0 && box.y >= 0 && box.x + box.width <= 900 && box.y + box.height <= 230;
	})).length,
	Overflows: document.documentElement.scrollWidth > innerWidth,
})`

// look opens an input's report.
func look(t *testing.T, in *files.Input, width int64) view {
	t.Helper()
	dir, ctx := t.TempDir(), rig.NewTab(t)
	must(sink.Write(dir, kit.Collect(t, in), sink.Options{UntilMs: in.Replay(0).UntilMs()}))
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(width, 900), chromedp.Navigate("file://"+filepath.Join(dir, "report.html"))); err != nil {
		t.Fatal(err)
	}
	v := must(chromedp.Run(ctx, chromedp.Evaluate[view](lookAtPage)))
	if v.Fetched > 0 || v.Planted > 0 || v.Overflows {
		t.Errorf("%d resources fetched, %d elements planted, overflows: %t", v.Fetched, v.Planted, v.Overflows)
	}
	rig.ExpectNoSlips(t, v.Text)
	return v
}

func TestBrowserDrawsTheDemosReport(t *testing.T) {
	v := look(t, must(demo.Input()), 1200)
	if v.Charts != 3 {
		t.Errorf("%d charts are drawn", v.Charts)
	}
	for _, want := range []string{"12,380", "What the advice has saved", "The worst over-requests", "By GPU model", "Wait p95", "Same hour yesterday"} {
		if !strings.Contains(v.Text, want) {
			t.Errorf("the page does not show %q", want)
		}
	}
}

func TestBrowserShowsUsersTextAsTextOnAPhone(t *testing.T) {
	const markup = `</svg></table><img src=x onerror=alert(1)>`
	long := strings.Repeat("w", 300)
	v := look(t, kit.Read("job_id,user,name,account,partition,gpu_model,start,end,gpus,mem_request_bytes,peak_mem_bytes\n"+
		"1,"+long+strings.Repeat(","+markup, 4)+",2026-03-02T00:00:00Z,2026-03-02T05:00:00Z,1,9G,1G\n"), 390)
	if n := strings.Count(v.Text, markup); n < 4 || v.Charts != 1 {
		t.Errorf("the text is shown %d times, with %d charts", n, v.Charts)
	}
}
