package subscribe

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"
)

const (
	retryEvery = time.Second
	// probeEvery is how long a silence may last before the brokers are asked whether they are there.
	probeEvery = 10 * time.Second
)

type subscription struct {
	Options
	topic  string
	dialer *kafka.Dialer
	// identity is set while it runs.
	identity *identity
	// mu lets one partition at a time call the user's functions.
	mu     sync.Mutex
	handle func([]byte) error
}

func (s *subscription) run(ctx context.Context) (err error) {
	s.identity, err = s.newIdentity()
	if err != nil {
		return err
	}
	defer s.identity.client.Close()
	for {
		err := s.follow(ctx)
		if !errors.Is(err, errReplaced) {
			return err
		}
		// All that a new topic holds is new.
		s.FromStart = true
	}
}

// follow reads the topic that has the name now, and returns errReplaced if another takes its place.
func (s *subscription) follow(ctx context.Context) error {
	id, bounds, err := s.await(ctx)
	if err != nil {
		return err
	}
	readCtx, stop := context.WithCancel(ctx)
	watched := make(chan error)
	go func() {
		err := s.identity.watch(readCtx, id)
		stop()
		watched <- err
	}()
	err = s.readPartitions(readCtx, id, bounds)
	stop()
	// The handler's own error comes before the watch's.
	if cause := <-watched; errors.Is(cause, errReplaced) && errors.Is(err, context.Canceled) {
		return cause
	}
	return err
}

// await waits until the topic is there, and returns its id and each partition's offsets.
func (s *subscription) await(ctx context.Context) ([16]byte, []kafka.PartitionOffsets, error) {
	for {
		// The id comes first, so that the offsets of an older topic never pass for those of this one.
		id, idErr := s.identity.lookUp(ctx)
		bounds, err := s.probe(ctx)
		if err == nil && idErr == nil {
			return id, bounds, nil
		}
		if err == nil {
			s.report(ctx, fmt.Errorf("topic %s: %w", s.topic, idErr))
		}
		// Whatever a topic has that did not exist at the start is new.
		s.FromStart = s.FromStart || errors.Is(err, kafka.UnknownTopicOrPartition) || errors.Is(idErr, kerr.UnknownTopicOrPartition)
		if !sleep(ctx, retryEvery) {
			return id, nil, ctx.Err()
		}
	}
}

// sleep waits, and reports whether ctx is still going.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

func (s *subscription) readPartitions(ctx context.Context, id [16]byte, bounds []kafka.PartitionOffsets) error {
	config := kafka.ReaderConfig{Brokers: s.Brokers, Topic: s.topic, Dialer: s.dialer, MaxBytes: 4 << 20, MaxWait: time.Second, ReadLagInterval: -1, StartOffset: kafka.LastOffset}
	if s.Group != "" {
		config.GroupID = s.Group
		if s.FromStart {
			config.StartOffset = kafka.FirstOffset
		}
		return s.read(ctx, kafka.NewReader(config), id, -1)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range bounds {
		from, end := b.LastOffset, int64(-1)
		if s.FromStart {
			from = b.FirstOffset
		}
		if s.ToEnd {
			end = b.LastOffset
		}
		config.Partition = b.Partition
		if from != end {
			reader := kafka.NewReader(config)
			group.Go(func() error {
				if err := reader.SetOffset(from); err != nil {
					return errors.Join(err, reader.Close())
				}
				return s.read(ctx, reader, id, end)
			})
		}
	}
	return group.Wait()
}

// probe returns each partition's offsets, and reports the outcome. It never makes a broker create the topic.
func (s *subscription) probe(ctx context.Context) ([]kafka.PartitionOffsets, error) {
	transport := &kafka.Transport{ClientID: s.dialer.ClientID, DialTimeout: s.dialer.Timeout, TLS: s.TLS, SASL: s.SASL, MetadataTopics: []string{s.topic}}
	defer transport.CloseIdleConnections()
	bounds, err := offsets(ctx, &kafka.Client{Addr: kafka.TCP(s.Brokers...), Transport: transport, Timeout: 2 * s.dialer.Timeout}, s.topic)
	if err != nil {
		err = fmt.Errorf("topic %s: %w", s.topic, err)
	}
	s.report(ctx, err)
	return bounds, err
}

func (s *subscription) report(ctx context.Context, err error) {
	if s.Trouble != nil && ctx.Err() == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.Trouble(err)
	}
}

func offsets(ctx context.Context, client *kafka.Client, topic string) ([]kafka.PartitionOffsets, error) {
	metadata, err := client.Metadata(ctx, &kafka.MetadataRequest{Topics: []string{topic}})
	if err != nil {
		return nil, err
	}
	var requests []kafka.OffsetRequest
	for _, t := range metadata.Topics {
		if t.Error != nil {
			return nil, t.Error
		}
		for _, p := range t.Partitions {
			requests = append(requests, kafka.FirstOffsetOf(p.ID), kafka.LastOffsetOf(p.ID))
		}
	}
	listed, err := client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: requests}})
	if err != nil {
		return nil, err
	}
	for _, p := range listed.Topics[topic] {
		if p.Error != nil {
			return nil, p.Error
		}
	}
	return listed.Topics[topic], nil
}

// read handles a reader's messages before the offset end, or all of them if that is negative.
func (s *subscription) read(ctx context.Context, reader *kafka.Reader, id [16]byte, end int64) error {
	defer reader.Close() //nolint:errcheck // Every commit has been waited for.
	for ctx.Err() == nil {
		fetchCtx, cancel := context.WithTimeout(ctx, probeEvery)
		message, err := reader.FetchMessage(fetchCtx)
		cancel()
		if err != nil {
			// The reader reconnects by itself, and says nothing of why it must.
			_, _ = s.probe(ctx)
			continue
		}
		s.mu.Lock()
		err = s.handle(message.Value)
		s.mu.Unlock()
		if err != nil || (end >= 0 && message.Offset+1 >= end) {
			return err
		}
		if s.Group != "" && errors.Is(s.commit(ctx, reader, id, message), errReplaced) {
			return errReplaced
		}
	}
	return ctx.Err()
}

// commit stores the group's place after a message. If it fails, the message only comes again.
func (s *subscription) commit(ctx context.Context, reader *kafka.Reader, id [16]byte, message kafka.Message) error {
	commitCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.dialer.Timeout)
	defer cancel()
	// Kafka deletes a group's offsets with the topic. One that was committed after that would skip the new topic's start.
	err := s.identity.verify(commitCtx, id)
	if err == nil {
		err = reader.CommitMessages(commitCtx, message)
	}
	s.report(ctx, err)
	return err
}
