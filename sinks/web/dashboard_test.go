package web

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gpucast/internal/kafka/lag"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const asBrowser = "Accept: text/html"

var (
	tags  = regexp.MustCompile(`<[^>]*>`)
	links = regexp.MustCompile(`<a [^>]*href="([^"#]+)`)
	slips = regexp.MustCompile(`NaN|[+-]Inf|ZgotmplZ|<nil>|%!|0xc0`)
)

// textOf returns a page's words, with one space between them.
func textOf(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(page, " "))), " ")
}

// shows wants a page to hold each text, or to lack those that start with "!".
func (s *site) shows(target string, texts ...string) {
	s.t.Helper()
	page := textOf(s.expect(http.StatusOK, "", "GET "+target, ""))
	for _, text := range texts {
		if text, lacks := strings.CutPrefix(text, "!"); strings.Contains(page, text) == lacks {
			s.t.Errorf("%s: should hold %q: %t\n%.3000s", target, text, !lacks, page)
		}
	}
}

// crawl follows links from the overview, and returns the pages by their addresses. It takes a few of each kind.
func (s *site) crawl(headers ...string) map[string]string {
	s.t.Helper()
	pages, ofKind := map[string]string{}, map[string]int{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		target := "/" + strings.TrimPrefix(queue[0], "./")
		kind, _, _ := strings.Cut(target, "=")
		if pages[target] != "" || ofKind[kind] == 8 || strings.HasPrefix(target, "/v1/") {
			continue
		}
		ofKind[kind]++
		pages[target] = s.expect(http.StatusOK, "</html>", "GET "+target, "", headers...)
		if slip := slips.FindString(html.UnescapeString(pages[target])); slip != "" {
			s.t.Errorf("%s holds %q", target, slip)
		}
		for _, link := range links.FindAllStringSubmatch(pages[target], -1) {
			queue = append(queue, html.UnescapeString(link[1]))
		}
	}
	return pages
}

func TestEveryLinkLeadsToAPage(t *testing.T) {
	pages := newSite(t, "--web-rate=0").crawl()
	for _, want := range []string{"/waste?sort=gpus", "/node?name=n0", "/partition?metric=requested_gpus&partition=gpu", "/advise", "/health"} {
		if pages[want] == "" {
			t.Errorf("nothing leads to %s", want)
		}
	}
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	s := emptySite(t)
	s.crawl()
	s.shows("/", "No results yet", "gpucast import")
	s.shows("/partition", "no forecast yet")
	s.shows("/jobs", "There are no jobs yet")
	s.shows("/waste", "No job has ended")
	s.shows("/placement", "There is no inventory", "No job is waiting")
}

func TestAResearchersPagesHoldNothingOfOthers(t *testing.T) {
	s := newSite(t, "--web-proxies=127.0.0.1", "--web-admins=root", "--web-users-file=<ann", "--web-rate=0")
	const bob = "X-Forwarded-User: bob"
	s.Add(&schemas.Record{Body: &schemas.Record_Rejected{Rejected: &schemas.Rejected{Reason: "ann's job is wrong"}}})
	anns := regexp.MustCompile(`\bann\b|` + siteKey.User("ann") + `|job 2 is idle|id=lab%2F\d*[02468]%2F`)
	pages := s.crawl(bob)
	for _, target := range []string{"/jobs?user=ann", "/jobs?q=" + siteKey.User("ann")[:6]} {
		_, pages[target], _ = strings.Cut(s.expect(http.StatusOK, "", "GET "+target, "", bob), "</form>")
		pages[target] = strings.ReplaceAll(pages[target], "user=ann", "")
	}
	for target, page := range pages {
		if found := anns.FindString(page); found != "" {
			t.Errorf("bob sees %q on %s", found, target)
		}
	}
	s.expect(http.StatusNotFound, "not among the latest that you may see", "GET /job?id=2", "", bob)
	s.expect(http.StatusOK, "only in that name", "POST /advise", "user=ann&script=true", bob)
	for _, target := range []string{"/jobs", "/jobs?q=ann", "/waste", "/job?id=2", "/placement", "/node?name=n0", "/health"} {
		if page := s.expect(http.StatusOK, "", "GET "+target, "", "X-Forwarded-User: root"); !anns.MatchString(page) || strings.Contains(textOf(page), siteKey.User("ann")) {
			t.Errorf("on %s, an admin does not see ann's, or not by name", target)
		}
	}
}

