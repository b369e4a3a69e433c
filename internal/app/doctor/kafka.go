package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/agents/encoder"
	"gpucast/internal/app/server"
	"gpucast/internal/kafka/lag"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/units"
	"gpucast/schemas"
)

const (
	stepKafka   = "Kafka"
	stepResults = "results"
	checkKafka  = "Check --brokers, the --kafka settings and the brokers' logs."
)

func (d doctor) kafka(ctx context.Context) {
	client, err := d.Kafka.Franz(ctx, kgo.RequestRetries(2))
	if err != nil {
		d.stop(stepKafka, checkKafka, "%v", err)
		return
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if !d.topics(ctx, admin) {
		return
	}
	// The jobs' tail must outlast the burst of every node's window, to hold a heartbeat.
	events, eventsErr := d.tail(ctx, admin, topics.Jobs, 20_000)
	samples, samplesErr := d.tail(ctx, admin, topics.Samples, 1000)
	results, resultsErr := d.tail(ctx, admin, topics.Results, 2000)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	readers, err := lag.Measure(ctx, *d.Kafka, client)
	err = cmp.Or(eventsErr, samplesErr, resultsErr, err)
	if err != nil {
		// A new broker has no coordinator of groups at first.
		d.notYet(stepKafka, checkKafka, "%v", err)
		return
	}
	d.sources(events, samples)
	for _, r := range readers {
		d.reader(r)
		if r.Topic == topics.Jobs {
			d.results(results)
		}
	}
	if slices.ContainsFunc(results, func(r stored) bool { return r.GetEncodeRequest() != nil && d.Now.Sub(r.at) < recent }) {
		d.encoder(ctx, admin)
	}
}

// A stored record has the time at which Kafka got it.
type stored struct {
	*schemas.Record
	at time.Time
}

// tail returns the last records of each of a topic's partitions, less those that cannot be decoded.
func (d doctor) tail(ctx context.Context, admin *kadm.Client, topic string, offsets int64) ([]stored, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	topic = d.Kafka.Name(topic)
	spans, err := lag.SpansOf(ctx, admin, topic)
	if err != nil {
		return nil, d.Kafka.Explain(err)
	}
	for partition, span := range spans {
		spans[partition] = lag.Span{From: max(span.From, span.Until-offsets), Until: span.Until}
	}
	records, err := lag.Read(ctx, *d.Kafka, topic, spans)
	var decoded []stored
	for _, record := range records {
		if r, err := schemas.Decode(record.Value); err == nil && !record.Attrs.IsControl() {
			decoded = append(decoded, stored{r, record.Timestamp})
		}
	}
	return decoded, d.Kafka.Explain(err)
}

// topics reports whether the path can be followed any further.
func (d doctor) topics(ctx context.Context, admin *kadm.Client) bool {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var names []string
	for _, topic := range []string{topics.Samples, topics.UsageChangelog, topics.Jobs, topics.ClusterChangelog, topics.Results} {
		names = append(names, d.Kafka.Name(topic))
	}
	metadata, err := admin.Metadata(ctx, names...)
	if err != nil {
		d.stop(stepKafka, checkKafka, "%v", d.Kafka.Explain(err))
		return false
	}
	for _, name := range names {
		if err := metadata.Topics[name].Err; errors.Is(err, kerr.UnknownTopicOrPartition) {
			d.notYet(stepKafka, "Start 'gpucast serve', which creates the topics, or check --topic-prefix.", "there is no topic %s", name)
			return false
		} else if err != nil {
			d.notYet(stepKafka, checkKafka, "topic %s: %v", name, d.Kafka.Explain(err))
			return false
		}
	}
	for pair := range slices.Chunk(names[:4], 2) {
		if has, had := len(metadata.Topics[pair[0]].Partitions), len(metadata.Topics[pair[1]].Partitions); has != had {
			d.stop(stepKafka, fmt.Sprintf("Make it again with %d, or delete both to start that stage afresh.", had),
				"%s has %d partitions, but the state in %s was made for %d", pair[0], has, pair[1], had)
			return false
		}
	}
	d.ok(stepKafka, "%s, with the topics of %s", units.Count(len(metadata.Brokers), "broker"), d.Kafka.Prefix)
	return true
}

func (d doctor) reader(r lag.Reader) {
	step := "role " + r.Role
	start := "Start it: gpucast serve --roles " + r.Role
	fail := d.notYet
	if r.Role == server.RoleClickHouse {
		start += " --clickhouse DSN"
		if d.ClickHouse == nil {
			// The site may have none, or may have given it up.
			fail = d.warn
			if !r.Ran {
				return
			}
		}
	}
	waited, seen := d.waited[r.Group]
	if !seen {
		d.waited[r.Group] = r.Waiting
	}
	switch topic := d.Kafka.Name(r.Topic); {
	case r.Processes == 0:
		fail(step, start, "no process reads %s", topic)
	case r.Behind() && r.Waiting < waited:
		d.warn(step, "It does this after a backfill, an import or an outage. Wait.", "it is catching up, with %s of %s to go", units.Count(r.Waiting, "offset"), topic)
	case r.Behind():
		fail(step, "After an import or an outage, wait. If the age keeps growing, the process's /readyz and its log name the cause.",
			"it is %s and %s behind on %s", units.Duration(r.Age.Truncate(time.Second).Milliseconds()), units.Count(r.Waiting, "offset"), topic)
	default:
		d.ok(step, "it keeps up with %s, in %s", topic, units.Count(r.Processes, "instance"))
	}
}

func (d doctor) encoder(ctx context.Context, admin *kadm.Client) {
	const step = "encoder"
	group := d.Kafka.Name(encoder.Group)
	described, err := admin.DescribeGroups(ctx, group)
	switch workers := len(described[group].Members); {
	case err != nil:
		d.warn(step, checkKafka, "%v", d.Kafka.Explain(err))
	case workers == 0:
		d.warn(step, "Start 'gpucast encoder', or take --encode-requests from 'gpucast serve'.", "no worker takes the encode requests, so sizings are not revised")
	default:
		d.ok(step, "the encode requests go to %s", units.Count(workers, "worker"))
	}
}

func (d doctor) results(results []stored) {
	var latest, rejection stored
	rejections, verdicts := 0, map[string]schemas.Verdict{}
	for _, r := range results {
		switch {
		case r.GetSourceStatus() != nil:
		case r.GetRejected() == nil && r.at.After(latest.at):
			latest = r
		case r.GetRejected() != nil && d.Now.Sub(r.at) < recent:
			rejections++
			if !r.at.Before(rejection.at) {
				rejection = r
			}
		}
		if p := r.GetPlacement(); p != nil && r.History == nil && !r.Repeat {
			verdicts[r.Cluster] = p.Verdict
		}
	}
	if latest.Record == nil {
		d.warn(stepResults, "They come with the first job, or at the end of the first hour.", "there are none yet")
	} else {
		d.ok(stepResults, "the latest came %s ago", d.age(latest.at))
	}
	if rejections > 0 {
		d.warn(stepResults, "'gpucast tail rejected --to-end' lists them. Mend their source.",
			"at least %s rejected in the last day, the latest %s ago: %s", units.Count(rejections, "record"), d.age(rejection.at), rejection.GetRejected().Reason)
	}
	for _, cluster := range sortedKeys(verdicts) {
		if verdicts[cluster] == schemas.Verdict_VERDICT_NO_INVENTORY {
			d.warn(stepResults, "Check that its collector may list nodes.", "cluster %s has no known nodes, so its jobs get no placement", cluster)
		}
	}
}
