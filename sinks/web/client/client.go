// Package client calls gpucast's HTTP API from Go.
package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"gpucast/internal/netcause"
	"gpucast/internal/plain"
	"gpucast/schemas"
)

// RecordsType is the media type of [schemas.Record] messages, each after its length as a varint.
const RecordsType = "application/x-protobuf"

// CursorHeader leads from one page of records to the next.
const CursorHeader = "Gpucast-Next-Cursor"

const (
	jsonType       = "application/json"
	maxAnswerBytes = 64 << 20
)

// A payload is the body of a request. The zero value is none.
type payload struct {
	mediaType string
	data      []byte
}

// A Client calls one server. It is safe for concurrent use.
type Client struct {
	// URL is where the dashboard is, such as "https://gpucast.example.org".
	URL   string
	Token string
	// HTTP defaults to [http.DefaultClient], which never gives up: give each call's context a deadline.
	HTTP *http.Client
}

// An Error is a server's refusal.
type Error struct {
	Status  int
	Message string `json:"error"`
}

func (e *Error) Error() string {
	return fmt.Sprintf("the server answered %d %s: %s", e.Status, http.StatusText(e.Status), plain.Text(e.Message))
}

// Advise returns the sizing that a job would get if it were submitted now. Its user is a login name.
func (c *Client) Advise(ctx context.Context, job *schemas.Job) (*schemas.Sizing, error) {
	_, sizing, err := c.Ask(ctx, questionOf(job))
	return sizing, err
}

// Reply is [Client.Advise] for a job whose fields are its whole request. It returns the Reply, whose record has its cluster and its time.
func (c *Client) Reply(ctx context.Context, job *schemas.Job, choices Choices) (*schemas.Record, error) {
	q := questionOf(job)
	q.FieldsOnly, q.Choices = true, choices
	_, reply, err := c.ask(ctx, q)
	return reply, err
}

// Ask returns the job that the server made of a question, less its script, and the job's sizing.
// Of a script or manifest with several parts, that is the first with a GPU, or else the first.
func (c *Client) Ask(ctx context.Context, q Question) (*schemas.Job, *schemas.Sizing, error) {
	job, reply, err := c.ask(ctx, q)
	return job, reply.GetReply().GetSizing(), err
}

func (c *Client) ask(ctx context.Context, q Question) (job *schemas.Job, reply *schemas.Record, err error) {
	body, err := json.Marshal(q)
	if err != nil {
		return nil, nil, err
	}
	records, err := c.records(ctx, http.MethodPost, "advice", payload{jsonType, body})
	if err != nil {
		return nil, nil, err
	}
	if len(records) != 2 || records[0].GetQuery().GetJob() == nil || records[1].GetReply().GetSizing() == nil {
		return nil, nil, errors.New("the server's answer holds no sizing")
	}
	return records[0].GetQuery().Job, records[1], nil
}

// Job returns a job's story: for each of its attempts, the earliest first, the latest Attempt and
// then its Sizing, Placement and Warnings, as far as it has them. An empty cluster is any.
func (c *Client) Job(ctx context.Context, cluster, id string) ([]*schemas.Record, error) {
	return c.records(ctx, http.MethodGet, "jobs/"+url.PathEscape(id)+"?cluster="+url.QueryEscape(cluster), payload{})
}

// Results gives visit the latest Attempt, Sizing and Placement of each job that ended from one time until another. It is for admins.
func (c *Client) Results(ctx context.Context, from, to time.Time, visit func(*schemas.Record) error) error {
	query := url.Values{"from": {from.Format(time.RFC3339Nano)}, "to": {to.Format(time.RFC3339Nano)}, "limit": {"1000"}}
	for {
		data, header, err := c.call(ctx, http.MethodGet, "results?"+query.Encode(), RecordsType, payload{})
		if err != nil {
			return err
		}
		if err := eachRecord(data, visit); err != nil || header.Get(CursorHeader) == "" {
			return err
		}
		query.Set("cursor", header.Get(CursorHeader))
	}
}

