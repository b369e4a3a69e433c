// Package publish sends events to Kafka or to a pilot, at least once and in order. It numbers
// them, so that the stages count each once however often it is sent, and it is
// the one place where secrets and users' names are taken out.
package publish

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/internal/redact"
	"gpucast/schemas"
)

// What is sent at once must make one batch per partition. Were it two, the second
// might arrive while the first had failed, whose retry would then pass for a repeat.
const (
	flushBytes = schemas.MaxRecordBytes
	batchBytes = 1_000_000
	// kafka-go allocates room for this many with every batch.
	batchRecords = 256
	// overheadBytes is more than Kafka's framing adds to a record.
	overheadBytes = 64
)

// Config holds a publisher's settings.
type Config struct {
	Conn kafkaconn.Config
	// Post, if set, takes the place of Kafka. It returns once a server has stored the encoded records.
	Post func(ctx context.Context, records [][]byte) error
	// Source names the sender.
	Source string
	// BootID tells this run of the source from others. It defaults to a random one.
	BootID string
	// Key makes users' pseudonyms. Secrets are taken out of scripts with or without one.
	Key redact.Key
	// Patience is how long one flush may retry. With none it retries until its context ends.
	Patience time.Duration
	Check    *health.Check
}

// A Publisher gathers events and sends them. It is not safe for concurrent use.
type Publisher struct {
	config    Config
	transport *kafka.Transport
	writer    *kafka.Writer
	sequence  uint64
	waiting   []kafka.Message
	size      int
	// flushed is when AddAt last found the queue empty.
	flushed time.Time
}

// New returns a publisher that has not connected yet. The topics must exist by its first flush.
func New(config Config) (*Publisher, error) {
	mechanism, err := config.Conn.SASL()
	if err != nil {
		return nil, err
	}
	if config.BootID == "" {
		config.BootID = rand.Text()[:13]
	}
	transport := &kafka.Transport{
		ClientID: config.Conn.Prefix, DialTimeout: kafkaconn.DialTimeout, TLS: config.Conn.TLS, SASL: mechanism,
		// Thousands of nodes must not keep asking who leads. A failure makes them ask at once.
		MetadataTTL: 5 * time.Minute, MetadataTopics: []string{config.Conn.Name(topics.Samples), config.Conn.Name(topics.Jobs)},
	}
	return &Publisher{config: config, transport: transport, writer: &kafka.Writer{
		Addr: kafka.TCP(config.Conn.Brokers...), Transport: transport, Balancer: &kafka.Murmur2Balancer{}, RequiredAcks: kafka.RequireAll, MaxAttempts: 1,
		BatchSize: batchRecords, BatchBytes: batchBytes, BatchTimeout: time.Millisecond, Compression: kafka.Snappy,
	}}, nil
}

// Add numbers an event and queues it, after a flush if the queue is full. It neither changes nor keeps r.
func (p *Publisher) Add(ctx context.Context, r *schemas.Record) error {
	data, err := p.encode(r, p.sequence+1)
	if err == nil && !p.hasRoom(r, data) {
		err = p.Flush(ctx)
	}
	if err != nil {
		return err
	}
	p.queue(r, data)
	p.sequence++
	return nil
}

func (p *Publisher) encode(r *schemas.Record, sequence uint64) ([]byte, error) {
	out := Private(r, p.config.Key)
	out.Sender = &schemas.Sender{Source: p.config.Source, BootId: p.config.BootID, Sequence: sequence}
	data, err := schemas.Encode(out)
	if len(data) > schemas.MaxRecordBytes {
		return nil, fmt.Errorf("an event has %d bytes, where the limit is %d", len(data), schemas.MaxRecordBytes)
	}
	return data, err
}

func sizeOf(r *schemas.Record, data []byte) int { return len(r.Key()) + len(data) + overheadBytes }

func (p *Publisher) hasRoom(r *schemas.Record, data []byte) bool {
	return p.size+sizeOf(r, data) <= flushBytes && len(p.waiting) < batchRecords
}

// queue adds r's encoded form.
func (p *Publisher) queue(r *schemas.Record, data []byte) {
	topic := topics.Jobs
	if r.ForNode() {
		topic = topics.Samples
	}
	p.waiting = append(p.waiting, kafka.Message{Topic: p.config.Conn.Name(topic), Key: []byte(r.Key()), Value: data})
	p.size += sizeOf(r, data)
}

// Flush returns once Kafka has stored every queued event. After an error they stay queued.
func (p *Publisher) Flush(ctx context.Context) error {
	if len(p.waiting) == 0 {
		return nil
	}
	if p.config.Patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.config.Patience)
		defer cancel()
	}
	err := p.config.Check.Retry(ctx, func() error {
		if p.config.Post != nil {
			return p.post(ctx)
		}
		err := p.writer.WriteMessages(ctx, p.waiting...)
		if err != nil {
			p.transport.CloseIdleConnections()
		}
		if each := (kafka.WriteErrors)(nil); errors.As(err, &each) {
			var failed []kafka.Message
			for i, cause := range each {
				if cause != nil {
					failed, err = append(failed, p.waiting[i]), cause
				}
			}
			p.waiting = failed
		}
		return p.config.Conn.Explain(err)
	})
	if err == nil {
		p.waiting, p.size = nil, 0
	}
	return err
}

func (p *Publisher) post(ctx context.Context) error {
	var records [][]byte
	for _, message := range p.waiting {
		records = append(records, message.Value)
	}
	return p.config.Post(ctx, records)
}

// Close lets go of the connections. It does not flush.
func (p *Publisher) Close() {
	_ = p.writer.Close() // It always returns nil.
	p.transport.CloseIdleConnections()
}
