// Package send delivers a digest by mail and to a webhook.
//
// A period's letters go into an outbox in one transaction, with a note of what they tell. Each is taken out once it has been accepted.
// So a rerun sends only what is left.
package send

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.etcd.io/bbolt"

	"gpucast/internal/boltmap"
	"gpucast/internal/plain"
	"gpucast/internal/redact"
	"gpucast/sinks/digest"
)

var (
	lettersBucket = []byte("letters")
	// toldBucket has, by the hash of each thing that a user was told, the end of that digest's period.
	toldBucket  = []byte("told")
	notesBucket = []byte("notes")
)

// untilNote is the end of the last period that was queued.
const untilNote = "until"

// A Sender sends digests.
type Sender struct {
	outbox      string
	repeatAfter time.Duration
	book        book
	// Either may be unset.
	mailer  *mailer
	webhook string
}

// A letter is one message for one address. With none, it is for the webhook.
type letter struct{ To, Subject, Text, HTML string }

// A Result says what a run did.
type Result struct {
	// IsDue is false if this period's digest, or one of nearly the same period, had been queued before.
	IsDue bool
	Sent  int
	// NoAddress counts the users with findings, and the accounts, that nobody is known to write to for.
	NoAddress int
}

// Send queues the digest if it is due, and sends all that is in the outbox. What fails stays there.
func (s *Sender) Send(ctx context.Context, d *digest.Digest) (result Result, err error) {
	db, err := boltmap.Open(filepath.Join(s.outbox, "outbox.db"))
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	notes, err := boltmap.Load(db, notesBucket)
	if err != nil {
		return result, err
	}
	result.IsDue = hasNearlyPassed(d.Period.ToMs-d.Period.FromMs, notes[untilNote], d.Period.ToMs)
	if result.IsDue {
		if err := s.queue(db, d, &result); err != nil {
			return result, err
		}
	}
	err = s.flush(ctx, db, &result)
	return result, err
}

// hasNearlyPassed reports whether nine tenths of a length of time lie between a stored time and nowMs.
// A timer may fire a little early, and a week with a change of clocks is an hour short.
func hasNearlyPassed(lengthMs int64, since []byte, nowMs int64) bool {
	passedMs := nowMs - int64(boltmap.NumberOf(since))
	return 10*passedMs >= 9*lengthMs
}

func hashOf(parts ...any) string {
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

func (s *Sender) queue(db *bbolt.DB, d *digest.Digest, result *Result) error {
	told, err := boltmap.Load(db, toldBucket)
	if err != nil {
		return err
	}
	for key, toldAt := range told {
		if hasNearlyPassed(s.repeatAfter.Milliseconds(), toldAt, d.Period.ToMs) {
			told[key] = nil
		}
	}
	until := boltmap.Number(uint64(d.Period.ToMs))
	letters := map[string][]byte{}
	for _, m := range d.Messages(func(key string) bool { return told[hashOf(key)] != nil }) {
		if m.Audience == digest.Users && len(m.Tells) == 0 {
			continue
		}
		html, err := m.HTML()
		if err != nil {
			return err
		}
		addresses := s.addressesOf(m)
		if len(addresses) == 0 {
			result.NoAddress++
			continue
		}
		for _, to := range addresses {
			id := hashOf(fmt.Sprint(d.Period.ToMs), m.Audience, m.Name, to)
			letters[id], _ = json.Marshal(letter{to, plain.Text(m.Subject), m.Text(), html}) // Texts always make JSON.
		}
		for _, key := range m.Tells {
			told[hashOf(key)] = until
		}
	}
	return db.Update(func(tx *bbolt.Tx) error {
		return errors.Join(boltmap.Change(tx, lettersBucket, letters), boltmap.Change(tx, toldBucket, told), boltmap.Change(tx, notesBucket, map[string][]byte{untilNote: until}))
	})
}

// addressesOf has "" for the webhook. A channel has many readers, so it gets no user's or lead's message.
func (s *Sender) addressesOf(m digest.Message) (addresses []string) {
	if s.mailer != nil && (m.Audience != digest.Users || !redact.IsPseudonym(m.Name)) {
		addresses = slices.Clone(s.book.ofMessage(m))
	}
	if s.webhook != "" && m.Audience == digest.Admins {
		addresses = append(addresses, "")
	}
	return addresses
}

func (s *Sender) flush(ctx context.Context, db *bbolt.DB, result *Result) error {
	// After so many the server is taken to be down.
	const mostFailures = 5
	letters, err := boltmap.Load(db, lettersBucket)
	if err != nil {
		return err
	}
	var refusals, failures []error
	for _, id := range slices.Sorted(maps.Keys(letters)) {
		var l letter
		if err := json.Unmarshal(letters[id], &l); err != nil {
			return fmt.Errorf("the outbox is damaged: %w", err)
		}
		if l.To != "" && len(failures) >= mostFailures {
			continue
		}
		remove := func() error {
			return db.Update(func(tx *bbolt.Tx) error { return tx.Bucket(lettersBucket).Delete([]byte(id)) })
		}
		switch err := s.deliver(ctx, id, l, remove); {
		case err == nil:
			result.Sent++
		case errors.Is(err, errRefused):
			refusals = append(refusals, fmt.Errorf("%s: %w", l.To, err), remove())
		default:
			failures = append(failures, fmt.Errorf("%s: %w", cmp.Or(l.To, "the webhook"), err))
		}
	}
	if len(failures) > 0 {
		failures = append(failures, errors.New("what was not sent is kept in the outbox; run this again to send it"))
	}
	return errors.Join(append(refusals, failures...)...)
}

func (s *Sender) deliver(ctx context.Context, id string, l letter, accepted func() error) error {
	switch {
	case l.To != "" && s.mailer != nil:
		return s.mailer.send(ctx, id, l, accepted)
	case l.To != "" || s.webhook == "":
		return errors.New("an earlier run queued a message for it, and this one lacks that run's --smtp or --webhook-file")
	}
	if err := post(ctx, s.webhook, l.Text); err != nil {
		return err
	}
	return accepted()
}
