package advise

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"syscall"

	"golang.org/x/text/encoding"

	"gpucast/agents/files"
	"gpucast/internal/advice"
	"gpucast/internal/atomicfile"
	"gpucast/internal/configs"
	"gpucast/internal/plain"
	"gpucast/internal/request"
	"gpucast/schemas"
)

// A Script is a batch script or a manifest to advise on.
type Script struct {
	// Path is "-" for standard input.
	Path string
	// User defaults to a manifest's namespace, and then to whoever runs this. Cluster may be empty.
	User, Cluster string
	// Encoding is for a file with no byte-order mark. With nil it is UTF-8.
	Encoding encoding.Encoding
	// Notes tell of the configs that could not be read.
	Notes []string

	data []byte
}

// Ask reads the script, and returns the advice on each of its parts.
func (s *Script) Ask(evidence Evidence) (advice.Answer, error) {
	document, err := s.read()
	if err != nil {
		return advice.Answer{}, err
	}
	sizings := make([]*schemas.Sizing, len(document.Parts))
	for i, part := range document.Parts {
		part.Job.User = cmp.Or(s.User, part.Job.User, login())
		part.Job.Cluster = s.Cluster
		reply, err := evidence.ask(part.Job)
		if err != nil {
			return advice.Answer{}, err
		}
		sizings[i] = reply.GetReply().GetSizing()
	}
	return advice.On(document, sizings), nil
}

func (s *Script) read() (*request.Document, error) {
	shown, jobName := s.Path, filepath.Base(s.Path)
	if s.Path == "-" {
		shown, jobName = "standard input", "sbatch"
	}
	document, err := s.parse()
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shown, err)
	}
	document.NameAfter(jobName)
	// A manifest's paths are those of its container.
	if document.Syntax == request.Sbatch {
		config := s.readConfig(document.Parts[0].Job.Script)
		for _, part := range document.Parts {
			part.Job.Config = config
		}
	}
	return document, nil
}

// parse reads the file, and keeps its bytes for [Script.Write].
func (s *Script) parse() (*request.Document, error) {
	source, err := files.Open(s.Path)
	if err != nil {
		return nil, err
	}
	s.data, err = io.ReadAll(io.LimitReader(source, request.MaxBytes+1))
	if err := errors.Join(err, source.Close()); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(s.data)) == 0 {
		return nil, errors.New("it is empty")
	}
	document, err := request.Read(s.data, nil)
	if err != nil || s.Encoding == nil {
		return document, err
	}
	return document, s.decodeJobs(document)
}

// Config returns the settings in the files that the script names, or nil if none could be read.
func (s *Script) Config() (*schemas.Config, error) {
	document, err := s.read()
	if err != nil {
		return nil, err
	}
	return document.Parts[0].Job.Config, nil
}

// readConfig looks in the working folder first, since that is where sbatch would start the job.
func (s *Script) readConfig(text string) *schemas.Config {
	// Another user's script could name a file that only root may read, and have its settings told.
	info, err := os.Stat(s.Path)
	if err == nil && os.Geteuid() == 0 && info.Sys().(*syscall.Stat_t).Uid != 0 {
		s.Notes = []string{"the script is another user's, so root reads none of the files that it names"}
		return nil
	}
	var config *schemas.Config
	config, s.Notes = configs.Read(text, ".", filepath.Dir(s.Path))
	return config
}

// decodeJobs gives the document's parts the jobs that its text has in the named encoding, as a history in that encoding has them.
// The document itself keeps to the file's own bytes, so that an edit changes no others.
func (s *Script) decodeJobs(document *request.Document) error {
	text, err := io.ReadAll(plain.NewReader(bytes.NewReader(s.data), s.Encoding, nil))
	if err != nil {
		return err
	}
	decoded, err := request.Read(text, nil)
	if err != nil {
		return err
	}
	if len(decoded.Parts) != len(document.Parts) {
		return errors.New("it cannot be edited in that encoding; save it as UTF-8")
	}
	for i, part := range document.Parts {
		part.Job = decoded.Parts[i].Job
	}
	return nil
}

func login() string {
	current, err := user.Current()
	if err != nil {
		return ""
	}
	return current.Username
}

// Write makes an answer's edits in the script's file. With none, the file is not touched.
func (s *Script) Write(answer advice.Answer) error {
	if len(answer.Edits) == 0 {
		return nil
	}
	return atomicfile.Rewrite(s.Path, s.data, answer.Edited())
}
