package publish

import (
	"gpucast/internal/redact"
	"gpucast/schemas"
)

// Private returns the form of r that may be published or stored: without secrets, and with
// pseudonyms. It shares parts with r. An event that has its pseudonyms already keeps them.
// It is not for a Query, which the dashboard makes private and sends itself.
func Private(r *schemas.Record, key redact.Key) *schemas.Record {
	out := &schemas.Record{Cluster: r.Cluster, TimeMs: r.TimeMs, CompleteThroughMs: r.CompleteThroughMs, History: r.History, Repeat: r.Repeat, Body: r.Body}
	if e := r.GetJobEvent(); e != nil && e.KeyFingerprint == "" {
		event := &schemas.JobEvent{Job: key.Job(e.Job), FromNode: e.FromNode, Unsampled: e.Unsampled, KnownUntilMs: e.KnownUntilMs, ExportedMs: e.ExportedMs}
		if event.Job.GetUser() != "" {
			event.KeyFingerprint = key.Fingerprint()
		}
		out.Body = &schemas.Record_JobEvent{JobEvent: event}
	}
	return out
}
