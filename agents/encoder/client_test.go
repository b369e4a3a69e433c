package encoder

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"gpucast/internal/testkit/encodertest"
	"gpucast/schemas"
)

var startMs = time.Date(2026, 4, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

func load(args ...string) (*Client, error) {
	var f Flags
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.Register(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return f.Load()
}

func newClient(t *testing.T, url string, args ...string) *Client {
	t.Helper()
	c, err := load(append(args, "--encoder-url", url)...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func request(script string) *schemas.Record {
	return &schemas.Record{Cluster: "c", TimeMs: startMs, Body: &schemas.Record_EncodeRequest{
		EncodeRequest: &schemas.EncodeRequest{ScriptHash: schemas.HashScript(script), Script: script},
	}}
}

func requests(scripts ...string) (all []*schemas.Record) {
	for _, script := range scripts {
		all = append(all, request(script))
	}
	return all
}

// lengthsRead returns the length of the text behind each of the test endpoint's encodings.
func lengthsRead(answers []*schemas.Record) (lengths []int) {
	for _, r := range answers {
		vector := r.GetEncoding().Vector
		lengths = append(lengths, int(math.Round(float64(vector[1]/vector[0]*3/4))))
	}
	return lengths
}

func newReplay(t *testing.T, c *Client) *Replay {
	return NewReplay(c, func(text string) { t.Error(text) })
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func expectText(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in: %v", part, got)
		}
	}
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAnAnswerIsAValidEventWithAUnitVector(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{Model: "m", Peaks: func(string) (int64, int64) { return 5, 7 }})
	asked := request("a")
	asked.History = &schemas.History{FromMs: startMs, UntilMs: startMs + 1}
	got := newReplay(t, newClient(t, e.URL)).Answer(t.Context(), []*schemas.Record{asked})
	want := &schemas.Record{Cluster: "c", TimeMs: startMs, History: asked.History, Body: &schemas.Record_Encoding{Encoding: &schemas.Encoding{
		ScriptHash: schemas.HashScript("a"), Model: "m", Vector: []float32{0.6, 0.8}, MemBytes: new(int64(5)), VramBytes: new(int64(7)),
	}}}
	if len(got) != 1 || !proto.Equal(got[0], want) || got[0].Validate() != nil {
		t.Errorf("got %v", got)
	}
}

func TestEachScriptIsSentOnceAndInBatches(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{})
	replay := newReplay(t, newClient(t, e.URL, "--encoder-batch=2"))
	asked := requests("a", "a", "a", "bb", "ccc")
	asked[2].Cluster = "other"
	expect(t, "answers", lengthsRead(replay.Answer(t.Context(), asked)), []int{1, 1, 2, 3})
	expect(t, "later answers", lengthsRead(replay.Answer(t.Context(), requests("bb", " ", "dddd"))), []int{2, 4})
	expect(t, "calls", e.Calls(), [][]string{{"a", "bb"}, {"ccc"}, {"dddd"}})
}

func TestANewModelEmptiesTheCache(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{Model: "old"})
	replay := newReplay(t, newClient(t, e.URL))
	replay.Answer(t.Context(), requests("a"))
	e.Set(encodertest.Behaviour{Model: "new"})
	var models []string
	for _, r := range replay.Answer(t.Context(), requests("a", "bb")) {
		models = append(models, r.GetEncoding().Model)
	}
	expect(t, "models", models, []string{"new", "new"})
}

func TestNoJobBeforeTheCutOffIsAnswered(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{Model: "m", TrainedUntil: "2026-04-01T02:00:00.001+02:00"})
	replay := newReplay(t, newClient(t, e.URL, "--encoder-batch=1"))
	asked := requests("a", "bb", "a", "ccc")
	asked[2].TimeMs++
	expect(t, "answers", lengthsRead(replay.Answer(t.Context(), asked)), []int{1})
	expect(t, "calls", e.Calls(), [][]string{{"a"}})
	expectText(t, replay.Notes(), "m answered 1 of 4 requests", "3 requests came before 2026-04-01T00:00:00Z")
}

func TestARefusedScriptIsShortenedAndHoldsUpNoOther(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{Intercept: func(w http.ResponseWriter, _ *http.Request, texts []string) bool {
		bad := slices.ContainsFunc(texts, func(text string) bool { return len(text) > 1000 || strings.Contains(text, "poison") })
		if bad {
			http.Error(w, `{"error": {"message": "input is too large to process"}}`, http.StatusInternalServerError)
		}
		return bad
	}})
	replay := newReplay(t, newClient(t, e.URL))
	asked := requests("a", "x"+strings.Repeat("é", 1499)+"!", "poison", "bb")
	expect(t, "answers", lengthsRead(replay.Answer(t.Context(), asked)), []int{1, 749, 2})
	calls := e.Calls()
	if !slices.ContainsFunc(calls, func(texts []string) bool { return texts[0] == strings.Repeat("é", 374)+"!" }) {
		t.Error("the script's end was not sent in whole characters")
	}
	expectText(t, replay.Notes(), "answered 3 of 4", "1 request had only the script's end read", "1 request could not be read", "too large to process")
	replay.Answer(t.Context(), asked)
	expect(t, "calls after asking again", len(e.Calls()), len(calls))
}

