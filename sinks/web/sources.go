package web

import (
	"slices"
	"strings"
	"time"

	"gpucast/internal/health"
	"gpucast/internal/roster"
	"gpucast/sinks/web/internal/access"
)

// SourceTroubles says what is wrong with the collectors and agents, which may be other processes.
func (s *Server) SourceTroubles() []string {
	troubles, _ := roster.Lines(s.store.Sources(time.Now().UnixMilli()))
	return troubles
}

// condition returns what is not working, in this process or in a source, and what only deserves a look.
// Researchers get no details, since those name other services' addresses.
func (s *Server) condition(view access.View) (troubles, warnings []string) {
	troubles, warnings = []string{}, []string{}
	var own []string
	if s.config.Troubles != nil {
		own = s.config.Troubles()
	}
	var sourceTroubles, sourceWarnings []string
	// Until a server on Kafka has read the earlier results, the statuses in hand may be days old.
	if s.config.Lags == nil || !slices.Contains(own, "web: starting") {
		sourceTroubles, sourceWarnings = roster.Lines(s.store.Sources(time.Now().UnixMilli()))
	}
	for _, trouble := range own {
		// A pilot's collector is a part of the process too.
		reported := slices.ContainsFunc(sourceTroubles, func(line string) bool { return strings.HasSuffix(line, trouble) })
		switch {
		case health.IsStarting(trouble):
			warnings = append(warnings, trouble)
		case !reported:
			troubles = append(troubles, trouble)
		}
	}
	troubles = append(troubles, sourceTroubles...)
	warnings = append(warnings, sourceWarnings...)
	if view.Role >= access.Reader {
		return troubles, warnings
	}
	if len(troubles) > 0 {
		troubles = []string{"a part of gpucast is not working, so results may be out of date"}
	}
	return troubles, slices.DeleteFunc(warnings, func(warning string) bool { return !health.IsStarting(warning) })
}
