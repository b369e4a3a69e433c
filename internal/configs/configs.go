// Package configs reads the settings in the small files that a script names, and in its model's config.json.
//
// It opens files with the rights of whoever runs it, so only a user's own command may call [Read]. A server calls [Parse], on text that it was sent.
package configs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"gpucast/internal/knobs"
	"gpucast/schemas"
)

// maxBytes bounds one file.
const maxBytes = 256 << 10

// maxOpened bounds the files that are tried for one script, whether or not they are there.
const maxOpened = 128

// A reading is the work of one call of [Read].
type reading struct {
	// folders are where a relative path is looked for, and variables are the script's at the current command.
	folders   []string
	variables map[string]string
	script    string

	files    []string
	settings map[string]string
	opened   int
	notes    []string
}

// Read returns the config of a script, or nil if it has none, with a note on each file that could not be used.
// A relative path is looked for in each of the folders.
func Read(script string, folders ...string) (config *schemas.Config, notes []string) {
	r := &reading{folders: folders, script: script, settings: map[string]string{}}
	if match := chdirDirective.FindStringSubmatch(script); match != nil {
		r.changeFolder(match[1])
	}
	// Of a sweep, the last values are mostly the largest.
	passes := knobs.Commands(script)
	for _, command := range passes[len(passes)-1] {
		r.variables = command.Variables
		r.readCommand(command)
	}
	r.readModelConfig()
	return bounded(r.files, r.settings), r.notes
}

var chdirDirective = regexp.MustCompile(`(?m)^#SBATCH\s.*?(?:--chdir[= ]|-D ?)\s*(\S+)`)

// handlers are programs that move or show a file, or whose own files say nothing of a job's work.
var handlers = strings.Fields("cp mv rm ln ls cat echo printf sed grep touch mkdir rsync scp tar git pip test [ sbatch kubectl wandb yq jq source .")

func (r *reading) readCommand(command knobs.Command) {
	words := command.Words
	switch program := filepath.Base(words[0]); {
	case (program == "cd" || program == "pushd") && len(words) > 1:
		r.changeFolder(words[1])
		return
	case slices.Contains(handlers, program) || (strings.HasSuffix(program, "conda") || strings.HasSuffix(program, "mamba")) && !slices.Contains(words, "run"):
		return
	}
	flags, others := command.Flags()
	if r.readHydra(words, flags, others) {
		return
	}
	for i, other := range others {
		// transformers' own programs take a JSON file of arguments in place of flags.
		if holdsSettings("", other) || (i > 0 && strings.HasSuffix(others[i-1], ".py") && i == len(others)-1 && isArguments(other)) {
			r.readFile(other)
		}
	}
	for _, flag := range flags {
		if holdsSettings(flag.Name, flag.Value) {
			r.readFile(flag.Value)
		}
	}
}

var (
	// JSON is data more often than settings, so it is read only under a name that says which.
	settingsName = regexp.MustCompile(`config|cfg|conf\b|deepspeed|param|args|recipe|setting`)
	otherName    = regexp.MustCompile(`(?i)out|save|log\b|secret|credential|token|password|auth|kubeconfig|key`)
)

func isArguments(name string) bool {
	return extensionOf(name) == ".json" && settingsName.MatchString(filepath.Base(name)) && !otherName.MatchString(filepath.Base(name))
}

func extensionOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

// holdsSettings reports whether a flag's value, or a bare word, is a file to read.
func holdsSettings(flag, value string) bool {
	if otherName.MatchString(flag) || secretFile.MatchString(filepath.Base(value)) {
		return false
	}
	switch extensionOf(value) {
	case ".yaml", ".yml", ".toml":
		return filepath.Base(value) != "versions.yml"
	case ".json":
		return settingsName.MatchString(flag)
	}
	return false
}

var secretFile = regexp.MustCompile(`(?i)secret|credential|password`)

