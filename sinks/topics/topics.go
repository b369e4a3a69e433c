// Package topics republishes committed forecasts, placements, warnings and rejections
// as JSON, outside any transaction, so that every Kafka client can read them.
package topics

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"gpucast/internal/health"
	"gpucast/internal/kafka/kafkaconn"
	"gpucast/internal/kafka/topics"
	"gpucast/schemas"
	"gpucast/sinks/internal/feed"
)

// Run republishes until ctx ends.
func Run(ctx context.Context, conn kafkaconn.Config, board *health.Board, registry prometheus.Registerer) error {
	f := feed.Feed{Conn: conn, Name: "topics", Topic: conn.Name(topics.Results), Board: board, Registry: registry}
	// Some clients need a library for each kind of compression.
	return f.Run(ctx, func(ctx context.Context, client *kgo.Client, batch []*kgo.Record) error {
		var messages []*kgo.Record
		for _, record := range batch {
			message, err := messageOf(feed.Lasting(record))
			if err != nil {
				message, err = messageOf(feed.Reject(record, err))
				if err != nil {
					return err
				}
			}
			if message != nil {
				message.Topic = conn.Name(message.Topic)
				messages = append(messages, message)
			}
		}
		return conn.Explain(client.ProduceSync(ctx, messages...).FirstErr())
	}, kgo.ProducerBatchCompression(kgo.NoCompression()))
}

// messageOf returns a result's message, with its topic's short name, or nil if it is not public.
func messageOf(r *schemas.Record) (*kgo.Record, error) {
	var topic, key string
	var value any
	switch body := r.GetBody().(type) {
	case *schemas.Record_Forecast:
		series := body.Forecast.Series
		topic = topics.Forecasts
		key = r.Cluster + "/" + series.GetMetric().Word() + "/" + series.GetPartition()
		value = forecastOf(r, body.Forecast)
	case *schemas.Record_Placement:
		topic = topics.Placements
		key = body.Placement.Id
		value = placementOf(r, body.Placement)
	case *schemas.Record_Warning:
		topic = topics.Warnings
		key = body.Warning.Id
		value = warningOf(r, body.Warning)
	case *schemas.Record_Rejected:
		topic = topics.Rejected
		key = feed.RejectedID(r)
		value = rejectedOf(r, body.Rejected)
	default:
		return nil, nil
	}
	data, err := json.Marshal(value)
	if size := len(key) + len(data); err == nil && size > schemas.MaxRecordBytes {
		err = fmt.Errorf("its message has %d bytes, where the limit is %d", size, schemas.MaxRecordBytes)
	}
	return &kgo.Record{Topic: topic, Key: []byte(key), Value: data}, err
}
