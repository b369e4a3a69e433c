package schemas

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The most that a [Config] may hold.
const (
	MaxConfigFiles    = 16
	MaxConfigSettings = 512
	// MaxSettingBytes bounds a setting's name, and its value.
	MaxSettingBytes = 200
)

// Validate checks that a config is within its limits. It may be nil.
func (c *Config) Validate() error {
	if len(c.GetSettings()) > MaxConfigSettings {
		return fmt.Errorf("the config has more than %d settings", MaxConfigSettings)
	}
	longest := 0
	for name, value := range c.GetSettings() {
		longest = max(longest, len(name), len(value))
	}
	return first(checkLength("a setting of the config", longest, MaxSettingBytes), checkList("the config's files", c.GetFiles(), MaxConfigFiles, maxTextBytes))
}

// Hash identifies a config by its settings. One that has none has no hash.
func (c *Config) Hash() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(c.GetSettings())) {
		fmt.Fprintf(&text, "%q %q\n", name, c.Settings[name])
	}
	return HashScript(text.String())
}
