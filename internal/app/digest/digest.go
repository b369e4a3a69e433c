// Package digest is the work of `gpucast digest`: it gathers a period's results from files, a pilot's folder or a server, and has them told.
package digest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"gpucast/internal/app/past"
	"gpucast/internal/app/session"
	"gpucast/internal/prices"
	"gpucast/internal/results"
	"gpucast/internal/units"
	"gpucast/schemas"
	sink "gpucast/sinks/digest"
	"gpucast/sinks/digest/send"
	"gpucast/sinks/web/client"
)

// A Job is what to make a digest of, and where it goes.
type Job struct {
	// Server is used unless it is nil.
	Server *client.Client
	Source past.Source
	// SinceMs returns the start of a period that ends at untilMs.
	SinceMs  func(untilMs int64) (int64, error)
	Zone     *time.Location
	Prices   prices.List
	Settings sink.Settings
	Out      string
	// Sender may be nil.
	Sender *send.Sender
}

// Run writes the digest, and sends it if there is a sender.
func (j Job) Run(s *session.Session) error {
	in := sink.Input{Set: &results.Set{}, Zone: j.Zone, Prices: j.Prices}
	gather := j.fromSource
	if j.Server != nil {
		gather = j.fromServer
	}
	if err := gather(s, &in); err != nil {
		return err
	}
	d, err := sink.New(in, j.Settings)
	if err != nil {
		return err
	}
	messages, err := d.Write(j.Out)
	if err != nil {
		return err
	}
	err = s.Print(fmt.Sprintf("%s ended in the period, and %s had findings.\nWrote %s, users.csv and accounts.csv to %s. Start with admins.txt.\n",
		units.Count(d.Totals().Jobs, "job"), units.Count(d.Findings(), "workload"), units.Count(messages, "message"), j.Out))
	if err != nil || j.Sender == nil {
		return err
	}
	result, err := j.Sender.Send(s.Context, d)
	if result.NoAddress > 0 {
		s.Warn("note: %s had no address to go to; see --mail-domain, --mail-users, --mail-leads and --mail-admins", units.Count(result.NoAddress, "message"))
	}
	if !result.IsDue && err == nil {
		s.Warn("note: the outbox has had this period's digest already")
	}
	return errors.Join(err, s.Print(fmt.Sprintf("Sent %s.\n", units.Count(result.Sent, "message"))))
}

func (j Job) periodUntil(untilMs int64) (results.Period, error) {
	fromMs, err := j.SinceMs(untilMs)
	if err == nil && fromMs >= untilMs {
		err = errors.New("--since is after the end of the period")
	}
	return results.Period{FromMs: fromMs, ToMs: untilMs}, err
}

func (j Job) fromSource(s *session.Session, in *sink.Input) error {
	played, err := j.Source.Play(s, in.Set.Add)
	if err != nil {
		return err
	}
	if in.Set.Len() == 0 {
		return errors.New("the input has no jobs")
	}
	// The period runs back from the last forecast, since a few long jobs may end far later. Those count too.
	in.Period, err = j.periodUntil(played.UntilMs)
	in.Period.ToMs = max(played.UntilMs, played.LastEndMs+1)
	in.Notes = played.Notes
	in.Forecasts = results.ForecastScores(in.Set.Series(), in.Set.Demand.History, in.Period)
	in.Ask = played.Ask
	return err
}

func (j Job) fromServer(s *session.Session, in *sink.Input) (err error) {
	ctx := s.Context
	untilMs, err := j.serversEndMs(ctx)
	if err != nil {
		return err
	}
	in.Period, err = j.periodUntil(untilMs)
	if err != nil {
		return err
	}
	from, to := time.UnixMilli(in.Period.FromMs).UTC(), time.UnixMilli(untilMs).UTC()
	if err := j.Server.Results(ctx, from, to, in.Set.Add); err != nil {
		return err
	}
	var savings struct {
		Forecasts []results.ForecastScore
		HeldFrom  *time.Time `json:"held_from"`
	}
	query := url.Values{"from": {from.Format(time.RFC3339Nano)}, "to": {to.Format(time.RFC3339Nano)}}
	if err := j.Server.Get(ctx, "savings?"+query.Encode(), &savings); err != nil {
		return err
	}
	in.Forecasts = savings.Forecasts
	if savings.HeldFrom != nil {
		in.Notes = []string{"The server has dropped jobs to keep within --web-jobs, so it lacks some that ended before " + savings.HeldFrom.In(j.Zone).Format("2 Jan 15:04") + "."}
		s.Note(in.Notes...)
	}
	in.Ask = func(job *schemas.Job) (*schemas.Sizing, error) { return j.ask(ctx, job) }
	return nil
}

// serversEndMs returns the last midnight, so that a timer's runs cover whole days. A server of files ends with those.
func (j Job) serversEndMs(ctx context.Context) (int64, error) {
	var status struct {
		Replay   bool
		Clusters []struct{ Time time.Time }
	}
	if err := j.Server.Get(ctx, "status", &status); err != nil {
		return 0, err
	}
	if !status.Replay {
		year, month, day := time.Now().In(j.Zone).Date()
		return time.Date(year, month, day, 0, 0, 0, 0, j.Zone).UnixMilli(), nil
	}
	var endMs int64
	for _, cluster := range status.Clusters {
		endMs = max(endMs, cluster.Time.UnixMilli()+1)
	}
	return endMs, nil
}

// ask keeps within the server's limit on requests.
func (j Job) ask(ctx context.Context, job *schemas.Job) (*schemas.Sizing, error) {
	for tries := 1; ; tries++ {
		reply, err := j.Server.Reply(ctx, job, client.Choices{})
		var refusal *client.Error
		if tries == 10 || !errors.As(err, &refusal) || refusal.Status != http.StatusTooManyRequests {
			return reply.GetReply().GetSizing(), err
		}
		time.Sleep(time.Second)
	}
}
