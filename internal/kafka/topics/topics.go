// Package topics names gpucast's Kafka topics, creates them, and checks that they still match the state in them.
package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
)

// The topics, less the prefix.
const (
	Samples          = "samples"
	Jobs             = "jobs"
	UsageChangelog   = "usage.changelog"
	ClusterChangelog = "cluster.changelog"
	Results          = "results"
	Forecasts        = "forecasts"
	Placements       = "placements"
	Warnings         = "warnings"
	Rejected         = "rejected"
	layoutTopic      = "layout"
)

// Options holds for topics that do not exist yet. Zero is the default.
type Options struct {
	SamplePartitions, JobPartitions int32
	// Replicas defaults to 3, or to the number of brokers if there are fewer.
	Replicas int16
}

// The default numbers of tasks.
const (
	DefaultSamplePartitions = 8
	DefaultJobPartitions    = 4
)

// A Topic is one that exists.
type Topic struct {
	Name       string
	ID         [16]byte
	Partitions int32
	// Lost is true for a changelog that has taken the place of a deleted one, until [Layout.Accept].
	// Its stage must not start, since it would go on without its state.
	Lost bool
	// RevisionBase, for a changelog, is what its stage must add to each result's revision.
	RevisionBase int32
}

// A Layout holds each topic by its short name.
type Layout map[string]Topic

// byKey is costly to make, and keeps no state for records that have a key.
var byKey = kgo.StickyKeyPartitioner(nil).ForTopic("")

// Partition returns where a key belongs, by the murmur2 rule that most Kafka clients share.
func (t Topic) Partition(key []byte) int32 {
	if key == nil {
		key = []byte{}
	}
	return int32(byKey.Partition(&kgo.Record{Key: key}, int(t.Partitions)))
}

// Bounds returns the offset of a partition's first record, and the one that its next will get.
func (t Topic) Bounds(ctx context.Context, client *kgo.Client, partition int32) (start, end int64, err error) {
	admin := kadm.NewClient(client)
	var bounds [2]int64
	for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){admin.ListStartOffsets, admin.ListEndOffsets} {
		offsets, err := list(ctx, t.Name)
		// One partition's trouble is not another's.
		listed, found := offsets.Lookup(t.Name, partition)
		if !found || listed.Err != nil {
			return 0, 0, about(t.Name, cmp.Or(listed.Err, err, offsets.Error(), error(kerr.UnknownTopicOrPartition)))
		}
		bounds[i] = listed.Offset
	}
	return bounds[0], bounds[1], nil
}

const (
	cleanupPolicy = "cleanup.policy"
	timestampType = "message.timestamp.type"
	appendTime    = "LogAppendTime"
	attemptLimit  = 15 * time.Second
)

type plan struct {
	name       string
	partitions int32
	// like names the topic whose number of partitions this one takes, if that topic exists.
	like     string
	settings map[string]string
}

func plans(o Options) []plan {
	days := func(n int64) map[string]string {
		return map[string]string{cleanupPolicy: "delete", "retention.ms": strconv.FormatInt(n*24*time.Hour.Milliseconds(), 10), "retention.bytes": "-1"}
	}
	// The newest segment is never compacted, so its size is most of what a restore reads.
	compacted := map[string]string{cleanupPolicy: "compact", "segment.bytes": strconv.Itoa(8 << 20), "min.cleanable.dirty.ratio": "0.3", "delete.retention.ms": "86400000"}
	// Without this, a quiet changelog could keep an erased user's old values for ever.
	compacted["max.compaction.lag.ms"] = strconv.FormatInt(7*24*time.Hour.Milliseconds(), 10)
	return []plan{
		{Samples, cmp.Or(o.SamplePartitions, DefaultSamplePartitions), UsageChangelog, days(2)},
		{Jobs, cmp.Or(o.JobPartitions, DefaultJobPartitions), ClusterChangelog, days(14)},
		{UsageChangelog, 0, Samples, compacted},
		{ClusterChangelog, 0, Jobs, compacted},
		{Results, 0, Jobs, days(14)},
		{Forecasts, 1, "", days(7)},
		{Placements, 1, "", days(7)},
		{Warnings, 1, "", days(7)},
		{Rejected, 1, "", days(30)},
		{layoutTopic, 1, "", map[string]string{cleanupPolicy: "delete", "retention.ms": "-1", "retention.bytes": "-1"}},
	}
}

// Ensure creates the topics that are missing and checks them all. It retries
// until ctx ends, unless the topics no longer match the state in them.
func Ensure(ctx context.Context, conn kafkaconn.Config, options Options, check *health.Check) (Layout, error) {
	var layout Layout
	err := check.Retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, attemptLimit)
		defer cancel()
		client, err := conn.Franz(ctx, kgo.RequestRetries(2))
		if err != nil {
			return health.Permanent(err)
		}
		defer client.Close()
		layout, err = ensure(ctx, conn, client, options)
		if health.IsPermanent(err) {
			return err
		}
		return conn.Explain(err)
	})
	return layout, err
}

