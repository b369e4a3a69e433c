package advise

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/user"
	"path/filepath"

	"gpucast/agents/files"
	"gpucast/internal/advice"
	"gpucast/internal/atomicfile"
	"gpucast/internal/request"
	"gpucast/schemas"
)

// A Script is a batch script or a manifest to advise on.
type Script struct {
	// Path is "-" for standard input.
	Path string
	// User defaults to a manifest's namespace, and then to whoever runs this. Cluster may be empty.
	User, Cluster string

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
	source, err := files.Open(s.Path)
	if err == nil {
		s.data, err = io.ReadAll(io.LimitReader(source, request.MaxBytes+1))
		err = errors.Join(err, source.Close())
	}
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		err = pathErr.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shown, err)
	}
	if len(bytes.TrimSpace(s.data)) == 0 {
		return nil, fmt.Errorf("%s: it is empty", shown)
	}
	document, err := request.Read(s.data, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shown, err)
	}
	document.NameAfter(jobName)
	return document, nil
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
