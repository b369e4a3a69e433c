//go:build integration

package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"gpucast/internal/testkit/kafkatest"
	"gpucast/sinks/web"
)

// NewTab starts Chromium, which must be on the PATH or named by $CHROMIUM.
func NewTab(t testing.TB) context.Context {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.WSURLReadTimeout(time.Minute))
	if path := os.Getenv("CHROMIUM"); path != "" {
		options = append(options, chromedp.ExecPath(path))
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() { closeTab(); stop(); cancel() })
	return ctx
}

// ExpectNoSlips fails if a page's text shows a formatting mistake.
func ExpectNoSlips(t testing.TB, text string) {
	t.Helper()
	for _, slip := range []string{"NaN", "Inf%", "ZgotmplZ", "<nil>", "%!"} {
		if strings.Contains(text, slip) {
			t.Errorf("the page shows %q", slip)
		}
	}
}

// A Reader is someone with a dashboard open in Chromium.
type Reader struct {
	t   testing.TB
	Tab context.Context
	URL string
}

// NewReader opens a tab, so many pixels wide, for the dashboard at an address.
func NewReader(t testing.TB, url string, width int64) *Reader {
	r := &Reader{t, NewTab(t), strings.TrimSuffix(url, "/") + "/"}
	r.Do(chromedp.EmulateViewport(width, 900))
	return r
}

// Do has the browser take some steps.
func (r *Reader) Do(steps ...chromedp.Action[chromedp.Void]) {
	r.t.Helper()
	if err := chromedp.Do(r.Tab, steps...); err != nil {
		r.t.Fatal(err)
	}
}

// Await waits until an expression's value matches a pattern. The page may be loading meanwhile.
func (r *Reader) Await(expression, pattern string) {
	r.t.Helper()
	kafkatest.Eventually(r.t, func() error {
		text, err := chromedp.Run(r.Tab, chromedp.Evaluate[string](`document.readyState === "complete" ? String(`+expression+`) : "loading"`))
		if err == nil && !regexp.MustCompile(pattern).MatchString(text) {
			err = fmt.Errorf("%s does not match %q:\n%.3000s", expression, pattern, text)
		}
		return err
	})
}

// Sees waits until the page's text matches a pattern.
func (r *Reader) Sees(pattern string) {
	r.t.Helper()
	r.Await(`[...document.querySelectorAll("main, footer, dialog[open]")].map(part => part.innerText).join("\n")`, pattern)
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

// Visit opens a page, checks it, and waits for a pattern in its text.
func (r *Reader) Visit(path, pattern string) {
	r.t.Helper()
	r.Do(chromedp.Navigate(r.URL + path))
	r.Sees(pattern)
	if faults := must(chromedp.Run(r.Tab, chromedp.Evaluate[[]string](faultsOfPage))); len(faults) > 0 {
		r.t.Errorf("/%s: %q", path, faults)
	}
	ExpectNoSlips(r.t, must(chromedp.Run(r.Tab, chromedp.Evaluate[string]("document.body.innerText"))))
}

// ServeSite serves on an address until stop is called.
func ServeSite(t testing.TB, site *web.Server, address string) (served string, stop func()) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- site.Serve(ctx, listener) }()
	stop = sync.OnceFunc(func() { cancel(); check(<-done) })
	t.Cleanup(stop)
	return listener.Addr().String(), stop
}