func TestJobsAreFoundAndTheirWasteIsSummed(t *testing.T) {
	s := newSite(t)
	s.shows("/jobs", " 59 train", " 10 train", "! 9 train", "Older")
	s.shows("/jobs?after="+url.QueryEscape(s.store.Job(fmt.Sprintf("lab/10/%d/0", startMs+10*schemas.HourMs)).Cursor().String()), " 9 train", "! 10 train", "!Older")
	s.shows("/jobs?q=bob", " 59 train", "! 58 train")
	s.shows("/jobs?q=nothing", "No job matches")
	s.shows("/job?id=58", "Requested 200 GiB", "Used 10 GiB", "Ran 30 min", "its own earlier runs", "#SBATCH --mem=1")
	// Each ran 30 half hours with 200 GiB. Nothing measured their GPUs.
	s.shows("/waste", "ann 30 15 15 2,850 95% bob 30 15 15 1,650 55%", "– of the measured GPU time", "!Idle GPU-hours", "job 2 is idle")
	s.shows("/jobs?sort=ram&user=ann", "30 jobs. Unused RAM, GiB-hours: 2,850 in all")
	s.shows("/waste?from=2026-03-03&to=2026-03-03", "ann 12 6 6 1,140 95%")
	s.shows("/waste?days=1", "!no job that ended before", " 12 6 6 1,140 95%")
}

// addHours gives the partition "p" three days of demand that rises by 1 each hour. Each forecast is 2 too
// high, within a band of 3 either way, and gives a shortage an even chance 5 hours ahead.
func (s *site) addHours() {
	series := &schemas.Series{Partition: "p", Metric: schemas.Metric_METRIC_REQUESTED_GPUS}
	for hour := range 72 {
		atMs := startMs + int64(hour+1)*schemas.HourMs
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: atMs, Body: &schemas.Record_DemandWindow{DemandWindow: &schemas.DemandWindow{Series: series, Value: new(float64(hour)), Capacity: new(80.0)}}})
		f := &schemas.Forecast{
			Series: series, StepMs: schemas.HourMs, ObservedSteps: int64(hour + 1), Capacity: new(80.0), LastValue: new(float64(hour)),
			Primitives: []*schemas.Primitive{{Description: "steady ramp", Shape: []float32{-1, 0, 1}, Activation: 3, Usage: 0.25}},
			Spectrum:   []*schemas.Period{{Hours: 168, Amplitude: 1}, {Hours: 24, Amplitude: 7, Share: 0.6}},
		}
		for step := range 48 {
			median := float64(hour + 1 + step + 2)
			f.P10, f.P50, f.P90 = append(f.P10, median-3), append(f.P50, median), append(f.P90, median+3)
			f.OverCapacityChance = append(f.OverCapacityChance, min(1, float64(step)/10))
		}
		f.Components, f.DominantPeriods = []*schemas.Component{{Name: "level", Description: "the trend", Values: f.P50}}, f.Spectrum[1:]
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: atMs, Body: &schemas.Record_Forecast{Forecast: f}})
	}
}

func TestAPartitionShowsItsOutlookReasonsAndAccuracy(t *testing.T) {
	s := emptySite(t)
	s.addHours()
	s.shows("/", "p requested GPUs 80 71 121 118 to 124 Fri 23:00 likely Thu 5 Mar 06:00 (60%)", "time, UTC")
	s.shows("/?tz=Asia/Kolkata", "likely Thu 5 Mar 11:30", "time, Asia/Kolkata")
	s.expect(http.StatusOK, "likely Wed 4 Mar 22:00", "GET /", "", "Cookie: gpucast-tz=America/Los_Angeles")
	s.shows("/partition", "the trend +80", "steady ramp", "25% of hours", "24 h ±7 60%", "1 h 2 1 24 100% 48 6 h 2 6 24 100% 43 24 h 2 24 24 100% 25 1 to 24 h 2 12.5 24 100% 600")
}

func TestWithoutAnInventoryNoShortageIsRuledOut(t *testing.T) {
	s, steps := emptySite(t), []float64{5}
	s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Forecast{Forecast: &schemas.Forecast{
		Series: &schemas.Series{Metric: schemas.Metric_METRIC_REQUESTED_GPUS}, StepMs: schemas.HourMs, P10: steps, P50: steps, P90: steps,
	}}})
	s.shows("/", "– shortages are unknown without an inventory", "! of –")
	s.shows("/partition", "unknown without an inventory", "! of –")
}

