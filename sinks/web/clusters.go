package web

import (
	"maps"
	"net/http"
	"slices"

	"gpucast/sinks/web/internal/store"
)

// allClusters returns, by name, the clusters that have results here and those that the stage has state for.
// A cluster has state and no results after a restore, and once its results have expired.
func (s *Server) allClusters() ([]store.Cluster, error) {
	byName := map[string]store.Cluster{}
	if s.config.StateClusters != nil {
		clocksMs, err := s.config.StateClusters()
		if err != nil {
			return nil, errorf(http.StatusServiceUnavailable, "the question could not be sent: %w", err)
		}
		for name, clockMs := range clocksMs {
			byName[name] = store.Cluster{Name: name, TimeMs: clockMs}
		}
	}
	for _, cluster := range s.store.Clusters() {
		byName[cluster.Name] = cluster
	}
	var all []store.Cluster
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name])
	}
	return all, nil
}

// checkCluster fails unless the named cluster has results or state.
func (s *Server) checkCluster(name string) error {
	cluster, err := s.clusterToAsk(name)
	if err == nil && cluster.Name != name {
		return s.noSuchCluster(name)
	}
	return err
}

// clusterToAsk returns the cluster that a question goes to. With no name it prefers one that has results,
// and otherwise takes the one whose clock is latest. It returns the zero value if there is no cluster at all.
func (s *Server) clusterToAsk(name string) (store.Cluster, error) {
	if cluster, found := s.store.Cluster(name); found {
		return cluster, nil
	}
	all, err := s.allClusters()
	if err != nil || len(all) == 0 {
		return store.Cluster{}, err
	}
	latest := all[0]
	for _, cluster := range all {
		if cluster.Name == name {
			return cluster, nil
		}
		if cluster.TimeMs > latest.TimeMs {
			latest = cluster
		}
	}
	if name != "" {
		return store.Cluster{}, s.noSuchCluster(name)
	}
	return latest, nil
}
