package subscribe

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	franzsasl "github.com/twmb/franz-go/pkg/sasl"
)

// watchEvery is how often the topic's id is looked up.
const watchEvery = 2 * time.Second

var errReplaced = errors.New("the topic has been made anew")

// An identity looks up the topic's id, which changes if the topic is deleted and made anew. kafka-go knows
// topics only by name, and would go on from its offset in the old one, so this uses franz-go.
type identity struct {
	client  *kgo.Client
	topic   string
	timeout time.Duration
}

func (s *subscription) newIdentity() (*identity, error) {
	options := []kgo.Opt{kgo.SeedBrokers(s.Brokers...), kgo.ClientID(s.dialer.ClientID), kgo.DialTimeout(s.dialer.Timeout), kgo.DisableClientMetrics(), kgo.RequestRetries(1)}
	if s.TLS != nil {
		options = append(options, kgo.DialTLSConfig(s.TLS))
	}
	if s.SASL != nil {
		options = append(options, kgo.SASL(mechanism{s.SASL}))
	}
	client, err := kgo.NewClient(options...)
	return &identity{client, s.topic, 2 * s.dialer.Timeout}, err
}

func (i *identity) lookUp(ctx context.Context) ([16]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, i.timeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &i.topic}}
	response, err := request.RequestWith(ctx, i.client)
	if err != nil {
		return [16]byte{}, err
	}
	if len(response.Topics) != 1 {
		return [16]byte{}, kerr.UnknownTopicOrPartition
	}
	return response.Topics[0].TopicID, kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// verify returns errReplaced if the topic no longer has this id, and another error if that cannot be told.
func (i *identity) verify(ctx context.Context, id [16]byte) error {
	now, err := i.lookUp(ctx)
	if err == nil && now != id {
		return errReplaced
	}
	return err
}

// watch returns when ctx ends or the topic no longer has this id.
func (i *identity) watch(ctx context.Context, id [16]byte) error {
	for sleep(ctx, watchEvery) {
		if errors.Is(i.verify(ctx, id), errReplaced) {
			return errReplaced
		}
	}
	return ctx.Err()
}

// mechanism gives kafka-go's SASL mechanism the form that franz-go takes.
type mechanism struct{ sasl.Mechanism }

func (m mechanism) Authenticate(ctx context.Context, address string) (franzsasl.Session, []byte, error) {
	// Some mechanisms sign the broker's address, and find it in the context.
	host, portText, _ := net.SplitHostPort(address) // The client has dialled it.
	port, _ := strconv.Atoi(portText)
	ctx = sasl.WithMetadata(ctx, &sasl.Metadata{Host: host, Port: port})
	machine, first, err := m.Start(ctx)
	return session(func(challenge []byte) (bool, []byte, error) { return machine.Next(ctx, challenge) }), first, err
}

type session func(challenge []byte) (done bool, response []byte, err error)

func (s session) Challenge(challenge []byte) (bool, []byte, error) { return s(challenge) }
