package pages

import (
	"slices"

	"gpucast/internal/kafka/lag"
	"gpucast/internal/roster"
	"gpucast/sinks/web/internal/store"
)

// Health shows what is blind, behind, silent or rejected. lags is nil where the stages run in this process.
func Health(r *Request, lags func() ([]lag.Reader, error)) Page {
	var v struct {
		Lags               []lag.Reader
		LagError           error
		Nodes, SilentCount int
		Silent             Part[store.Node]
		Rejected           Part[store.Rejection]
		Counts             store.Counts
		Sources            []roster.Source
	}
	if lags != nil {
		v.Lags, v.LagError = lags()
	}
	v.Sources = r.Store.Sources(r.NowMs)
	nodes := r.Store.Nodes(r.Cluster.Name)
	v.Nodes, v.Counts = store.CensusOf(nodes).Measured, r.Store.Counts()
	v.Silent = listed(r, "silent", slices.DeleteFunc(nodes, func(n store.Node) bool { return !n.Silent }), nodesPerPage)
	v.SilentCount = len(v.Silent.Rows) + v.Silent.More
	if r.SeesAll() {
		v.Rejected = listed(r, "rejected", r.Store.Rejections(), mostListed)
	}
	return r.page("health", "health", "Health", v)
}
