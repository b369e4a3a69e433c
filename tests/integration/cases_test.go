//go:build integration

package integration

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"

	"gpucast/tests/internal/rig"
)

// readerOf serves one folder of files, and opens its dashboard on a narrow screen.
func readerOf(t *testing.T, folder string) *rig.Reader {
	args := append([]string{"run", "--serve", "--listen", "127.0.0.1:0", "--out", t.TempDir()}, must(filepath.Glob("../testdata/dashboard/"+folder+"/*"))...)
	p := (&rig.Deployment{T: t, Binary: rig.GpucastBinary()}).Start(args...)
	t.Cleanup(func() { p.Stop() })
	return rig.NewReader(t, p.Await(`http://\S+/`), 390)
}

// follow opens the first link that a selector finds, and returns the link's text.
func follow(r *rig.Reader, selector, pattern string) string {
	link := must(chromedp.Run(r.Tab, chromedp.Evaluate[[]string](`(a => [a.href, a.innerText])(document.querySelector('`+selector+`'))`)))
	r.Visit(link[0][len(r.URL):], pattern)
	return link[1]
}

func TestDashboardOfABusyClusterPutsWhatMattersFirst(t *testing.T) {
	r := readerOf(t, "busy")
	r.Visit("", `(?s)Now\s+shortage: gpu.*1 urgent.*gpux\s+requested GPUs\s+–.*unknown without an inventory`)
	r.Visit("placement", `Job\s+urgent\s+job 234 has used 76.4 GiB of VRAM`)
	r.Sees(`(?s)2 free.*4 unknown`)
	r.Sees(`(?s)245\s+never fits\s+no node .* 16 GPUs.*250\s+never fits.*247\s+held.*248\s+held\s+QOSMaxGRESPerUser`)
	// Sixty jobs of 3 GPUs cannot all start today on 12.
	r.Sees(`sweep[^\n]*Mon 15 Jun`)
	follow(r, `a[href$="#queue"][href*="queue="]`, `310\s+sweep`)
	r.Visit("placement?partition=a100", `Job\s+warning\s+node a2 has stopped`)
	r.Visit("job?id=234", `(?s)no longer holds.*Used\s+76.4 GiB`)
}

func TestDashboardOfDrainedPartitionsSaysThatTheyAreShort(t *testing.T) {
	r := readerOf(t, "drained")
	r.Visit("", `Next shortage\s+t4\s+requested GPUs\s+0\s[^\n]*now: no node is working\s+l40\s+requested GPUs\s+0\s`)
	r.Sees(`–\s+warnings need node samples`)
}

func TestDashboardOfALateEndHasOnePresentAndShowsWhatWasSkipped(t *testing.T) {
	r := readerOf(t, "late-end")
	r.Visit("?tz=UTC", `(?s)This page stands at Sat 7 Nov 2026 20:00.*peak in 48 h.*in 8 h\s+next likely shortage: t4`)
	r.Visit("partition?partition=a100&tz=UTC", `(?s)Likely Mon 9 Nov 09:00.*At Mon 9 Nov 09:00. Of the extra demand[^\n]*a100-train`)
	r.Visit("health", `(?s)5\s+rows of the files were skipped.*line 11, skipped: submit: "yesterday" is not a time`)

	r.Visit("waste", "By user")
	figure := follow(r, `#users a[href*="sort=gpus"].quiet`, "in all")
	r.Sees(`GPU-hours: ` + regexp.QuoteMeta(figure) + ` in all`)
}
