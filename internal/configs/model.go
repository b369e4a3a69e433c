package configs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpucast/internal/transformer"
)

// readModelConfig adds the shape of the job's model, from its config.json in a folder or in the Hugging Face cache.
// A script that runs several models gets none, since the shape would be taken for each of them.
func (r *reading) readModelConfig() {
	var models []string
	for _, settings := range transformer.Read(r.script, transformer.Config{Files: r.files, Settings: r.settings}) {
		models = append(models, settings.Model())
	}
	slices.Sort(models)
	models = slices.Compact(models)
	if len(models) != 1 {
		return
	}
	path := cmp.Or(r.find(filepath.Join(models[0], "config.json")), r.inHubCache(models[0]))
	if path == "" {
		return
	}
	settings, err := r.load(path)
	if err != nil {
		r.note(path, err)
		return
	}
	r.add("config.json", asModelConfig(settings))
}

// inHubCache returns the path of a model's config.json in the cache of Hugging Face's libraries, or "".
func (r *reading) inHubCache(model string) string {
	variable := func(name, under string) string {
		if value := cmp.Or(r.variables[name], os.Getenv(name)); value != "" {
			return filepath.Join(value, under)
		}
		return ""
	}
	cache := cmp.Or(variable("HF_HUB_CACHE", ""), variable("HUGGINGFACE_HUB_CACHE", ""), variable("HF_HOME", "hub"),
		variable("XDG_CACHE_HOME", "huggingface/hub"), "~/.cache/huggingface/hub")
	folder := filepath.Join(cache, "models--"+strings.ReplaceAll(model, "/", "--"))
	commit, err := r.text(r.find(filepath.Join(folder, "refs", "main")))
	if err != nil {
		return ""
	}
	return r.find(filepath.Join(folder, "snapshots", filepath.Base(strings.TrimSpace(commit)), "config.json"))
}

// shapeKeys returns the keys of a config.json that give a model's shape. A model that also sees images has those of its text apart.
func shapeKeys(settings map[string]string) map[string]string {
	keys := map[string]string{}
	for _, key := range transformer.ConfigKeys {
		if value := cmp.Or(settings["text_config."+key], settings[key], settings["quantization_config."+key]); value != "" {
			keys[key] = value
		}
	}
	return keys
}

func asModelConfig(settings map[string]string) map[string]string {
	prefixed := map[string]string{}
	for key, value := range shapeKeys(settings) {
		prefixed[transformer.ModelConfig+key] = value
	}
	return prefixed
}

// ReadShapes reads a site's own models from a YAML, JSON or TOML file that has the keys of each one's config.json under its name.
func ReadShapes(path string) (transformer.Shapes, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	models, err := decode(extensionOf(path), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	shapes := transformer.Shapes{}
	for name, value := range models {
		config, _ := value.(tree)
		settings, err := flatten(config)
		if err == nil {
			shapes[name], err = transformer.ShapeOf(shapeKeys(settings))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: model %q: %w", path, name, err)
		}
	}
	return shapes, nil
}
