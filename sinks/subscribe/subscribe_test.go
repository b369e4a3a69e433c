package subscribe_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"gpucast/internal/kafka/topics"
	"gpucast/internal/testkit/kafkatest"
	"gpucast/schemas/public"
	"gpucast/sinks/subscribe"
)

var errStop = errors.New("stop")

// read returns the ids that come before the one at which it fails.
func read(t *testing.T, options subscribe.Options, failAt string) string {
	var ids []string
	options.Skipped = func(error) { ids = append(ids, "skipped") }
	err := subscribe.Placements(t.Context(), options, func(p public.Placement) error {
		if p.ID == failAt {
			return errStop
		}
		ids = append(ids, p.ID)
		return nil
	})
	if !errors.Is(err, errStop) && (err != nil || !options.ToEnd) {
		t.Errorf("got %v", err)
	}
	return strings.Join(ids, " ")
}

func TestWhereASubscriptionStartsAndStops(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	b, _ := kafkatest.Fake(t)
	b.Ensure(topics.Options{})
	send := func(version int, id string) {
		b.Produce(topics.Placements, id, fmt.Appendf(nil, `{"version": %d, "id": %q, "added_later": true}`, version, id))
	}
	whole := subscribe.Options{Brokers: b.Conn.Brokers, FromStart: true, ToEnd: true}
	if got := read(t, whole, "-"); got != "" {
		t.Errorf("an empty topic gave %q", got)
	}
	send(1, "a")
	send(2, "newer")
	b.Produce(topics.Placements, "", []byte("junk"))
	send(1, "b")
	send(1, "c")
	if got := read(t, whole, "-"); got != "a skipped skipped b c" {
		t.Errorf("got %q", got)
	}

	// A message whose handler failed comes again.
	group := subscribe.Options{Brokers: b.Conn.Brokers, FromStart: true, Group: "g"}
	if first, second := read(t, group, "b"), read(t, group, "c"); first != "a skipped skipped" || second != "b" {
		t.Errorf("a group got %q, and then %q", first, second)
	}

	// Trouble is first told once the subscription has its place.
	fresh := subscribe.Options{Brokers: b.Conn.Brokers, Trouble: func(error) {
		send(1, "d")
		send(1, "e")
	}}
	if got := read(t, fresh, "e"); got != "d" {
		t.Errorf("a new subscription got %q", got)
	}
}

func TestASubscriptionReadsAllOfATopicThatIsMadeAnew(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	for _, group := range []string{"", "g"} {
		for name, later := range map[string][]string{"shorter": {"d"}, "longer": {"d", "e", "f", "g", "h"}} {
			t.Run(name+group, func(t *testing.T) {
				t.Parallel()
				b, _ := kafkatest.Fake(t)
				b.Ensure(topics.Options{})
				send := func(ids ...string) {
					for _, id := range ids {
						b.Produce(topics.Placements, id, fmt.Appendf(nil, `{"version": 1, "id": %q}`, id))
					}
				}
				send("a", "b", "c")
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				seen := map[string]bool{}
				err := subscribe.Placements(ctx, subscribe.Options{Brokers: b.Conn.Brokers, FromStart: true, Group: group}, func(p public.Placement) error {
					seen[p.ID] = true
					if p.ID == "c" {
						b.Remake(topics.Placements)
						send(later...)
					}
					if len(seen) == 3+len(later) {
						return errStop
					}
					return nil
				})
				if !errors.Is(err, errStop) {
					t.Errorf("got %v, and then %v", seen, err)
				}
			})
		}
	}
}
