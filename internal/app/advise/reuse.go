package advise

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"
	"google.golang.org/protobuf/encoding/protodelim"

	"gpucast/internal/advice"
	"gpucast/internal/app/pipeline"
	"gpucast/internal/cache"
	"gpucast/internal/fingerprint"
	"gpucast/schemas"
)

// leastBytes is the size below which a history is replayed in a moment, and is not worth a copy.
const leastBytes = 128 << 10

// Reuse has all that a replay depends on, beside the history's files, its time zone and the program.
type Reuse struct {
	Settings []string
	// Paths are the files that settings name.
	Paths []string
}

// keptReplays are those of one history with one set of settings: with sizing only, and with every operator.
type keptReplays struct {
	folder *cache.Folder
	key    string
	// keyNow works the key out again.
	keyNow func() (string, error)
}

// open returns nil if the history's replays cannot be kept, or need not be.
func (r *Reuse) open(history []string, zone *time.Location) *keptReplays {
	var size int64
	for _, path := range history {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	if r == nil || size < leastBytes || slices.Contains(history, "-") {
		return nil
	}
	settings, paths := slices.Concat(r.Settings, rulesOf(zone)), slices.Concat(history, r.Paths)
	k := &keptReplays{keyNow: func() (string, error) { return cache.Key(settings, paths) }}
	var keyErr, folderErr error
	k.key, keyErr = k.keyNow()
	k.folder, folderErr = cache.Open("histories")
	if keyErr != nil || folderErr != nil {
		return nil
	}
	return k
}

// rulesOf spells out a zone's offsets from 1970 to 2100, or nothing for nil. Its name is not enough: "Local" differs between shells, and rules change.
func rulesOf(zone *time.Location) (rules []string) {
	if zone == nil {
		return nil
	}
	at := time.Unix(0, 0).In(zone)
	for at.Year() < 2100 {
		rules = append(rules, at.Format(time.RFC3339))
		_, end := at.ZoneBounds()
		switch {
		case end.IsZero():
			return rules
		case end.After(at):
			at = end
		default:
			// Past a zone's listed changes, ZoneBounds ends each year after 365 days, so it stands still on a leap year's last.
			at = at.Add(24 * time.Hour)
		}
	}
	return rules
}

func (k *keptReplays) entry(sizingOnly bool) string {
	return k.key + "-" + strconv.FormatBool(sizingOnly)
}

// A keptReplay is what one question needs of a replay.
type keptReplay struct {
	outline outline
	state   pipeline.State
	// results has those about the job that is asked about, among others.
	results []*schemas.Record
}

const outlinePart, statePart = "outline", "state"

var errUnsuited = errors.New("no replay has been kept that suits the question")

// load returns a replay if it is the kind that a question about this job would make. k may be nil.
func (k *keptReplays) load(sizingOnly bool, id string) (replay keptReplay, err error) {
	if k == nil {
		return replay, errUnsuited
	}
	if err := k.decode(sizingOnly, outlinePart, &replay.outline); err != nil {
		return replay, err
	}
	if replay.outline.needsOnlySizing(id) != sizingOnly {
		return replay, errUnsuited
	}
	if err := k.decode(sizingOnly, statePart, &replay.state); err != nil || id == "" {
		return replay, err
	}
	data, err := k.read(sizingOnly, strconv.Itoa(shelfOf(id)))
	for reader := bytes.NewReader(data); err == nil && reader.Len() > 0; {
		r := new(schemas.Record)
		err = protodelim.UnmarshalFrom(reader, r)
		replay.results = append(replay.results, r)
	}
	return replay, err
}

func (k *keptReplays) read(sizingOnly bool, part string) ([]byte, error) {
	compressed, err := k.folder.Get(k.entry(sizingOnly), part)
	if err != nil {
		return nil, err
	}
	return zstd.DecodeTo(nil, compressed)
}

func (k *keptReplays) decode(sizingOnly bool, part string, into any) error {
	data, err := k.read(sizingOnly, part)
	if err != nil {
		return err
	}
	return gob.NewDecoder(bytes.NewReader(data)).Decode(into)
}

// store keeps a replay if it can. One that is not kept costs only time.
func (k *keptReplays) store(sizingOnly bool, o outline, state pipeline.State, results *shelves) {
	// The files may have changed while they were read.
	if key, _ := k.keyNow(); key != k.key {
		return
	}
	parts := results.parts()
	for name, value := range map[string]any{outlinePart: o, statePart: state} {
		var encoded bytes.Buffer
		if gob.NewEncoder(&encoded).Encode(value) != nil {
			return
		}
		parts[name] = zstd.EncodeTo(nil, encoded.Bytes())
	}
	_ = k.folder.Put(k.entry(sizingOnly), parts) // The next question replays the files again.
}

const (
	shelfCount = 256
	// frameBytes of a shelf are compressed at a time.
	frameBytes = 128 << 10
)

// shelves hold a replay's results by a hash of their job's id, so that one job's can be read without the rest.
type shelves struct {
	compressed [shelfCount][]byte
	waiting    [shelfCount]bytes.Buffer
	// ofAttempt has the shelves of each attempt. A job may have two ids.
	ofAttempt map[string][]int
}

func newShelves() *shelves { return &shelves{ofAttempt: map[string][]int{}} }

func shelfOf(id string) int { return int(fingerprint.Text(id) % shelfCount) }

// add does nothing if s is nil.
func (s *shelves) add(r *schemas.Record) error {
	if s == nil {
		return nil
	}
	attempt := advice.AttemptOf(r)
	job := r.GetAttempt().GetJob()
	for _, id := range []string{job.GetJobId(), job.GetRawId()} {
		if id != "" && !slices.Contains(s.ofAttempt[attempt], shelfOf(id)) {
			s.ofAttempt[attempt] = append(s.ofAttempt[attempt], shelfOf(id))
		}
	}
	for _, shelf := range s.ofAttempt[attempt] {
		if _, err := protodelim.MarshalTo(&s.waiting[shelf], r); err != nil {
			return fmt.Errorf("keeping a result: %w", err)
		}
		if s.waiting[shelf].Len() >= frameBytes {
			s.compress(shelf)
		}
	}
	return nil
}

func (s *shelves) compress(shelf int) {
	s.compressed[shelf] = zstd.EncodeTo(s.compressed[shelf], s.waiting[shelf].Bytes())
	s.waiting[shelf].Reset()
}

func (s *shelves) parts() map[string][]byte {
	parts := map[string][]byte{}
	for shelf := range shelfCount {
		s.compress(shelf)
		parts[strconv.Itoa(shelf)] = s.compressed[shelf]
	}
	return parts
}