func TestTheQueueIsInOrderOfExpectedStart(t *testing.T) {
	s := emptySite(t)
	for id, p := range map[string]*schemas.Placement{
		"late":    {Verdict: schemas.Verdict_VERDICT_WAIT, ExpectedStartMs: new(startMs + 2*schemas.HourMs)},
		"soon":    {Verdict: schemas.Verdict_VERDICT_WAIT, ExpectedStartMs: new(startMs + schemas.HourMs)},
		"too-big": {Verdict: schemas.Verdict_VERDICT_NEVER_FITS, Reasons: []string{"no node has 9 GPUs"}},
		"placed":  {Verdict: schemas.Verdict_VERDICT_PLACED, Slots: []*schemas.Slot{{Node: "n1", Gpus: []int32{2, 3}}}},
	} {
		p.Id, p.Need = id, &schemas.Need{}
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{
			Id: id, Phase: schemas.Phase_PHASE_PENDING, Job: &schemas.Job{JobId: id, SubmitMs: new(startMs)},
		}}})
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Placement{Placement: p}})
	}
	page := textOf(s.do("GET /placement", "").Body.String())
	if !regexp.MustCompile(`too-big .* no node has 9 GPUs .*placed .* n1\[2,3\] .*soon .* Mon 2 Mar 01:00 .*late .* Mon 2 Mar 02:00 `).MatchString(page) {
		t.Error(page)
	}
}

func TestAJobWhoseEndWasNeverSeenStopsCounting(t *testing.T) {
	s := newSite(t)
	for id, untilMs := range map[string]*int64{"lost": new(startMs + schemas.HourMs), "watched": nil} {
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{
			Id: id, Phase: schemas.Phase_PHASE_RUNNING, KnownUntilMs: untilMs, Job: &schemas.Job{JobId: id, StartMs: new(startMs)},
		}}})
	}
	s.shows("/", "1 job running")
	s.shows("/job?id=lost", "last seen running", "So far 60 min")
}

func TestSeveralClustersKeepToTheirOwnPages(t *testing.T) {
	s := emptySite(t)
	for cluster, atMs := range map[string]int64{"abandoned": startMs - schemas.DayMs, "east": startMs, "west": startMs + 1} {
		s.Add(&schemas.Record{Cluster: cluster, TimeMs: atMs, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{Id: cluster + "1"}}})
	}
	s.shows("/placement", "east1", "!west1")
	s.expect(http.StatusOK, `href="node?cluster=west&amp;name=west1"`, "GET /placement?cluster=west", "")
}

func TestALargeClusterIsMappedWholeAndListedByThePage(t *testing.T) {
	s := emptySite(t)
	for i := range 450 {
		gpus := []*schemas.GpuState{{}, {}}
		if i == 449 {
			gpus[1].Fault = "fell off the bus"
		}
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_NodeState{NodeState: &schemas.NodeState{Id: fmt.Sprint("n", i), Gpus: gpus}}})
	}
	s.shows("/placement", "450 nodes", "899 free", "1 faulty", " n8 n9 n10 ", " n199 ", "! n200 ")
	s.shows("/placement?page=7", "Nodes 401 to 450", " n449 ", "!Next")
	s.shows("/placement?state=faulty", "1 node ", " n449 ")
	s.shows("/node?name=n449", "faulty: fell off the bus")
	s.expect(http.StatusOK, `<path class="faulty" d="M49 2h.8"/>`, "GET /placement", "")
}

func TestTheAdvisePageAnswersOrKeepsTheScript(t *testing.T) {
	s := newSite(t)
	form := url.Values{"user": {"ann"}, "script": {strings.ReplaceAll(trainScript, "\n", "\r\n")}, "options": {"--mem=64G -c 2"}}
	if page := textOf(s.expect(http.StatusOK, "", "POST /advise", form.Encode())); !regexp.MustCompile(`Requested 64 GiB Predicted (9\.|10)`).MatchString(page) {
		t.Error(page)
	}
	form.Set("user", "anne")
	s.expect(http.StatusOK, "Is that their login name?", "POST /advise", form.Encode())
	form.Set("options", "--mem=lots")
	if page := s.expect(http.StatusOK, "the script or its options", "POST /advise", form.Encode()); !strings.Contains(page, "train.py\n</textarea>") {
		t.Error("the script is lost")
	}
}

func TestAManifestIsAnsweredInItsOwnSyntax(t *testing.T) {
	s := newSite(t)
	const pod = "kind: Pod\nmetadata: {namespace: ann, name: train}\nspec: {containers: [{name: c, command: [python, /home/ann/train.py], resources: {limits: {memory: 200Gi, nvidia.com/gpu: 1}}}]}\n"
	s.expect(http.StatusOK, "Replace line 3 with", "POST /advise", url.Values{"script": {pod}}.Encode())
	s.expect(http.StatusOK, `"lines":["resources:"`, "POST /v1/advice", string(must(json.Marshal(map[string]string{"script": pod}))))
	s.expect(http.StatusBadRequest, "do not go with a manifest", "POST /v1/advice", `{"script":"kind: Pod","options":["--mem=1G"]}`)
}

