package web

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gpucast/internal/advice"
	"gpucast/internal/plain"
	"gpucast/internal/units"
	"gpucast/schemas"
	"gpucast/sinks/web/client"
	"gpucast/sinks/web/internal/access"
)

// maxBodyBytes bounds a request's body. Only a script's first 64 KiB are read, but all of it is hashed.
const maxBodyBytes = 1 << 20

func isText(r *http.Request) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // What cannot be read is not text.
	return mediaType == "text/plain"
}

// wantsLine reports whether a request is to be answered with a line of text.
func wantsLine(r *http.Request) bool {
	return (isText(r) || accepts(r, "text/plain")) && !accepts(r, "application/json") && !accepts(r, client.RecordsType)
}

// adviceMessage is the answer of POST /v1/advice.
type adviceMessage struct {
	Cluster string `json:"cluster"`
	advice.Advice
	Headline string `json:"headline"`
}

func (s *Server) postAdvice(c call) error {
	q, err := readQuestion(c.Request)
	if err != nil {
		return err
	}
	job, syntax, err := s.jobOf(q)
	if err != nil {
		return errorf(http.StatusBadRequest, "%w", err)
	}
	reply, err := s.advise(c, q.Cluster, job)
	if err != nil {
		return err
	}
	sizing := reply.GetReply().Sizing
	answer := advice.For(job, sizing, syntax)
	headline := plain.Text(answer.Line())
	switch {
	case accepts(c.Request, client.RecordsType):
		job.Script = ""
		return c.sendRecords(&schemas.Record{Cluster: reply.Cluster, Body: &schemas.Record_Query{Query: &schemas.Query{Job: job}}}, reply)
	case !wantsLine(c.Request):
		return c.sendJSON(adviceMessage{reply.Cluster, answer, headline})
	case headline != "":
		headline += "\n"
	}
	return c.send("text/plain; charset=utf-8", []byte(headline))
}

// advise returns the stage's reply about a job, as the caller may have it. A job with no user gets the name of the caller.
func (s *Server) advise(c call, clusterName string, job *schemas.Job) (*schemas.Record, error) {
	if c.Role == access.Researcher && !slices.Contains([]string{"", c.Name, c.Only}, job.User) {
		return nil, errorf(http.StatusForbidden, "you are %s, and may ask only in that name", c.Name)
	}
	// An admin with no jobs of their own may be asking about a history that names no users.
	if job.User == "" && (c.Role == access.Researcher || s.hasJobs(c.InHistory(c.Name, s.hasJobs))) {
		job.User = c.Name
	}

	// A user whom history has under this very spelling comes from a source that publishes real names.
	key := s.config.Key
	if c.InHistory(job.User, s.hasJobs) == job.User {
		key = nil
	}
	asked := key.Job(job)
	cluster, err := s.clusterToAsk(cmp.Or(clusterName, s.store.ClusterOf(asked.User)))
	if err != nil {
		return nil, err
	}
	nowMs, id := s.nowMs(cluster), rand.Text()
	// Only what ended strictly before a submission counts as its history.
	asked.JobId, asked.SubmitMs = "advice", new(max(nowMs, cluster.TimeMs)+1)
	query := &schemas.Query{Id: id, Job: asked}
	if !s.config.Replay {
		query.DeadlineMs = new(*asked.SubmitMs + schemas.MaxAheadMs)
	}
	began := time.Now()
	reply, err := s.ask(c.Context(), &schemas.Record{
		Cluster: cmp.Or(cluster.Name, clusterName, schemas.DefaultName), TimeMs: nowMs, Body: &schemas.Record_Query{Query: query},
	}, askTimeout)
	if err != nil {
		return nil, err
	}
	s.metrics.advice.Observe(time.Since(began).Seconds())
	shown := proto.CloneOf(reply)
	shown.GetReply().Sizing = c.Sizing(asked.User, reply.GetReply().Sizing)
	return shown, nil
}

