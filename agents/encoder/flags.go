package encoder

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

const maxBatch = 256

// Flags describe an endpoint.
type Flags struct {
	url, model, keyFile string
	timeout             config.Duration
	batch               int
	tls                 config.TLS
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.timeout = config.Duration(30 * time.Second)
	flags.StringVar(&f.url, "encoder-url", "", "`URL` of an OpenAI-compatible embeddings endpoint, whose language model then reads new scripts too")
	flags.StringVar(&f.model, "encoder-model", "", "model `NAME` to ask for, if the endpoint has several")
	flags.StringVar(&f.keyFile, "encoder-key-file", "", "`FILE` that holds the endpoint's API key")
	flags.Var(&f.timeout, "encoder-timeout", "how long one call to the endpoint may take")
	flags.IntVar(&f.batch, "encoder-batch", 16, "the most scripts in one call, a `NUMBER`")
	f.tls.Register(flags, "encoder")
}

// Load checks the flags and reads the files that they name. It returns nil if no endpoint is given, and connects to nothing.
func (f *Flags) Load() (*Client, error) {
	secure, err := f.tls.Load()
	switch {
	case err != nil:
		return nil, err
	case f.url == "" && (f.model+f.keyFile != "" || secure != nil):
		return nil, errors.New("the other --encoder flags need --encoder-url")
	case f.url == "":
		return nil, nil
	case f.timeout == 0:
		return nil, errors.New("--encoder-timeout must be above 0")
	case f.batch < 1 || f.batch > maxBatch:
		return nil, fmt.Errorf("--encoder-batch must be from 1 to %d", maxBatch)
	}
	e := endpoint{model: f.model, http: &http.Client{
		Timeout:   time.Duration(f.timeout),
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, IdleConnTimeout: time.Minute},
		// Scripts go only where the site has said.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	e.url, err = embeddingsURL(f.url)
	if err != nil {
		return nil, err
	}
	if secure != nil && e.url.Scheme != "https" {
		return nil, errors.New("the --encoder-tls flags need an --encoder-url that starts with https://")
	}
	if f.keyFile != "" {
		e.key, err = config.ReadSecret("encoder-key-file", f.keyFile)
		if err != nil {
			return nil, err
		}
		e.key = strings.TrimSpace(e.key)
		if strings.ContainsFunc(e.key, unicode.IsControl) {
			return nil, errors.New("--encoder-key-file: the key holds a control character")
		}
	}
	return &Client{endpoint: e, mostPerCall: f.batch, perCall: f.batch}, nil
}

// embeddingsURL takes a server's address, the base that OpenAI's clients take, or the whole URL. Errors do not quote it.
func embeddingsURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("--encoder-url must look like http://127.0.0.1:8090")
	case u.User != nil:
		return nil, errors.New("--encoder-url must not hold a password; give the key with --encoder-key-file")
	}
	switch path := strings.TrimRight(u.Path, "/"); {
	case strings.HasSuffix(path, "/embeddings"):
		u.Path = path
	case strings.HasSuffix(path, "/v1"):
		u.Path = path + "/embeddings"
	default:
		u.Path = path + "/v1/embeddings"
	}
	return u, nil
}
