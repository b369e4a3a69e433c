package configs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpucast/internal/knobs"
)

var (
	hydraMain    = regexp.MustCompile(`(?s)@hydra\.main\((.*?)\)\s*\n`)
	hydraPath    = regexp.MustCompile(`config_path\s*=\s*["']([^"']*)`)
	hydraName    = regexp.MustCompile(`config_name\s*=\s*["']([^"']*)`)
	hydraPackage = regexp.MustCompile(`(?m)^#\s*@package\s+(\S+)`)
)

// A composition is Hydra's putting together of one config from a folder of them.
type composition struct {
	*reading
	folder string
	// choices has the option of each group that the command line or an override has chosen, and used the groups that have been put in.
	choices map[string]string
	used    map[string]bool
}

// readHydra reads the config of a program that uses Hydra, with its defaults and the command's overrides. It reports whether the program does.
func (r *reading) readHydra(words []string, flags []knobs.Knob, others []string) bool {
	folder, name := r.hydraEntry(flags, others)
	if folder == "" || name == "" {
		return false
	}
	if r.isFull() {
		r.note(filepath.Join(folder, withYAML(name)), errTooManyFiles)
		return true
	}
	c := &composition{reading: r, folder: folder, choices: map[string]string{}, used: map[string]bool{}}
	overrides := map[string]string{}
	for _, word := range words {
		key, value, assigns := strings.Cut(strings.TrimLeft(word, "+"), "=")
		switch {
		case !assigns || strings.HasPrefix(key, "-"):
		case r.find(filepath.Join(folder, key)) != "":
			c.choices[key] = value
		default:
			overrides[key] = value
		}
	}
	settings, err := c.composeAll(name)
	if err != nil {
		r.note(filepath.Join(folder, withYAML(name)), err)
		return true
	}
	maps.Copy(settings, overrides)
	resolve(settings)
	r.add(filepath.Base(withYAML(name)), settings)
	return true
}

// hydraEntry returns the folder and the name of the main config, from the command or else from the program's decorator. The program is read, never run.
func (r *reading) hydraEntry(flags []knobs.Knob, others []string) (folder, name string) {
	at := slices.IndexFunc(others, func(word string) bool { return strings.HasSuffix(word, ".py") })
	if at < 0 {
		return "", ""
	}
	program := r.find(others[at])
	source, _ := r.text(program) // A program that cannot be read has no decorator to go by.
	group := func(pattern *regexp.Regexp, text string) string {
		if match := pattern.FindStringSubmatch(text); match != nil {
			return match[1]
		}
		return ""
	}
	arguments := group(hydraMain, source)
	folder, name = group(hydraPath, arguments), group(hydraName, arguments)
	for _, flag := range flags {
		switch flag.Name {
		case "config name", "cn":
			name = flag.Value
		case "config path", "cp":
			folder = flag.Value
		case "config dir", "cd":
			folder, _ = filepath.Abs(r.find(flag.Value)) // Without it no file is found.
		}
	}
	if folder == "" && arguments == "" {
		return "", ""
	}
	// The folder is relative to the program, and not to where it is run.
	folder = r.expand(folder)
	if !filepath.IsAbs(folder) {
		folder, _ = filepath.Abs(filepath.Join(filepath.Dir(program), folder)) // As above.
	}
	return folder, name
}

func withYAML(name string) string { return strings.TrimSuffix(name, ".yaml") + ".yaml" }

func (c *composition) composeAll(name string) (map[string]string, error) {
	// The first pass only finds the overrides, which a later config may make of an earlier one's group.
	settings := map[string]string{}
	for range 2 {
		clear(settings)
		clear(c.used)
		if err := c.compose(settings, name, "", 1); err != nil {
			return nil, err
		}
		for _, group := range sortedNames(c.choices) {
			if err := c.addGroup(settings, group, "", "", 1); err != nil {
				return nil, err
			}
		}
	}
	return settings, nil
}

// compose adds one config, under a package, after or among its defaults.
func (c *composition) compose(settings map[string]string, name, pkg string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("its defaults are nested more than %d deep", maxDepth)
	}
	text, err := c.text(c.find(filepath.Join(c.folder, withYAML(name))))
	if err != nil {
		return fmt.Errorf("%s: %w", withYAML(name), err)
	}
	own, err := decode(".yaml", text)
	if err != nil && !errors.Is(err, errEmpty) {
		return fmt.Errorf("%s: %w", withYAML(name), err)
	}
	if match := hydraPackage.FindStringSubmatch(text); match != nil && match[1] != "_group_" {
		pkg = strings.TrimPrefix(strings.TrimPrefix(match[1], "_global_"), ".")
	}
	defaults, _ := own["defaults"].([]any)
	delete(own, "defaults")
	delete(own, "hydra")
	if !slices.ContainsFunc(defaults, func(item any) bool { return fmt.Sprint(item) == "_self_" }) {
		defaults = append(defaults, "_self_")
	}
	for _, item := range defaults {
		switch entry := item.(type) {
		case tree:
			err = c.addEntry(settings, entry, filepath.Dir(name), depth)
		case string:
			if entry == "_self_" {
				err = addBranch(settings, strings.TrimPrefix(pkg+".", "."), own, 1)
			} else {
				err = c.compose(settings, within(filepath.Dir(name), entry), pkg, depth+1)
			}
		default:
			err = errors.New("one of its defaults is neither a name nor a group")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// within returns the path of a group or config that one in another group names. With a slash before it, it is from the top.
func within(group, name string) string {
	if strings.HasPrefix(name, "/") {
		return name[1:]
	}
	return filepath.Join(group, name)
}

// addEntry takes one of the defaults that names a group, such as "model: small" or "override /model: large".
func (c *composition) addEntry(settings map[string]string, entry tree, parent string, depth int) error {
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		words := strings.Fields(key)
		if len(words) == 0 {
			continue
		}
		group, pkg, _ := strings.Cut(words[len(words)-1], "@")
		group = within(parent, group)
		option := spell(entry[key])
		switch {
		case strings.HasPrefix(group, "hydra"):
		case words[0] == "override":
			c.choices[group] = cmp.Or(c.choices[group], option)
		case words[0] == "optional" && c.find(filepath.Join(c.folder, group, withYAML(option))) == "":
		default:
			if err := c.addGroup(settings, group, option, pkg, depth); err != nil {
				return err
			}
		}
	}
	return nil
}

// addGroup adds the chosen option of a group, or else its default, unless the group has been added.
func (c *composition) addGroup(settings map[string]string, group, option, pkg string, depth int) error {
	option = cmp.Or(c.choices[group], option)
	if option == "" || option == "null" || (c.used[group] && pkg == "") {
		return nil
	}
	c.used[group] = true
	return c.compose(settings, filepath.Join(group, option), cmp.Or(pkg, strings.ReplaceAll(group, "/", ".")), depth+1)
}
