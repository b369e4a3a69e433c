// Package public defines the JSON messages of the topics that other programs
// read. The JSON Schemas in this folder describe the same messages. Fields may be
// added within a version; none is removed or changes its meaning.
package public

import (
	"embed"
	"time"
)

// Version is the version of the messages that this build writes, and the newest that it reads.
const Version = 1

// Schemas holds a file for each kind of message, such as forecast.v1.json.
//
//go:embed *.json
var Schemas embed.FS

// Header is what every message starts with. A message may come more than once.
// Of two with the same ID, the one with the higher Revision holds.
type Header struct {
	Version  int    `json:"version"`
	ID       string `json:"id"`
	Revision int32  `json:"revision"`
	Cluster  string `json:"cluster"`
	// Imported is true for what follows from past events that were imported.
	Imported bool `json:"imported"`
}

// Rejected stands for a record that could not be used.
type Rejected struct {
	Header
	Time   time.Time `json:"time"`
	Stage  string    `json:"stage"`
	Reason string    `json:"reason"`
	// Partition and Offset say where the record lies in the stage's input topic.
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
	SizeBytes int64 `json:"size_bytes"`
	// Payload is the record, less its job's user, name and script. It is empty if the record could not be decoded.
	Payload []byte `json:"payload"`
}
