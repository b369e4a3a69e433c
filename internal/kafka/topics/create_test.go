package topics

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"gpucast/internal/health"
)

func TestAPolicyAgainstSmallSegmentsIsFollowed(t *testing.T) {
	for refused, wantCreated := range map[string]bool{"segment.bytes": true, cleanupPolicy: false} {
		settings := map[string]*string{cleanupPolicy: new("compact"), "segment.bytes": new("8388608")}
		_, err := createAsAllowed(settings, func(settings map[string]*string) (created kadm.CreateTopicResponse, err error) {
			if settings[refused] != nil {
				err = kerr.PolicyViolation
			}
			return created, err
		})
		if (err == nil) != wantCreated || (err != nil && !health.IsPermanent(about("t", err))) {
			t.Errorf("with %s refused: %v", refused, err)
		}
	}
}
