package redact

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"gpucast/internal/config"
)

const (
	keyFlag     = "pseudonym-key-file"
	minKeyBytes = 16
)

// Flags choose the key.
type Flags struct {
	keyFile   string
	realNames bool
}

// Register adds the flags.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.keyFile, keyFlag, "", "`FILE` with the site's key for users' pseudonyms (default: gpucast/pseudonym.key in your configuration folder)")
	flags.BoolVar(&f.realNames, "real-names", false, "publish users' names as they are")
}

// Load returns the key. If the default file is missing it makes one and tells created, or fails if that is nil.
func (f *Flags) Load(created func(path string)) (Key, error) {
	path := f.keyFile
	switch {
	case f.realNames && path != "":
		return nil, errors.New("--real-names and --" + keyFlag + " do not go together")
	case f.realNames:
		return nil, nil
	case path == "":
		var err error
		path, err = defaultKeyFile(created)
		if err != nil {
			return nil, fmt.Errorf("there is no key for pseudonyms (%w); give --%s, or --real-names", err, keyFlag)
		}
	}
	text, err := config.ReadSecret(keyFlag, path)
	// A stray space would give every user another pseudonym.
	text = strings.TrimSpace(text)
	if err == nil && len(text) < minKeyBytes {
		err = fmt.Errorf("--%s: the key must have at least %d characters; 'openssl rand -hex 32' makes one", keyFlag, minKeyBytes)
	}
	return Key(text), err
}

func defaultKeyFile(created func(path string)) (string, error) {
	dir, err := os.UserConfigDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "gpucast", "pseudonym.key")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || created == nil {
		return path, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "new")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // A stray copy is as private as the key.
	_, err = file.WriteString(rand.Text() + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", err
	}
	// Unlike a rename, a link does not replace the key of a process that was quicker.
	if err := os.Link(file.Name(), path); err == nil {
		created(path)
	} else if !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return path, nil
}
