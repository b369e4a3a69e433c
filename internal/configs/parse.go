package configs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"gpucast/internal/fingerprint"
	"gpucast/internal/knobs"
	"gpucast/internal/plain"
	"gpucast/internal/script"
	"gpucast/internal/transformer"
	"gpucast/schemas"
)

// maxDepth bounds the nesting of a file, and of Hydra's defaults.
const maxDepth = 8

// maxList is how many items of a list are spelled out. A longer one is data.
const maxList = 8

// A tree is a decoded file.
type tree = map[string]any

// Parse returns the config in a text that a user has pasted. It stands for the files that the script names.
func Parse(text, scriptText string) (*schemas.Config, error) {
	extension := ".yaml"
	if strings.HasPrefix(strings.TrimSpace(plain.Decode(text)), "{") {
		extension = ".json"
	} else if tomlLine.MatchString(text) {
		extension = ".toml"
	}
	decoded, err := decode(extension, text)
	if err != nil {
		return nil, err
	}
	settings, err := flatten(decoded)
	if err != nil {
		return nil, err
	}
	if settings["model_type"] != "" && settings["vocab_size"]+settings["text_config.vocab_size"] != "" {
		return bounded(nil, asModelConfig(settings)), nil
	}
	// Of several, it is taken for the last, since a launcher's config comes before its program's.
	var named []string
	for _, knob := range knobs.Read(scriptText) {
		if holdsSettings(knob.Name, knob.Value) || knobs.IsConfig(knob.Name, knob.Value) {
			named = []string{knob.Value[strings.LastIndexByte(knob.Value, '/')+1:]}
		}
	}
	return bounded(named, settings), nil
}

var tomlLine = regexp.MustCompile(`(?m)^\s*[\w."-]+\s*=`)

var errEmpty = errors.New("it has no settings")

func decode(extension, text string) (decoded tree, err error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it is over %d KiB", maxBytes>>10)
	}
	data := []byte(plain.Decode(text))
	switch extension {
	case ".json":
		err = json.Unmarshal(data, &decoded)
	case ".toml":
		err = toml.Unmarshal(data, &decoded)
	default:
		extension = ".yaml"
		err = yaml.Unmarshal(data, &decoded)
	}
	if err != nil {
		// A parser may quote the file.
		first, _, _ := strings.Cut(strings.Replace(err.Error(), "errors:\n ", "errors:", 1), "\n")
		return nil, fmt.Errorf("it is no valid %s of settings: %s", strings.ToUpper(extension[1:]), script.Redact(first))
	}
	if len(decoded) == 0 {
		return nil, errEmpty
	}
	return decoded, nil
}

// flatten returns a tree's values by their dotted names, with references such as ${train.batch} put in.
func flatten(root tree) (map[string]string, error) {
	settings := map[string]string{}
	if err := addBranch(settings, "", root, 1); err != nil {
		return nil, err
	}
	resolve(settings)
	return settings, nil
}

func addBranch(settings map[string]string, prefix string, branch tree, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("it is nested more than %d deep", maxDepth)
	}
	// A key "a.b" and a key "b" under "a" have one name, and the same one must win each time.
	for _, name := range slices.Sorted(maps.Keys(branch)) {
		value := branch[name]
		inner, isBranch := value.(tree)
		if !isBranch {
			settings[prefix+name] = spell(value)
		} else if err := addBranch(settings, prefix+name+".", inner, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// spell returns a value as text. What is too long to be a setting is known only by its hash, so that a change still shows.
func spell(value any) string {
	var text string
	switch v := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		var items []string
		for _, item := range v {
			if _, isBranch := item.(tree); isBranch || len(v) > maxList {
				return hashOf(fmt.Sprint(v))
			}
			items = append(items, spell(item))
		}
		text = strings.Join(items, " ")
	case map[any]any:
		return hashOf(fmt.Sprint(v))
	default:
		text = fmt.Sprint(v)
	}
	if len(text) > schemas.MaxSettingBytes || strings.Contains(text, "\n") {
		return hashOf(text)
	}
	return text
}

func hashOf(text string) string { return fmt.Sprintf("#%08x", uint32(fingerprint.Text(text))) }

var reference = regexp.MustCompile(`\$\{[\w.]+\}`)

func resolve(settings map[string]string) {
	for range maxDepth {
		for _, name := range sortedNames(settings) {
			resolved := reference.ReplaceAllStringFunc(settings[name], func(ref string) string {
				// A secret must not get out under another name.
				other := ref[2 : len(ref)-1]
				return cmp.Or(script.RedactSetting(other, settings[other]), ref)
			})
			if len(resolved) <= schemas.MaxSettingBytes {
				settings[name] = resolved
			}
		}
	}
}

func sortedNames(settings map[string]string) []string { return slices.Sorted(maps.Keys(settings)) }

// maxSent bounds the text of all settings, so that they fit a header of HTTP.
const maxSent = 24 << 10

// overflow names the hash of the settings that did not fit a config.
const overflow = "further_settings"

// bounded returns the settings as they may leave this machine: without secrets, and within a config's limits. It returns nil if there are none.
func bounded(files []string, settings map[string]string) *schemas.Config {
	names := sortedNames(settings)
	// Shallow settings are the likeliest to be a job's sizes.
	depth := func(name string) int { return strings.Count(strings.TrimPrefix(name, transformer.ModelConfig), ".") }
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(depth(a), depth(b)) })
	config := &schemas.Config{Files: files, Settings: map[string]string{}}
	var rest strings.Builder
	size := 0
	for _, name := range names {
		value := script.RedactSetting(name, settings[name])
		// YAML's !!binary can give any bytes, and a record holds only UTF-8.
		name, value = plain.Decode(name), plain.Decode(value)
		switch {
		case value == "":
		case len(config.Settings) < schemas.MaxConfigSettings-1 && size < maxSent && max(len(name), len(value)) <= schemas.MaxSettingBytes:
			size += len(name) + len(value)
			config.Settings[name] = value
		default:
			rest.WriteString(name + "=" + value + "\n")
		}
	}
	if rest.Len() > 0 {
		config.Settings[overflow] = hashOf(rest.String())
	}
	if len(config.Settings) == 0 {
		return nil
	}
	return config
}
