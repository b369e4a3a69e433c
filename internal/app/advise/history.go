package advise

import (
	"cmp"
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
)

// A History is files of past jobs. They are replayed once, when first needed. There may be none.
type History struct {
	Session *session.Session
	Paths   []string
	Options files.Options
	Config  pipeline.Config
	// Reuse, if set, lets a replay be kept for later questions, and an earlier one be used.
	Reuse *Reuse

	outline outline
	// publish sends a record after the replay, and reply is the last that came back.
	publish func(*schemas.Record) error
	reply   *schemas.Record
	// warned says that the user has been told that the history does not know them.
	warned bool
}

// An outline is all that a question needs to know of the files themselves.
type outline struct {
	LastMs   int64
	HasNodes bool
	// Users has each user of each cluster once, in the order of their latest jobs.
	Users []clusterUser
	// Waiting has the ids of the jobs that had not started.
	Waiting []string
	Remarks session.Remarks
}

type clusterUser struct{ Cluster, User string }

func (o *outline) describe(input *files.Input) {
	o.LastMs, o.HasNodes = input.LastMs(), len(input.Nodes) > 0
	listed := map[clusterUser]bool{}
	for _, job := range slices.Backward(input.Jobs) {
		if user := (clusterUser{cmp.Or(job.Cluster, schemas.DefaultName), job.User}); !listed[user] {
			listed[user] = true
			o.Users = append(o.Users, user)
		}
		if job.StartMs == nil && job.EndMs == nil {
			o.Waiting = append(o.Waiting, job.JobId, job.RawId)
		}
	}
	slices.Reverse(o.Users)
}

// needsOnlySizing reports whether placement can be left out of a job's story. The id is "" if no story is wanted.
// Without an inventory there is nothing to place on, and only a job that still waits has a start to expect.
func (o *outline) needsOnlySizing(id string) bool {
	return id == "" || (!o.HasNodes && !slices.Contains(o.Waiting, id))
}

// learn makes the history ready for questions. It gives visit the results about the job with that id, among others.
func (h *History) learn(id string, visit func(*schemas.Record)) error {
	kept := h.Reuse.open(h.Paths, h.Options.Zone)
	if h.resume(kept, id, visit) {
		return nil
	}
	input := &files.Input{}
	err := h.Session.Overhear(&h.outline.Remarks, func() (err error) {
		if len(h.Paths) > 0 {
			input, err = h.Session.Read(h.Paths, h.Options)
		}
		return err
	})
	if err != nil {
		return err
	}
	h.outline.describe(input)
	config := h.Config
	config.SizingOnly = h.outline.needsOnlySizing(id)
	config.Finished = func(publish func(*schemas.Record) error) { h.publish = publish }
	var state pipeline.State
	var results *shelves
	if kept != nil {
		results = newShelves()
		config.Learned = func(learned pipeline.State) { state = learned }
	}
	err = h.Session.Overhear(&h.outline.Remarks, func() error {
		return h.Session.Replay(config, input.Replay(0), func(r *schemas.Record) error {
			if h.publish != nil {
				return h.takeReply(r)
			}
			visit(r)
			return results.add(r)
		})
	})
	if err == nil && kept != nil {
		kept.store(config.SizingOnly, h.outline, state, results)
	}
	return err
}

// resume is [History.learn] from an earlier replay. It reports false, having done nothing, if none will do.
func (h *History) resume(kept *keptReplays, id string, visit func(*schemas.Record)) bool {
	for _, sizingOnly := range []bool{true, false} {
		replay, err := kept.load(sizingOnly, id)
		if err != nil {
			continue
		}
		config := h.Config
		config.SizingOnly = sizingOnly
		h.publish, err = pipeline.Resume(config, replay.state, h.takeReply)
		if err != nil {
			continue
		}
		h.outline = replay.outline
		h.Session.Repeat(h.outline.Remarks)
		for _, r := range replay.results {
			visit(r)
		}
		return true
	}
	return false
}

func (h *History) takeReply(r *schemas.Record) error {
	if r.GetReply() != nil {
		h.reply = r
	}
	return nil
}

func (h *History) resultsOf(cluster, id string) ([]*schemas.Record, error) {
	var records []*schemas.Record
	attempts := map[string]bool{}
	err := h.learn(id, func(r *schemas.Record) {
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
	if h.publish == nil {
		if err := h.learn("", func(*schemas.Record) {}); err != nil {
			return nil, err
		}
	}
	cluster, err := h.clusterOf(job)
	if err != nil {
		return nil, err
	}
	asked := proto.CloneOf(job)
	// Only what ended strictly before a submission counts as its history.
	asked.JobId, asked.SubmitMs = "advice", new(cmp.Or(h.outline.LastMs, time.Now().UnixMilli())+1)
	if err := asked.Validate(); err != nil {
		return nil, fmt.Errorf("the request: %w", err)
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
	if len(h.outline.Users) == 0 && (len(h.Paths) == 0 || h.outline.HasNodes) {
		job.User = ""
		return cmp.Or(job.Cluster, schemas.DefaultName), nil
	}
	cluster := ""
	knowsUser := false
	namesUsers := false
	for _, past := range h.outline.Users {
		if job.Cluster != "" && job.Cluster != past.Cluster {
			continue
		}
		namesUsers = namesUsers || past.User != ""
		if past.User == job.User || !knowsUser {
			cluster, knowsUser = past.Cluster, past.User == job.User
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
