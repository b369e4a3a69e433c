package backtest

import (
	"errors"
	"fmt"
	"io"

	"gpucast/agents/files"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/csvout"
	"gpucast/internal/score"
	"gpucast/internal/units"
	"gpucast/schemas"
)

// Wait scores what each job that started was told when it became eligible, for those submitted from fromMs on.
func Wait(in *files.Input, fromMs int64, run Runner) (*Result, error) {
	var waits []score.Wait
	var ids [][2]string
	told := map[string]*schemas.WaitChoice{}
	err := run(pipeline.Config{WaitsOnly: true}, in.Replay(0), func(r *schemas.Record) error {
		if w := r.GetWait(); w != nil && told[w.Id] == nil {
			told[w.Id] = w.Choices[0]
		}
		a := r.GetAttempt()
		if job := a.GetJob(); job.GetStartMs() != 0 && a.PreviousPhase < schemas.Phase_PHASE_RUNNING {
			w := score.Wait{Queue: r.Cluster + "/" + job.HomePartition(), SubmitMs: job.ArrivalMs(), EligibleMs: job.ReadyMs(), StartMs: *job.StartMs}
			// A job that was never seen to wait was expected to start at once.
			w.P50S, w.P90S = float64(told[a.Id].GetP50S()), float64(told[a.Id].GetP90S())
			waits, ids = append(waits, w), append(ids, [2]string{job.JobId, r.Cluster})
			delete(told, a.Id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	s := score.Waits(waits, fromMs)
	if s.Jobs == 0 {
		return nil, errors.New("no job started in the period that is scored")
	}
	row := func(method string, e score.WaitErrors) []string {
		return []string{units.Number(float64(s.Jobs)), method, fmt.Sprintf("%.3f", e.Log2), units.Percent(e.Within)}
	}
	summary := "A wait runs from when the job became eligible. Its log2 error is in doublings, with a minute added to both sides.\n\n" +
		table([]string{"jobs", "method", "log2 error", "within p90"}, row("gpucast", s.Model), row("the partition's last 50 waits", s.Baseline))
	return &Result{Summary: summary, WriteCSV: func(w io.Writer) error {
		out := csvout.New(w, "job_id", "p50_s", "p90_s", "wait_s", "cluster")
		for i, wait := range waits {
			out.Row(ids[i][0], int64(wait.P50S), int64(wait.P90S), int64(wait.Seconds()), ids[i][1])
		}
		return out.Close()
	}}, nil
}
