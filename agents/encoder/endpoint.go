package encoder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"gpucast/internal/netcause"
	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/schemas"
)

const (
	// answerBytesPerText has room for the longest vector, indented and with every digit.
	answerBytesPerText = 64 * schemas.MaxEncodingLength
	maxModelBytes      = 255
	maxQuotedRunes     = 200
)

// An endpoint is an OpenAI-compatible /v1/embeddings.
type endpoint struct {
	http       *http.Client
	url        *url.URL
	model, key string
}

// An answer has an encoding for each text, in order, less the script's hash.
type answer struct {
	model model
	items []*schemas.Encoding
}

// A model is what answered. Its cut-off is 0 unless it was trained on a site's jobs.
type model struct {
	name           string
	length         int
	trainedUntilMs int64
}

// A refusal is a failure that one of the texts may have caused. For a text that
// is too long, vLLM answers 400 and llama.cpp 400 or 500.
type refusal struct{ error }

// response is OpenAI's form, with the cut-off and the peaks that gpucast-encoder adds.
type response struct {
	Model        string    `json:"model"`
	TrainedUntil time.Time `json:"trained_until"`
	Data         []struct {
		Index     int        `json:"index"`
		Embedding []*float64 `json:"embedding"`
		MemBytes  *int64     `json:"mem_bytes"`
		VramBytes *int64     `json:"vram_bytes"`
	} `json:"data"`
}

// String leaves out the query, where some services take a key.
func (e endpoint) String() string { return e.url.Scheme + "://" + e.url.Host + e.url.EscapedPath() }

// call embeds texts. Its errors name the endpoint and the likely cause.
func (e endpoint) call(ctx context.Context, texts []string) (answer, error) {
	var a answer
	body, err := e.post(ctx, texts)
	if err == nil {
		a, err = e.parse(body, len(texts))
		if err != nil {
			err = refusal{err}
		}
	}
	if err != nil {
		return a, fmt.Errorf("encoder at %s: %w", e, err)
	}
	return a, nil
}

func (e endpoint) post(ctx context.Context, texts []string) ([]byte, error) {
	body, err := json.Marshal(struct {
		Model  string   `json:"model,omitempty"`
		Input  []string `json:"input"`
		Format string   `json:"encoding_format"`
	}{e.model, texts, "float"})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if e.key != "" {
		request.Header.Set("Authorization", "Bearer "+e.key)
	}
	// With no value this is not sent. It lets the client try again when the server has closed an idle connection.
	request.Header["Idempotency-Key"] = nil
	reply, err := e.http.Do(request)
	if err != nil {
		return nil, e.explain(errors.Unwrap(err))
	}
	defer reply.Body.Close() //nolint:errcheck // It was only read.
	body, err = io.ReadAll(io.LimitReader(reply.Body, int64(len(texts))*answerBytesPerText))
	if err != nil {
		return nil, e.explain(err)
	}
	return body, e.checkStatus(reply.StatusCode, body)
}

var errSlow = errors.New("see --encoder-timeout")

func (e endpoint) explain(err error) error {
	if os.IsTimeout(err) {
		return fmt.Errorf("it gave no answer within %s; %w", e.http.Timeout, errSlow)
	}
	if cause := netcause.Of(err, "encoder"); cause != "" {
		return fmt.Errorf("%s (%w)", cause, err)
	}
	return err
}

func (e endpoint) checkStatus(status int, body []byte) error {
	if status == http.StatusOK {
		return nil
	}
	said := strings.TrimSpace(fmt.Sprintf("it answered %d %s", status, http.StatusText(status)))
	if message := e.message(body); message != "" {
		said += ": " + message
	}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return refusal{errors.New(said)}
	case http.StatusUnauthorized, http.StatusForbidden:
		said += "; see --encoder-key-file"
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		said += "; check --encoder-url and --encoder-model"
	}
	if status/100 == 3 {
		said += "; redirects are not followed, so give the final URL"
	}
	return errors.New(said)
}

// message returns the start of what an error's body says, without the key, which some servers repeat.
func (e endpoint) message(body []byte) string {
	var form struct {
		Error   struct{ Message string }
		Message string
	}
	_ = json.Unmarshal(body, &form) // Any other body is quoted as it is.
	text := cmp.Or(form.Error.Message, form.Message, string(body))
	if e.key != "" {
		text = strings.ReplaceAll(text, e.key, script.Mark)
	}
	return plain.Text(fmt.Sprintf("%.*s", maxQuotedRunes, strings.Join(strings.Fields(text), " ")))
}

func (e endpoint) parse(body []byte, texts int) (answer, error) {
	var r response
	if err := json.Unmarshal(body, &r); err != nil {
		return answer{}, fmt.Errorf("its answer is not a list of embeddings with one vector each (%s): %s", plain.Text(err.Error()), e.message(body))
	}
	if len(r.Data) != texts {
		return answer{}, fmt.Errorf("it gave %d embeddings for %d texts: %s", len(r.Data), texts, e.message(body))
	}
	name := plain.Text(cmp.Or(r.Model, e.model, "unnamed"))
	// llama.cpp gives its model's path, whose end says the most.
	name = strings.ToValidUTF8(name[max(0, len(name)-maxModelBytes):], "")
	a := answer{model{name: name, length: len(r.Data[0].Embedding)}, make([]*schemas.Encoding, texts)}
	if !r.TrainedUntil.IsZero() {
		a.model.trainedUntilMs = r.TrainedUntil.UnixMilli()
	}
	for _, item := range r.Data {
		if item.Index < 0 || item.Index >= texts || a.items[item.Index] != nil {
			return a, fmt.Errorf("its embeddings are not numbered from 0 to %d", texts-1)
		}
		if len(item.Embedding) != a.model.length {
			return a, errors.New("its vectors differ in length")
		}
		vector, err := unit(item.Embedding)
		encoding := &schemas.Encoding{ScriptHash: "unknown", Model: name, Vector: vector, MemBytes: item.MemBytes, VramBytes: item.VramBytes}
		err = cmp.Or(err, encoding.Validate())
		if err != nil {
			return a, fmt.Errorf("its answer cannot be used: %w", err)
		}
		a.items[item.Index] = encoding
	}
	return a, nil
}

// unit scales a vector to length 1.
func unit(values []*float64) ([]float32, error) {
	length := 0.0
	for _, value := range values {
		if value == nil {
			return nil, errors.New("a vector holds null, which is how JSON spells NaN")
		}
		length = math.Hypot(length, *value)
	}
	if length == 0 {
		return nil, errors.New("a vector is empty or all zeros")
	}
	vector := make([]float32, len(values))
	for i, value := range values {
		vector[i] = float32(*value / length)
	}
	return vector, nil
}