func ensure(ctx context.Context, conn kafkaconn.Config, client *kgo.Client, options Options) (Layout, error) {
	admin := kadm.NewClient(client)
	layout := Layout{}
	for _, p := range plans(options) {
		like, known := layout[p.like]
		if p.like != "" && !known {
			// An input that is made again must suit the state that its stage still has.
			var err error
			like, err = Describe(ctx, client, conn.Name(p.like))
			if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
				return nil, err
			}
		}
		p.partitions = cmp.Or(like.Partitions, p.partitions)
		topic, err := findOrCreate(ctx, admin, conn.Name(p.name), p, options.Replicas)
		if err != nil {
			return nil, err
		}
		layout[p.name] = topic
	}
	if err := checkSettings(ctx, admin, layout); err != nil {
		return nil, err
	}
	return layout, checkChangelogs(ctx, client, layout)
}

func findOrCreate(ctx context.Context, admin *kadm.Client, name string, p plan, replicas int16) (Topic, error) {
	metadata, err := admin.Metadata(ctx, name)
	if err != nil {
		return Topic{}, err
	}
	if found := metadata.Topics[name]; !errors.Is(found.Err, kerr.UnknownTopicOrPartition) {
		return topicOf(name, found)
	}
	if replicas == 0 {
		replicas = int16(min(3, len(metadata.Brokers)))
	}
	// With the broker's time on each record, history is not deleted as it arrives, and a source's clock can be checked.
	settings := map[string]*string{timestampType: new(appendTime), "min.insync.replicas": new(strconv.Itoa(min(2, max(1, int(replicas)-1))))}
	for key, value := range p.settings {
		settings[key] = &value
	}
	created, err := createAsAllowed(settings, func(settings map[string]*string) (kadm.CreateTopicResponse, error) {
		return admin.CreateTopic(ctx, p.partitions, replicas, settings, name)
	})
	if errors.Is(err, kerr.TopicAlreadyExists) && health.Sleep(ctx, 300*time.Millisecond) {
		return findOrCreate(ctx, admin, name, p, replicas) // Another process has just made it.
	}
	if err != nil && created.ErrMessage != "" {
		err = fmt.Errorf("%w %s", err, created.ErrMessage)
	}
	return Topic{Name: name, ID: created.ID, Partitions: p.partitions}, about(name, err)
}

// createAsAllowed tries again without the settings that only make a restore faster, since managed services refuse small segments.
func createAsAllowed(settings map[string]*string, create func(map[string]*string) (kadm.CreateTopicResponse, error)) (kadm.CreateTopicResponse, error) {
	created, err := create(settings)
	if !errors.Is(err, kerr.PolicyViolation) && !errors.Is(err, kerr.InvalidConfig) {
		return created, err
	}
	delete(settings, "segment.bytes")
	delete(settings, "min.cleanable.dirty.ratio")
	created, err = create(settings)
	if errors.Is(err, kerr.PolicyViolation) {
		// Trying again would not change the policy.
		return created, health.Permanent(err)
	}
	return created, err
}

func about(topic string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}

// checkSettings looks at what correctness rests on, since a site or a broker may have made the topics. Retention is the site's to change.
func checkSettings(ctx context.Context, admin *kadm.Client, layout Layout) error {
	wanted := map[string][2]string{
		layout[Samples].Name: {timestampType, appendTime}, layout[Jobs].Name: {timestampType, appendTime},
		layout[UsageChangelog].Name: {cleanupPolicy, "compact"}, layout[ClusterChangelog].Name: {cleanupPolicy, "compact"},
	}
	described, err := admin.DescribeTopicConfigs(ctx, slices.Sorted(maps.Keys(wanted))...)
	if err != nil {
		return err
	}
	for _, topic := range described {
		key, value := wanted[topic.Name][0], wanted[topic.Name][1]
		switch {
		case topic.Err != nil:
			return about(topic.Name, topic.Err)
		case slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == key && c.MaybeValue() == value }):
		case key == cleanupPolicy:
			return health.Permanent(fmt.Errorf("topic %s must have cleanup.policy=compact and no other, or Kafka deletes the state in it", topic.Name))
		default:
			altered, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: key, Value: &value}}, topic.Name)
			if err == nil {
				err = altered[0].Err
			}
			if err != nil {
				return about(topic.Name, fmt.Errorf("set %s=%s: %w", key, value, err))
			}
		}
	}
	return nil
}
