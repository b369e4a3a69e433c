package server

import (
	"context"
	"fmt"
	"slices"

	"gpucast/internal/health"
	"gpucast/internal/kafka/topics"
)

// changelogs has each stage's changelog, by role.
var changelogs = map[string]string{RoleUsage: topics.UsageChangelog, RoleCluster: topics.ClusterChangelog}

// afreshCode names one loss of a stage's state, by the id of the changelog that has taken the lost one's place.
// So a code that is left in a settings file does not consent to the next loss.
func afreshCode(stage string, changelog topics.Topic) string {
	return fmt.Sprintf("%s-%x", stage, changelog.ID[:4])
}

// prepareTopics creates and checks the topics. It fails permanently if a stage
// of this process has lost its state, unless it has been told to start that stage afresh.
func (c Config) prepareTopics(ctx context.Context, broker *health.Check) (topics.Layout, error) {
	for {
		layout, err := topics.Ensure(ctx, c.Conn, c.Topics, broker)
		if err != nil {
			return nil, err
		}
		// The roles are sorted, so the cluster stage, whose state is worth a restore, comes first.
		i := slices.IndexFunc(c.Roles, func(role string) bool { return layout[changelogs[role]].Lost })
		if i < 0 {
			return layout, nil
		}
		stage := c.Roles[i]
		changelog := layout[changelogs[stage]]
		if !slices.Contains(c.StartAfresh, afreshCode(stage, changelog)) {
			return nil, health.Permanent(stateIsLost(stage, changelog))
		}
		c.Board.Log.Warn("starting afresh: the stage learns again from what its input topic still holds", "stage", stage)
		// Only the cluster stage's results have revisions.
		err = broker.Retry(ctx, func() error { return layout.Accept(ctx, c.Conn, changelogs[stage], stage == RoleCluster) })
		if err != nil {
			return nil, err
		}
	}
}

func stateIsLost(stage string, changelog topics.Topic) error {
	flag := "--start-afresh " + afreshCode(stage, changelog)
	if stage == RoleUsage {
		return fmt.Errorf("topic %s has been deleted, and with it the state of the usage stage; that needs no 'gpucast restore', "+
			"since it follows from the samples that Kafka still holds: start again with %s", changelog.Name, flag)
	}
	return fmt.Errorf("topic %s has been deleted, and with it the models, histories and open jobs; bring them back with 'gpucast restore FILE', "+
		"or from ClickHouse with 'gpucast rebuild'; to go on without them, start again with %s", changelog.Name, flag)
}