// Erased is a user, as results spell the name, and the clusters that have forgotten them.
type Erased struct {
	User     string
	Clusters []string
}

// Erase has a user's history forgotten. An empty cluster is every one.
func (c *Client) Erase(ctx context.Context, cluster, user string) (erased Erased, err error) {
	err = c.json(ctx, http.MethodDelete, "users/"+url.PathEscape(user)+"?cluster="+url.QueryEscape(cluster), &erased)
	return erased, err
}

// RequireAdmin fails unless the server shows this caller every user's jobs. A researcher is
// shown their own with no error, so a program that needs all of them should call this first.
func (c *Client) RequireAdmin(ctx context.Context) error {
	var status struct{ Caller struct{ Role, Name string } }
	if err := c.Get(ctx, "status", &status); err != nil {
		return err
	}
	if status.Caller.Role == "researcher" {
		return &Error{http.StatusForbidden, fmt.Sprintf("it shows %s only their own jobs; add that name to its --web-admins, or give --%s", status.Caller.Name, tokenFlag)}
	}
	return nil
}

// PostSamples gives a pilot some encoded records of a node's agent, and returns once they are stored. It needs the agents' token.
func (c *Client) PostSamples(ctx context.Context, records [][]byte) error {
	var body []byte
	for _, record := range records {
		body = protowire.AppendBytes(body, record)
	}
	_, _, err := c.call(ctx, http.MethodPost, "samples", jsonType, payload{RecordsType, body})
	return err
}

// Get decodes the JSON at a path under /v1/, such as "forecasts?partition=gpu".
func (c *Client) Get(ctx context.Context, path string, into any) error {
	return c.json(ctx, http.MethodGet, path, into)
}

func (c *Client) json(ctx context.Context, method, path string, into any) error {
	data, _, err := c.call(ctx, method, path, jsonType, payload{})
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (c *Client) records(ctx context.Context, method, path string, body payload) ([]*schemas.Record, error) {
	data, _, err := c.call(ctx, method, path, RecordsType, body)
	if err != nil {
		return nil, err
	}
	var records []*schemas.Record
	err = eachRecord(data, func(r *schemas.Record) error { records = append(records, r); return nil })
	return records, err
}

func eachRecord(data []byte, visit func(*schemas.Record) error) error {
	for reader := bufio.NewReader(bytes.NewReader(data)); ; {
		r := new(schemas.Record)
		if err := protodelim.UnmarshalFrom(reader, r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("the server's answer is damaged: %w", err)
		}
		if err := visit(r); err != nil {
			return err
		}
	}
}

// call sends a request to a path under /v1/, and returns the answer, which must be of the media type accept.
func (c *Client) call(ctx context.Context, method, path, accept string, body payload) ([]byte, http.Header, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+"/v1/"+path, bytes.NewReader(body.data))
	if err != nil {
		return nil, nil, errors.New("the server's URL is not valid")
	}
	request.Header.Set("Accept", accept)
	if body.mediaType != "" {
		request.Header.Set("Content-Type", body.mediaType)
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	if err != nil {
		return nil, nil, explain(request.URL.Host, err)
	}
	defer response.Body.Close() //nolint:errcheck // It was only read.
	data, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	switch {
	case err != nil:
		return nil, nil, explain(request.URL.Host, err)
	case response.StatusCode != http.StatusOK:
		refusal := &Error{Status: response.StatusCode}
		if json.Unmarshal(data, refusal) != nil || refusal.Message == "" {
			refusal.Message = fmt.Sprintf("%.200s", bytes.TrimSpace(data))
		}
		return nil, nil, refusal
	case !strings.HasPrefix(response.Header.Get("Content-Type"), accept):
		return nil, nil, fmt.Errorf("the server at %s does not answer as gpucast does; a sign-on page may be in the way", request.URL.Host)
	}
	return data, response.Header, nil
}

func explain(host string, err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if cause := netcause.Of(err, "server"); cause != "" {
		err = fmt.Errorf("%s (%w)", cause, err)
	}
	return fmt.Errorf("server at %s: %w", host, err)
}
