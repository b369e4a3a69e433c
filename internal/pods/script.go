package pods

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"mvdan.cc/sh/v3/syntax"

	"gpucast/internal/script"
)

// runsText matches a shell's options if the last of them gives it a script, as "-l -ec" does.
var runsText = regexp.MustCompile(`^(-[\w-]+ |-\w*o \w+ )*-[a-z]*c[a-z]*( --)?$`)

// scriptOf spells a container's image, command and arguments as a shell script.
func scriptOf(c *corev1.Container) string {
	text := "IMAGE=" + quote(c.Image) + "\n"
	words := slices.Concat(c.Command, c.Args)
	if last := len(words) - 1; last >= 2 && slices.Contains([]string{"sh", "bash"}, path.Base(words[0])) && runsText.MatchString(strings.Join(words[1:last], " ")) {
		return text + strings.TrimRight(words[last], "\n") + "\n"
	}
	if len(c.Command) == 0 {
		words = slices.Insert(words, 0, "entrypoint")
	}
	for i, word := range words {
		// Quoting the flag with its value would hide it from whatever looks for flags.
		if flag, value, found := strings.Cut(word, "="); found && quote(flag) == flag {
			words[i] = flag + "=" + quote(value)
		} else {
			words[i] = quote(word)
		}
	}
	return text + strings.Join(words, " ") + "\n"
}

// quote first takes out the secrets within a word, since its escapes would hide them from the redactor.
func quote(word string) string {
	quoted, _ := syntax.Quote(script.Redact(strings.ReplaceAll(word, "\x00", "")), syntax.LangBash) // Only NUL cannot be quoted.
	return quoted
}
