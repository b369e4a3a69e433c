package advise

import (
	"fmt"

	"gpucast/internal/advice"
)

// Explain returns the story of each attempt of a job. One that has ended has the advice that it would get if it were submitted again now.
// An empty cluster is any.
func Explain(evidence Evidence, cluster, id string) ([]advice.Story, error) {
	records, err := evidence.resultsOf(cluster, id)
	if err != nil {
		return nil, err
	}
	stories := advice.Stories(records)
	if len(stories) == 0 {
		return nil, fmt.Errorf("the history has no job %q", id)
	}
	for i := range stories {
		if job := stories[i].Question(); job != nil {
			stories[i].Take(evidence.ask(job))
		}
	}
	return stories, nil
}