func TestAKilledJobIsToldToAskForMore(t *testing.T) {
	s := emptySite(t)
	for id, want := range map[string]string{"7": "#SBATCH --mem=1", "0b9c1e52-7c0e-4f6a-9d53-2f1a6c8e4b77": "resources: requests: memory: 1"} {
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Attempt{Attempt: &schemas.Attempt{Id: id, Phase: schemas.Phase_PHASE_FINAL, Job: &schemas.Job{
			JobId: id, RawId: id, StartMs: new(startMs), EndMs: new(startMs), State: schemas.StateOutOfMemory, MemRequestBytes: new(8 * units.GiB),
		}}}})
		s.Add(&schemas.Record{Cluster: "lab", TimeMs: startMs, Body: &schemas.Record_Sizing{Sizing: &schemas.Sizing{Id: id, Mem: &schemas.Estimate{RecommendedBytes: new(2 * units.GiB)}}}})
		s.shows("/job?id="+id, "out of memory", "Ask for: "+want)
	}
}

func TestHealthShowsWhatIsBehindSilentOrRejected(t *testing.T) {
	s := newSite(t)
	s.Add(&schemas.Record{Cluster: "lab", Body: &schemas.Record_Rejected{Rejected: &schemas.Rejected{Stage: "cluster", Reason: "gpus is -1"}}})
	s.config.Troubles = func() []string { return []string{"clickhouse: no answer"} }
	s.config.Lags = func() ([]lag.Reader, error) {
		return []lag.Reader{{Group: "usage", Ran: true, Processes: 2, Waiting: 1200, Age: time.Minute}, {Group: "cluster", Ran: true}, {Group: "topics"}}, nil
	}
	s.shows("/health", "clickhouse: no answer", "usage 2 1,200 60 s behind", "cluster 0 0 0 s stopped", "never started", "n0 60 min ago", "cluster gpus is -1")
	s.shows("/jobs", "clickhouse: no answer")
	s.config.Lags = func() ([]lag.Reader, error) { return nil, errors.New("no broker") }
	s.shows("/health", "could not be measured: no broker")
	s.config.Troubles, s.config.Replay = nil, false
	s.shows("/", "The latest result is from", "no current forecast")
}

func TestWrongAddressesGetAPageThatSaysWhy(t *testing.T) {
	s := newSite(t)
	for target, want := range map[string]string{
		"/partition?partition=x": "no such partition", "/node?name=x": "no such node", "/job": "not among the latest",
		"/?cluster=x": "cluster named", "/a/b": `href="../dashboard.css`,
	} {
		s.expect(http.StatusNotFound, want, "GET "+target, "", asBrowser)
	}
	s.expect(http.StatusBadRequest, "not a time zone", "GET /?tz=Mars", "", asBrowser)
	s.expect(http.StatusOK, "Times are in UTC", "GET /jobs?after=x&phase=", "", "Cookie: gpucast-tz=Mars")
}

func TestAPageIsSentAgainOnlyWhenItMayHaveChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, tag := emptySite(t), ""
		var codes []int
		for _, change := range []func(){func() {}, func() {}, s.addTrouble, func() {}, func() { time.Sleep(redrawEvery) }} {
			change()
			response := s.do("GET /", "", "If-None-Match: "+tag)
			codes, tag = append(codes, response.Code), response.Header().Get("ETag")
		}
		if !slices.Equal(codes, []int{200, 304, 200, 304, 200}) {
			t.Error(codes)
		}
	})
}

func TestRefreshingAnEndedJobsPageSeldomAsksTheStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		tag := ""
		refresh := func(when string, wantStatus, wantQuestions int) {
			t.Helper()
			response := s.do("GET /job?id=58", "", "If-None-Match: "+tag)
			tag = response.Header().Get("ETag")
			if response.Code != wantStatus || len(s.asked) != wantQuestions {
				t.Errorf("%s: got %d after %d questions, want %d after %d", when, response.Code, len(s.asked), wantStatus, wantQuestions)
			}
		}
		refresh("at first", http.StatusOK, 1)
		s.addTrouble()
		time.Sleep(redrawEvery)
		refresh("after other jobs' results", http.StatusNotModified, 1)
		s.Add(s.store.Job(fmt.Sprintf("lab/58/%d/0", startMs+58*schemas.HourMs)).Attempt)
		refresh("after a result of its own", http.StatusOK, 2)
		time.Sleep(askAgainEvery)
		refresh("a minute later", http.StatusOK, 3)
	})
}
