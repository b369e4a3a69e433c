// Package advise is the work of `gpucast advise` and `gpucast explain`: it asks the sizing operator, in a
// replay of files or on a server, and tells its answer.
package advise

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gpucast/agents/files"
	"gpucast/internal/advice"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/app/session"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
)

// Evidence is where past jobs are to be had: a [Server] or a [History].
type Evidence interface {
	// ask returns the operator's reply on a job, as if it were submitted now. It may change the job's user to none.
	ask(job *schemas.Job) (*schemas.Record, error)
	// resultsOf returns the results that are about a job. It must come before any question.
	resultsOf(cluster, id string) ([]*schemas.Record, error)
}

// A Server has the evidence of a running gpucast.
type Server struct {
	Context context.Context
	Client  *client.Client
	Choices client.Choices
}

func (s Server) ask(job *schemas.Job) (*schemas.Record, error) {
	return s.Client.Reply(s.Context, job, s.Choices)
}

func (s Server) resultsOf(cluster, id string) ([]*schemas.Record, error) {
	return s.Client.Job(s.Context, cluster, id)
}

// A History is files of past jobs. They are replayed once, when first needed. There may be none.
type History struct {
	Session *session.Session
	Paths   []string
	Options files.Options
	Config  pipeline.Config

	input *files.Input
	// publish sends a record after the replay, and reply is the last that came back.
	publish func(*schemas.Record) error
	reply   *schemas.Record
	// warned says that the user has been told that the history does not know them.
	warned bool
}

func (h *History) read() (err error) {
	switch {
	case h.input != nil:
	case len(h.Paths) == 0:
		h.input = &files.Input{}
	default:
		h.input, err = h.Session.Read(h.Paths, h.Options)
	}
	return err
}

func (h *History) replay(sink func(*schemas.Record)) error {
	h.Config.Finished = func(publish func(*schemas.Record) error) { h.publish = publish }
	return h.Session.Replay(h.Config, h.input.Replay(0), func(r *schemas.Record) error {
		if r.GetReply() != nil {
			h.reply = r
		}
		sink(r)
		return nil
	})
}

func (h *History) resultsOf(cluster, id string) ([]*schemas.Record, error) {
	if err := h.read(); err != nil {
		return nil, err
	}
	var records []*schemas.Record
	attempts := map[string]bool{}
	// Without an inventory there is nothing to place on, and only a job that still waits has a start to expect.
	h.Config.SizingOnly = len(h.input.Nodes) == 0 && !slices.ContainsFunc(h.input.Jobs, func(job *schemas.Job) bool {
		return (job.JobId == id || job.RawId == id) && job.StartMs == nil && job.EndMs == nil
	})
	err := h.replay(func(r *schemas.Record) {
		job := r.GetAttempt().GetJob()
		if job != nil && (job.JobId == id || job.RawId == id) && (cluster == "" || cluster == r.Cluster) {
			attempts[r.GetAttempt().Id] = true
		}
		if attempts[advice.AttemptOf(r)] {
			records = append(records, r)
		}
	})
	return records, err
}

func (h *History) ask(job *schemas.Job) (*schemas.Record, error) {
	if err := h.read(); err != nil {
		return nil, err
	}
	cluster, err := h.clusterOf(job)
	if err != nil {
		return nil, err
	}
	asked := proto.CloneOf(job)
	// Only what ended strictly before a submission counts as its history.
	asked.JobId, asked.SubmitMs = "advice", new(cmp.Or(h.input.LastMs(), time.Now().UnixMilli())+1)
	if err := asked.Validate(); err != nil {
		return nil, fmt.Errorf("the request: %w", err)
	}
	if h.publish == nil {
		h.Config.SizingOnly = true
		if err := h.replay(func(*schemas.Record) {}); err != nil {
			return nil, err
		}
	}
	h.reply = nil
	query := &schemas.Query{Id: asked.JobId, Job: asked}
	err = h.publish(&schemas.Record{Cluster: cluster, TimeMs: *asked.SubmitMs, Body: &schemas.Record_Query{Query: query}})
	if err == nil && h.reply == nil {
		err = errors.New("the question was rejected")
	}
	if time.Now().UnixMilli()-*asked.SubmitMs > schemas.HourMs {
		for _, wait := range h.reply.GetReply().GetSizing().GetWaits() {
			wait.AsOfMs = asked.SubmitMs
		}
	}
	return h.reply, err
}

// clusterOf returns the cluster that is meant: that of the user's latest job. It takes the user off a job if the history names none.
func (h *History) clusterOf(job *schemas.Job) (string, error) {
	if len(h.input.Jobs) == 0 && (len(h.Paths) == 0 || len(h.input.Nodes) > 0) {
		job.User = ""
		return cmp.Or(job.Cluster, schemas.DefaultName), nil
	}
	cluster := ""
	knowsUser := false
	namesUsers := false
	for _, past := range h.input.Jobs {
		at := cmp.Or(past.Cluster, schemas.DefaultName)
		if job.Cluster != "" && job.Cluster != at {
			continue
		}
		namesUsers = namesUsers || past.User != ""
		if past.User == job.User || !knowsUser {
			cluster, knowsUser = at, past.User == job.User
		}
	}
	switch {
	case cluster == "" && job.Cluster != "":
		return "", fmt.Errorf("the history has no jobs of cluster %q", job.Cluster)
	case cluster == "":
		return "", errors.New("the history has no jobs")
	case !namesUsers:
		job.User = ""
	case !knowsUser && !h.warned:
		h.warned = true
		h.Session.Warn("note: the history has no job of user %q; --user names another", job.User)
	}
	return cluster, nil
}
