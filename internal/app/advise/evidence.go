// Package advise is the work of `gpucast advise` and `gpucast explain`: it asks the sizing operator, in a
// replay of files or on a server, and tells its answer.
package advise

import (
	"context"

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