func (r *reading) changeFolder(to string) {
	if folder := r.expand(to); filepath.IsAbs(folder) {
		r.folders = []string{folder}
	} else if !strings.Contains(folder, "$") {
		moved := make([]string, len(r.folders))
		for i, from := range r.folders {
			moved[i] = filepath.Join(from, folder)
		}
		r.folders = moved
	}
}

// expand puts in the variables that the job will get from this environment. One that is unknown stays, so that no file is found.
func (r *reading) expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "$HOME" + path[1:]
	}
	return os.Expand(path, func(name string) string {
		if name == "SLURM_SUBMIT_DIR" && len(r.folders) > 0 {
			folder, _ := filepath.Abs(r.folders[0]) // Without it no file is found.
			return folder
		}
		return cmp.Or(os.Getenv(name), "$"+name)
	})
}

// find returns where a file or folder is, or "".
func (r *reading) find(path string) string {
	path = r.expand(path)
	for _, folder := range r.folders {
		full := path
		if !filepath.IsAbs(path) {
			full = filepath.Join(folder, path)
		}
		if _, err := os.Stat(full); err == nil {
			return full
		}
	}
	return ""
}

func (r *reading) note(path string, err error) {
	if pathErr, is := errors.AsType[*fs.PathError](err); is {
		err = pathErr.Err
	}
	if note := fmt.Sprintf("%s was not read: %v", path, err); !slices.Contains(r.notes, note) {
		r.notes = append(r.notes, note)
	}
}

// isWritten reports whether the script makes or changes a file, so that what is there now is not what the job will read.
func (r *reading) isWritten(path string) bool {
	name := regexp.QuoteMeta(filepath.Base(path))
	return regexp.MustCompile(`(?m)(>\s*|\btee\s+|\bsed\s+-i.*\s|\b(cp|mv)\s.*\s)\S*\b` + name + `["']?\s*($|<|;|&)`).MatchString(r.script)
}

// readFile adds a file's settings, and those of the DeepSpeed or FSDP config that it names.
func (r *reading) readFile(path string) {
	if slices.Contains(r.files, filepath.Base(path)) {
		return
	}
	if r.isWritten(path) {
		r.note(path, errors.New("the script changes it"))
		return
	}
	settings, err := r.load(r.find(path))
	if err != nil {
		r.note(path, err)
		return
	}
	r.add(filepath.Base(path), settings)
	for _, name := range sortedNames(settings) {
		if isLauncher := strings.Contains(name, "deepspeed") || strings.HasSuffix(name, "fsdp_config"); isLauncher && holdsSettings("config", settings[name]) {
			r.readFile(settings[name])
		}
	}
}

func (r *reading) add(file string, settings map[string]string) {
	// Each command of a sweep may compose the same Hydra config.
	if !slices.Contains(r.files, file) {
		r.files = append(r.files, file)
	}
	for name, value := range settings {
		// DeepSpeed's "auto" stands for the trainer's own setting.
		if r.settings[name] == "" || value != "auto" {
			r.settings[name] = value
		}
	}
}

var errTooManyFiles = fmt.Errorf("only %d files are", schemas.MaxConfigFiles)

func (r *reading) isFull() bool { return len(r.files) >= schemas.MaxConfigFiles }

// load returns the settings of a file that [reading.find] has found.
func (r *reading) load(path string) (map[string]string, error) {
	if r.isFull() {
		return nil, errTooManyFiles
	}
	text, err := r.text(path)
	if err != nil {
		return nil, err
	}
	tree, err := decode(extensionOf(path), text)
	if err != nil {
		return nil, err
	}
	return flatten(tree)
}

func (r *reading) text(path string) (string, error) {
	r.opened++
	switch {
	case path == "":
		return "", errors.New("there is no such file here")
	case r.opened > maxOpened:
		return "", fmt.Errorf("only %d files are opened", maxOpened)
	}
	// Opening a pipe would otherwise wait for its writer.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errors.New("it is no plain file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	return string(data), err
}
