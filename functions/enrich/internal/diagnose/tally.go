// Package diagnose counts a table's lookups, and says why events miss it.
package diagnose

import (
	"sync"
	"sync/atomic"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

const (
	// keptKeys bounds the distinct missing keys that are counted. A common key is almost surely among the first to be seen.
	keptKeys   = 2048
	longestKey = 512
	keptEvents = 5
	keptFields = 100
)

// Counts are lookups by their result.
type Counts [index.Hit + 1]int64

// Total returns the number of lookups.
func (c Counts) Total() int64 { return c[index.Hit] + c.Misses() }

// Misses returns the number that found no row, for whatever reason.
func (c Counts) Misses() int64 {
	return c[index.NoKey] + c[index.Absent] + c[index.TooEarly] + c[index.Ended] + c[index.TooLate]
}

// keyed returns the number that had a key. No version of the table is to blame for the others.
func (c Counts) keyed() int64 { return c.Total() - c[index.NoKey] }

// Period is the lookups of one stretch of time: their counts, and a bounded sample of the misses.
type Period struct {
	Counts
	keys map[string]*int64
	// events are the fields of the first few that missed, by their result.
	events [index.Hit][][]codec.Named
}

func (p *Period) countKey(key []byte, n int64) {
	if count := p.keys[string(key)]; count != nil {
		*count += n
	} else if len(p.keys) < keptKeys {
		if p.keys == nil {
			p.keys = map[string]*int64{}
		}
		p.keys[string(key)] = new(n)
	}
}

func (p *Period) merge(other *Period) {
	for result, n := range other.Counts {
		p.Counts[result] += n
	}
	for key, n := range other.keys {
		p.countKey([]byte(key), *n)
	}
	for result, events := range other.events {
		p.events[result] = append(p.events[result], events[:min(len(events), keptEvents-len(p.events[result]))]...)
	}
}

// Tally counts the lookups of one table. It is safe for concurrent use.
type Tally struct {
	mu sync.Mutex
	// recent is the period since the last call of TakeRecent, and earlier is everything before it.
	recent, earlier Period
	// sampled counts the events in recent.events, by result, so that a miss can skip the lock once there are enough.
	sampled [index.Hit]atomic.Int32
	trend   trend
}

// Batch holds the lookups of a batch until it is known which events settled. The others will be looked up again.
type Batch struct {
	// Load says which table they were looked up in. It grows with each refresh that changes the rows.
	Load    int
	lookups []lookup
	keys    []byte
}

type lookup struct {
	event   int32
	keySize uint16 // of a missing key, which follows the one before in Batch.keys
	result  index.Result
}

// AddHit adds a lookup that found its row. Place is the event's position in its batch.
func (b *Batch) AddHit(place int) {
	b.lookups = append(b.lookups, lookup{event: int32(place), result: index.Hit})
}

// AddMiss adds any other lookup to b, and keeps the event's fields if it is among the first to miss.
func (t *Tally) AddMiss(b *Batch, place int, l *index.Lookup, event codec.Event) {
	miss := lookup{event: int32(place), result: l.Result}
	if l.Result == index.Absent && len(l.Key) <= longestKey {
		b.keys, miss.keySize = append(b.keys, l.Key...), uint16(len(l.Key))
	}
	b.lookups = append(b.lookups, miss)
	if t.sampled[l.Result].Load() < keptEvents {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.sampled[l.Result].Add(1)
		t.recent.events[l.Result] = append(t.recent.events[l.Result], event.Fields(keptFields))
	}
}

// Count counts the lookups in b whose events settled, and empties it. It reports whether any of those missed.
func (t *Tally) Count(b *Batch, results []pipeline.Result) (missed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, keys := t.recent.Counts, b.keys
	for _, l := range b.lookups {
		if int(l.event) < len(results) && results[l.event].Settled() { // the batch may have been cut short
			if t.recent.Counts[l.result]++; l.keySize > 0 {
				t.recent.countKey(keys[:l.keySize], 1)
			}
		}
		keys = keys[l.keySize:]
	}
	b.lookups, b.keys = b.lookups[:0], b.keys[:0]
	t.trend.add(b.Load, Rate{t.recent.Counts[index.Hit] - before[index.Hit], t.recent.keyed() - before.keyed()})
	return t.recent.Misses() > before.Misses()
}

// Counts returns the lookups since the start.
func (t *Tally) Counts() (all Counts) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for result := range all {
		all[result] = t.earlier.Counts[result] + t.recent.Counts[result]
	}
	return all
}

// All returns everything since the start.
func (t *Tally) All() (all Period) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all.merge(&t.earlier)
	all.merge(&t.recent)
	return all
}

// TakeRecent returns what was seen since the last call, and starts a new period.
func (t *Tally) TakeRecent() (recent Period) {
	t.mu.Lock()
	defer t.mu.Unlock()
	recent, t.recent = t.recent, Period{}
	t.earlier.merge(&recent)
	for result := range t.sampled {
		t.sampled[result].Store(0)
	}
	return recent
}