func TestFaultsOfTheEndpointAreNamedAndNotCached(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{})
	c := newClient(t, e.URL+"?key=hunter2", "--encoder-key-file", writeFile(t, "hunter2\n"))
	for _, fault := range []struct {
		status     int
		body, want string
	}{
		{401, `{"error": {"message": "bad key hunter2"}}`, "401 Unauthorized: bad key REDACTED; see --encoder-key-file"},
		{404, "", "check --encoder-url"},
		{400, `{"message": "no such\nmodel\u001b"}`, "400 Bad Request: no such model�"},
		{503, strings.Repeat("x", 9000), "503 Service Unavailable"},
		{307, "", "redirects are not followed"},
		{200, "<html>", "not a list of embeddings"},
		{200, `{"data": [{"embedding": [[1], [2]]}]}`, "one vector each"},
		{200, `{"data": []}`, "0 embeddings for 1 texts"},
		{200, `{"data": [{"index": 1, "embedding": [1]}]}`, "not numbered from 0"},
		{200, `{"data": [{"embedding": [1, null]}]}`, "holds null"},
		{200, `{"data": [{"embedding": [0, 0]}]}`, "all zeros"},
		{200, `{"data": [{"embedding": [1` + strings.Repeat(",1", schemas.MaxEncodingLength) + `]}]}`, "length is 8193"},
		{200, `{"data": [{"embedding": [1], "mem_bytes": -1}]}`, "mem_bytes is -1"},
		{200, `{"data": [{"embedding": [1]}], "trained_until": "April"}`, "April"},
	} {
		e.Set(encodertest.Failing(fault.status, fault.body))
		err := c.fetch(t.Context(), c.missing(requests("a")))
		expectText(t, err, "encoder at "+e.URL+"/v1/embeddings: ", fault.want)
		if strings.Contains(fmt.Sprint(err), "hunter2") || len(fmt.Sprint(err)) > 600 {
			t.Errorf("it says too much: %v", err)
		}
	}
	e.Set(encodertest.Behaviour{Intercept: func(_ http.ResponseWriter, r *http.Request, _ []string) bool {
		expect(t, "key", r.Header.Get("Authorization"), "Bearer hunter2")
		return false
	}})
	expect(t, "answers afterwards", lengthsRead(newReplay(t, c).Answer(t.Context(), requests("a"))), []int{1})
}

func TestABatchThatTimesOutIsHalved(t *testing.T) {
	e := encodertest.Start(t, encodertest.Behaviour{Intercept: func(_ http.ResponseWriter, r *http.Request, _ []string) bool {
		<-r.Context().Done()
		return true
	}})
	c, asked := newClient(t, e.URL, "--encoder-timeout=20ms"), requests("a", "b", "c", "d", "e")
	for _, want := range []int{2, 1, 1} {
		expectText(t, c.fetch(t.Context(), c.missing(asked)), "no answer within 20ms; see --encoder-timeout")
		expect(t, "next batch", len(c.missing(asked)), want)
	}
}

func TestAReplayGoesOnWithoutADeadEndpoint(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	t.Parallel()
	e := encodertest.Start(t, encodertest.Failing(http.StatusBadGateway, ""))
	var warnings []string
	replay := NewReplay(newClient(t, e.URL), func(text string) { warnings = append(warnings, text) })
	for _, script := range []string{"a", "b"} {
		expect(t, "answers", len(replay.Answer(t.Context(), requests(script))), 0)
	}
	expect(t, "calls and warnings", []int{len(e.Calls()), len(warnings)}, []int{replayTries, 1})
	expectText(t, warnings, "built-in encoder alone", "502")
	expectText(t, replay.Notes(), "answered 0 of 2 requests", "2 requests came after the endpoint had failed")
}

func TestTLSNeedsAKnownAuthority(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"data": [{"embedding": [1]}]}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	expectText(t, newClient(t, server.URL).probe(t.Context()), "--encoder-tls-ca")
	authority := writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	expect(t, "error", newClient(t, server.URL, "--encoder-tls-ca", authority).probe(t.Context()), nil)
}

func TestTheURLMayBeGivenInAnyUsualForm(t *testing.T) {
	for given, want := range map[string]string{
		"http://h:1": "http://h:1/v1/embeddings", "http://h/v1/": "http://h/v1/embeddings", "https://h/v1/embeddings": "https://h/v1/embeddings",
		"http://[::1]:1/llm": "http://[::1]:1/llm/v1/embeddings", "http://h/api/embeddings/": "http://h/api/embeddings",
	} {
		expect(t, given, newClient(t, given).Endpoint(), want)
	}
}

func TestTheCacheIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	var c cache
	large := reading{encoding: &schemas.Encoding{Vector: make([]float32, schemas.MaxEncodingLength)}}
	const most = 2 * generationBytes / (4 * schemas.MaxEncodingLength)
	c.put("used", large)
	for i := range 3 * most {
		c.put(strconv.Itoa(i), large)
		if _, ok := c.get("used"); !ok || len(c.recent)+len(c.older) > most {
			t.Fatalf("after %d it holds %d, and the used one: %v", i, len(c.recent)+len(c.older), ok)
		}
	}
}
