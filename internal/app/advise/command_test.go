package advise

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"gpucast/sinks/web/client"
)

func TestAServersCardsAreThoseThatAreHealthyAndMeasured(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write([]byte(`{"items": [
{"name": "a", "gpus": [{"uuid": "faulty", "fault": "lost", "capacity_bytes": 80, "used_bytes": 0}, {"uuid": "unmeasured", "capacity_bytes": 80, "used_bytes": null},
  {"uuid": "good", "capacity_bytes": 80, "used_bytes": 30}]},
{"name": "b", "silent": true, "gpus": [{"uuid": "stale", "capacity_bytes": 80, "used_bytes": 0}]}]}`))
	}))
	defer server.Close()
	cards, err := Server{Context: t.Context(), Client: &client.Client{URL: server.URL}}.cards("")
	if err != nil || len(cards) != 1 || fmt.Sprintln(cards[0].Node, cards[0].Index, cards[0].UUID, cards[0].FreeBytes) != "a 2 good 50\n" {
		t.Errorf("got %v and %v", cards, err)
	}
}
