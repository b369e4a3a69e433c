package topics

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
)

const (
	watchEvery = time.Second
	// missingLooks is how many looks in a row must miss a topic before it counts as deleted. A broker
	// may be behind the others, and whoever deleted the topic may be about to make it with settings of their own.
	missingLooks = 10
)

// ErrReplaced means that a topic is no longer the one that was looked up. Offsets in the
// old one say nothing about the new one, and franz-go's clients refuse to move on to it.
var ErrReplaced = errors.New("it has been deleted, or made anew")

// Verify fails if the topic is missing, or is no longer the one that was looked up.
func (t Topic) Verify(ctx context.Context, client *kgo.Client) error {
	now, err := Describe(ctx, client, t.Name)
	if err != nil {
		return err
	}
	return t.VerifyID(now.ID)
}

// VerifyID fails if a broker has given another id for the topic's name. An old broker gives none.
func (t Topic) VerifyID(id [16]byte) error {
	if id != t.ID && id != [16]byte{} {
		return about(t.Name, ErrReplaced)
	}
	return nil
}

// While calls work, and ends its context if one of the topics is deleted or made anew.
// It then returns [ErrReplaced], once work has returned, unless that fails permanently.
func While(ctx context.Context, conn kafkaconn.Config, watched []Topic, work func(context.Context) error) error {
	client, err := conn.Franz(ctx, kgo.RequestRetries(1))
	if err != nil {
		return err
	}
	defer client.Close()
	workCtx, stop := context.WithCancel(ctx)
	replaced := make(chan error)
	go func() {
		err := watch(workCtx, kadm.NewClient(client), watched)
		stop()
		replaced <- err
	}()
	err = work(workCtx)
	stop()
	if cause := <-replaced; cause != nil && !health.IsPermanent(err) {
		return cause
	}
	return err
}

// watch returns nil when ctx ends, and waits out outages.
func watch(ctx context.Context, admin *kadm.Client, watched []Topic) error {
	var names []string
	for _, topic := range watched {
		names = append(names, topic.Name)
	}
	missed := map[string]int{}
	for health.Sleep(ctx, watchEvery) {
		lookCtx, cancel := context.WithTimeout(ctx, attemptLimit)
		metadata, err := admin.Metadata(lookCtx, names...)
		cancel()
		if err != nil {
			continue
		}
		for _, topic := range watched {
			found := metadata.Topics[topic.Name]
			if errors.Is(found.Err, kerr.UnknownTopicOrPartition) {
				missed[topic.Name]++
			} else {
				missed[topic.Name] = 0
			}
			if missed[topic.Name] >= missingLooks {
				return about(topic.Name, ErrReplaced)
			}
			if err := topic.VerifyID(found.ID); err != nil {
				return err
			}
		}
	}
	return nil
}