// jobOf reads the script or manifest, and lays the other fields over it. It also returns how to spell the answer's lines.
func (s *Server) jobOf(q client.Question) (job *schemas.Job, syntax advice.Syntax, err error) {
	if s.config.ReadManifest != nil {
		job, err = s.config.ReadManifest([]byte(q.Script))
		if err != nil {
			return nil, 0, err
		}
	}
	switch {
	case job != nil && len(q.Options) > 0:
		return nil, 0, errors.New("options are sbatch's, and do not go with a manifest")
	case job != nil:
		q.Syntax, q.User = cmp.Or(q.Syntax, "pod"), cmp.Or(q.User, job.User)
	case strings.TrimSpace(q.Script) != "" || len(q.Options) > 0:
		job, err = s.config.ReadScript(q.Script, q.Options)
		if err != nil {
			return nil, 0, fmt.Errorf("the script or its options: %w", err)
		}
	case q.Name == "" && q.ScriptHash == "":
		return nil, 0, errors.New("give a script, or at least the job's name")
	default:
		job = &schemas.Job{}
	}
	syntax, known := map[string]advice.Syntax{"": advice.Sbatch, "sbatch": advice.Sbatch, "pod": advice.Pod}[q.Syntax]
	if !known {
		return nil, 0, errors.New("syntax must be sbatch or pod")
	}
	q.Override(job)
	return job, syntax, nil
}

// readQuestion reads a JSON body, or a script with the other fields in the query.
func readQuestion(r *http.Request) (q client.Question, err error) {
	body, err := readBody(r)
	switch {
	case err != nil:
		return q, err
	case isText(r):
		q, err = questionOf(r.URL.RawQuery)
		q.Script = string(body)
		return q, err
	case r.URL.RawQuery != "":
		return q, errorf(http.StatusBadRequest, "parameters in the URL go with a script that is sent as Content-Type: text/plain; a JSON body holds its own")
	}
	return decodeQuestion([]byte(plain.Decode(string(body))))
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(r.Body)
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, errorf(http.StatusRequestEntityTooLarge, "the body is over the limit of %s", units.Bytes(maxBodyBytes))
	} else if err != nil {
		return nil, errorf(http.StatusBadRequest, "the body could not be read: %w", err)
	}
	return body, nil
}

func decodeQuestion(data []byte) (q client.Question, err error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&q)
	switch wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err); {
	case isWrongType && wrongType.Field != "":
		return q, errorf(http.StatusBadRequest, "%s must be %s", wrongType.Field, kindOf(wrongType.Type))
	case err != nil && strings.Contains(err.Error(), "unknown field"):
		return q, errorf(http.StatusBadRequest, "%.100s", strings.TrimPrefix(err.Error(), "json: "))
	case err != nil || decoder.More():
		return q, errorf(http.StatusBadRequest, "the body is not one JSON object; to send a script as it is, use Content-Type: text/plain")
	}
	return q, nil
}

func kindOf(t reflect.Type) string {
	kinds := map[reflect.Kind]string{reflect.String: "a string", reflect.Bool: "true or false", reflect.Float64: "a number", reflect.Slice: "a list of strings"}
	return cmp.Or(kinds[t.Kind()], "a whole number within range")
}

// questionOf reads a question's fields from a URL's query, by way of the JSON that would hold them. An empty one is left unset.
func questionOf(query string) (q client.Question, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return q, errorf(http.StatusBadRequest, "the URL's query: %w", err)
	}
	kinds := map[string]reflect.Kind{}
	for field := range reflect.TypeOf(q).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		kinds[name] = field.Type.Kind()
	}
	fields := map[string]any{}
	for name, list := range values {
		switch value := list[len(list)-1]; {
		case kinds[name] == reflect.Slice:
			fields[name] = list
		case value == "":
			fields[name] = nil
		case kinds[name] != reflect.String && json.Valid([]byte(value)):
			fields[name] = json.RawMessage(value)
		default:
			fields[name] = value
		}
	}
	data, err := json.Marshal(fields)
	if err != nil {
		return q, err
	}
	return decodeQuestion(data)
}
