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
	"gpucast/internal/configs"
	"gpucast/internal/plain"
	"gpucast/internal/request"
	"gpucast/internal/script"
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
	advice.Answer
	Headline string `json:"headline"`
}

func (s *Server) postAdvice(c call) error {
	q, err := readQuestion(c.Request)
	if err != nil {
		return err
	}
	document, err := documentOf(q)
	if err != nil {
		return errorf(http.StatusBadRequest, "%w", err)
	}
	answer, reply, err := s.answer(c, q, document)
	if err != nil {
		return err
	}
	headline := plain.Text(answer.Line())
	switch {
	case accepts(c.Request, client.RecordsType):
		job := document.Parts[document.Main()].Job
		job.Script = ""
		return c.sendRecords(&schemas.Record{Cluster: reply.Cluster, Body: &schemas.Record_Query{Query: &schemas.Query{Job: job}}}, reply)
	case !wantsLine(c.Request):
		return c.sendJSON(adviceMessage{reply.Cluster, answer, headline})
	case headline != "":
		headline += "\n"
	}
	return c.send("text/plain; charset=utf-8", []byte(headline))
}

// answer asks about each part of a document. It also returns the stage's reply on the main one.
func (s *Server) answer(c call, q client.Question, document *request.Document) (advice.Answer, *schemas.Record, error) {
	var replies []*schemas.Record
	var sizings []*schemas.Sizing
	for _, part := range document.Parts {
		reply, err := s.advise(c, q, part.Job)
		if err != nil {
			return advice.Answer{}, nil, err
		}
		replies = append(replies, reply)
		sizings = append(sizings, reply.GetReply().Sizing)
	}
	return advice.On(document, sizings), replies[document.Main()], nil
}

// advise returns the stage's reply about a job, as the caller may have it. A job with no user gets the name of the caller.
// Of the question, only what is not the job's own is used.
func (s *Server) advise(c call, q client.Question, job *schemas.Job) (*schemas.Record, error) {
	clusterName, choices := q.Cluster, q.Choices
	// A join changes what is learned of a user's work, so a token that everyone has will not do for it.
	if isOwner := c.Name != "" && cmp.Or(job.User, c.Name) == c.Name; q.SubmittedAs != "" && !isOwner && c.Role != access.Admin {
		return nil, errorf(http.StatusForbidden, "only the job's owner or an admin may give submitted_as")
	}
	if c.Role == access.Researcher && !slices.Contains([]string{"", c.Name, c.Only}, job.User) {
		return nil, errorf(http.StatusForbidden, "you are %s, and may ask only in that name", c.Name)
	}
	if err := schemas.CheckChoices(choices.Coverage, choices.Headroom); err != nil {
		return nil, errorf(http.StatusBadRequest, "%w", err)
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
	query := &schemas.Query{Id: id, Job: asked, Coverage: choices.Coverage, Headroom: choices.Headroom, RecommendTime: choices.RecommendTime, SubmittedAs: q.SubmittedAs}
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

// documentOf reads the script or manifest, and lays the other fields over it.
func documentOf(q client.Question) (*request.Document, error) {
	syntax, known := map[string]request.Syntax{"": request.Sbatch, "sbatch": request.Sbatch, "pod": request.Pod}[q.Syntax]
	hasText := strings.TrimSpace(q.Script) != "" || len(q.Options) > 0
	if strings.TrimSpace(q.ConfigText) != "" {
		pasted, err := configs.Parse(q.ConfigText, q.Script)
		if err != nil {
			return nil, fmt.Errorf("the config: %w", err)
		}
		q.Config = client.ConfigOf(pasted)
	}
	switch {
	case !known:
		return nil, errors.New("syntax must be sbatch or pod")
	case !slices.Contains([]string{"", "node", "cpu", "gpu"}, q.MemBasis):
		return nil, errors.New("mem_basis must be node, cpu or gpu")
	case q.FieldsOnly && len(q.Options) > 0:
		return nil, errors.New("options do not go with fields_only")
	case !hasText && !q.FieldsOnly && q.Name == "" && q.ScriptHash == "":
		return nil, errors.New("give a script, or at least the job's name")
	case !hasText || q.FieldsOnly:
		job := &schemas.Job{}
		script.Attach(job, q.Script)
		q.Override(job)
		return request.OfJob(job, syntax), nil
	}
	document, err := request.Read([]byte(q.Script), q.Options)
	if err != nil {
		return nil, fmt.Errorf("the script or its options: %w", err)
	}
	for _, part := range document.Parts {
		own := q
		own.User = cmp.Or(q.User, part.Job.User)
		own.Override(part.Job)
	}
	if q.Syntax == "" {
		syntax = document.Syntax
	}
	if q.Resizes() || syntax != document.Syntax {
		return request.OfJob(document.Parts[document.Main()].Job, syntax), nil
	}
	return document, nil
}

// configHeader holds the config of a script that is sent as text.
const configHeader = "Gpucast-Config"

// readQuestion reads a JSON body, or a script with the other fields in the query.
func readQuestion(r *http.Request) (q client.Question, err error) {
	body, err := readBody(r)
	switch {
	case err != nil:
		return q, err
	case isText(r):
		q, err = questionOf(r.URL.RawQuery)
		q.Script = string(body)
		if config := r.Header.Get(configHeader); config != "" && json.Unmarshal([]byte(config), &q.Config) != nil {
			return q, errorf(http.StatusBadRequest, "%s must hold what 'gpucast configs' prints", configHeader)
		}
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
	kinds := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Float64: "a number", reflect.Slice: "a list of strings",
		reflect.Map: "an object", reflect.Struct: "an object",
	}
	return cmp.Or(kinds[t.Kind()], "a whole number within range")
}

// questionOf reads a question's fields from a URL's query, by way of the JSON that would hold them. An empty one is left unset.
func questionOf(query string) (q client.Question, err error) {
	values, err := url.ParseQuery(query)
	if err != nil {
		return q, errorf(http.StatusBadRequest, "the URL's query: %w", err)
	}
	kinds := map[string]reflect.Kind{}
	for _, field := range reflect.VisibleFields(reflect.TypeOf(q)) {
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
