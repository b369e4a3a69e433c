// Package script turns a job's script into the text and the hash that events carry.
//
// A job finds its history by that hash. So every route by which a script arrives (a file, sacct, a
// collector, the API) must go through [Attach], or the same script would have several histories.
package script

import (
	"gpucast/schemas"
)

// Attach sets a job's script and its hash from its source, as decoded by package plain. The hash is taken after the
// secrets are redacted, so a new token does not make a new script, and before the text is cut to what an event may hold.
func Attach(job *schemas.Job, source string) {
	text := Redact(source)
	job.Script = schemas.CutScript(text)
	job.ScriptHash = schemas.HashScript(text)
}
