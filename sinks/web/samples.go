package web

import (
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"

	"gpucast/schemas"
)

// postSamples takes the records of a node's agent. One that is not valid is left out, since the agent would send it for ever.
func (s *Server) postSamples(c call) error {
	if s.config.StoreSamples == nil {
		return errorf(http.StatusNotFound, "this server takes samples only from Kafka")
	}
	body, err := io.ReadAll(c.Body)
	if err != nil {
		return errorf(http.StatusBadRequest, "the body could not be read: %w", err)
	}
	var records []*schemas.Record
	rejected := 0
	for len(body) > 0 {
		data, length := protowire.ConsumeBytes(body)
		if length < 0 {
			return errorf(http.StatusBadRequest, "the body is not records, each after its length")
		}
		body = body[length:]
		r, err := schemas.Admit(data, 0)
		switch {
		case err != nil:
			s.log().Warn("an agent's record was rejected", "agent", c.RemoteAddr, "error", err)
			rejected++
		case !isAgents(r):
			return errorf(http.StatusForbidden, "an agent may send only what it sees of its node")
		default:
			records = append(records, r)
		}
	}
	if err := s.config.StoreSamples(records); err != nil {
		return errorf(http.StatusServiceUnavailable, "the samples could not be stored: %w", err)
	}
	return c.sendJSON(map[string]int{"stored": len(records), "rejected": rejected})
}

// isAgents reports whether a record is of a kind that an agent makes. Only one with no scheduler tells of jobs and moves the clock.
func isAgents(r *schemas.Record) bool {
	isFromNode := r.GetSample() != nil || r.GetNode().GetFromNode() || r.GetSourceStatus().GetFromNode()
	isStandalone := r.GetJobEvent().GetFromNode() || r.GetHeartbeat() != nil || r.GetGap() != nil
	return (isFromNode || isStandalone) && r.History == nil && !r.Repeat
}
