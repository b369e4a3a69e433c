// Package subscribe reads gpucast's public topics, on kafka-go.
//
// A message may come more than once, so handlers should go by its ID and Revision.
// Only the public topics may be read this way: kafka-go shows aborted records, and
// the other topics have them.
package subscribe

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"

	"gpucast/schemas/public"
)

// Options says where and how to read. Only Brokers is needed.
type Options struct {
	Brokers []string
	// Prefix starts the topics' names. The default is "gpucast".
	Prefix string
	TLS    *tls.Config
	SASL   sasl.Mechanism
	// Group, if set, makes Kafka remember which messages have been handled, so
	// that a later subscription of the same group goes on from there.
	Group string
	// FromStart begins at the oldest message that Kafka has kept, instead of at
	// the next new one. For a group it counts only while the group has no place in the topic.
	// If the topic is made anew under a subscription, that reads all of the new one either way.
	FromStart bool
	// ToEnd returns after the messages that were there at the start. It cannot be combined with Group.
	ToEnd bool
	// Trouble, if set, is told when Kafka cannot be read, which is then tried again, and is given nil when it can.
	Trouble func(error)
	// Skipped, if set, is told of each message that is not JSON of a version that this package knows.
	Skipped func(error)
}

// Forecasts calls handle for each forecast, one at a time, until ctx ends or handle fails. It returns that error.
func Forecasts(ctx context.Context, options Options, handle func(public.Forecast) error) error {
	return Raw(ctx, options, "forecasts", decoding(options, handle))
}

// Placements is like [Forecasts]. It also gives advice that has expired, so check Holds.
func Placements(ctx context.Context, options Options, handle func(public.Placement) error) error {
	return Raw(ctx, options, "placements", decoding(options, handle))
}

// Warnings is like [Forecasts], for trouble on nodes and running jobs.
func Warnings(ctx context.Context, options Options, handle func(public.Warning) error) error {
	return Raw(ctx, options, "warnings", decoding(options, handle))
}

// Rejected is like [Forecasts], for the records that gpucast could not use.
func Rejected(ctx context.Context, options Options, handle func(public.Rejected) error) error {
	return Raw(ctx, options, "rejected", decoding(options, handle))
}

func decoding[M any](options Options, handle func(M) error) func([]byte) error {
	return func(data []byte) error {
		var header public.Header
		var message M
		err := json.Unmarshal(data, &header)
		if err == nil && (header.Version < 1 || header.Version > public.Version) {
			err = fmt.Errorf("it has version %d, and this build reads 1 to %d", header.Version, public.Version)
		}
		if err == nil {
			err = json.Unmarshal(data, &message)
		}
		if err == nil {
			return handle(message)
		}
		if options.Skipped != nil {
			options.Skipped(fmt.Errorf("a message was skipped: %w", err))
		}
		return nil
	}
}

// Raw is like [Forecasts], but gives the JSON of the named topic, such as "placements", as it is.
func Raw(ctx context.Context, options Options, name string, handle func([]byte) error) error {
	switch {
	case len(options.Brokers) == 0:
		return errors.New("no brokers are given")
	case options.ToEnd && options.Group != "":
		return errors.New("a group cannot stop at the end")
	}
	s := &subscription{
		Options: options, topic: cmp.Or(options.Prefix, "gpucast") + "." + name, handle: handle,
		dialer: &kafka.Dialer{ClientID: "gpucast-subscribe", Timeout: 5 * time.Second, TLS: options.TLS, SASLMechanism: options.SASL},
	}
	return s.run(ctx)
}
