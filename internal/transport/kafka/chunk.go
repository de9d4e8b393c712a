package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lakejoin/lakejoin/internal/transport/kafka/records"
	"github.com/lakejoin/lakejoin/internal/transport/kafka/wire"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

// chunk is a piece of a fetch's reply, with the records of one or more partitions. It holds a share of
// the budget from before its first byte until its end, and is delivered in as many batches as that share demands.
type chunk struct {
	*reader
	// share is what it holds of the budget.
	share int
	parts []*part

	fetched []byte
	buffer  records.Buffer
	results []pipeline.Result
}

// part is one partition's records in a chunk.
type part struct {
	*partition
	records records.Reader
	// knownEnd is the partition's last stable offset.
	knownEnd int64
	// read says that it is in the batch under way, with so many messages.
	read     bool
	messages int
	// unreadable is why no more of it can be read.
	unreadable error
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// newChunk waits for a share of the budget, and returns a chunk with room for at least size bytes.
func (r *reader) newChunk(ctx context.Context, size int) (*chunk, error) {
	r.mu.Lock()
	share, usual := r.pace.share, r.pace.chunkBytes
	r.mu.Unlock()
	share += max(size-usual, 0)
	if err := r.job.Budget.Take(ctx, share); err != nil {
		return nil, err
	}
	c := chunks.Get().(*chunk)
	c.reader, c.share = r, share
	if size = max(size, usual); cap(c.fetched) != size {
		c.fetched = make([]byte, 0, size)
	}
	return c, nil
}

func (c *chunk) fits(size int) bool { return len(c.fetched)+size <= cap(c.fetched) }

// room is what the share leaves for a batch.
func (c *chunk) room() int { return c.share - cap(c.fetched) }

// add returns the memory for a partition's records.
func (c *chunk) add(p *partition, fetched wire.Fetched) []byte {
	start := len(c.fetched)
	c.fetched = c.fetched[:start+fetched.Size]
	c.parts = append(c.parts, &part{partition: p, knownEnd: fetched.Stable, records: records.Reader{
		Topic: p.Topic, Partition: p.ID, Next: p.settled.Offset, Epoch: p.settled.Epoch, End: p.end, Batches: c.fetched[start:], Aborted: fetched.Aborted,
	}})
	return c.fetched[start:]
}

// free gives back the share, and keeps the memory for the next chunk unless it grew for something unusually large.
func (c *chunk) free() {
	budget, share := c.job.Budget, c.share
	if share <= budget.Size()/2 {
		clear(c.parts)
		c.buffer.Close()
		c.reader, c.parts, c.fetched = nil, c.parts[:0], c.fetched[:0]
		chunks.Put(c)
	}
	budget.Give(share)
}

// run delivers the chunk, and frees each partition as soon as its part is done. After a failure
// it drops the rest, which is fetched again: an outage must not keep the budget from the partitions that can go on.
func (c *chunk) run(stop context.Context) {
	defer c.free()
	for _, p := range c.parts {
		if p.unreadable = c.confirmLog(stop, p.partition); p.unreadable != nil {
			p.records.Batches = nil
		}
	}
	for ok := true; ok && len(c.parts) > 0 && stop.Err() == nil; {
		if need := c.read(); need > 0 {
			ok = c.grow(stop, need)
			continue
		}
		messages := c.buffer.Messages
		c.results = slices.Grow(c.results[:0], len(messages))[:len(messages)]
		began := time.Now()
		if len(messages) > 0 {
			c.deliver(messages, c.results)
		}
		parts := len(c.parts)
		if ok = c.settle(stop, time.Since(began)); len(c.parts) > 0 && len(c.parts) < parts {
			c.start(stop, c.dueFetches(stop))
		}
		// Batches are only this large for a distant sink. A small rest would cost a round trip of its own, so it goes with the next fetch.
		ok = ok && (len(messages) <= 2*smallBatch || c.unread() > len(c.fetched)/2)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.parts {
		c.release(p.partition)
	}
}

func (c *chunk) unread() (bytes int) {
	for _, p := range c.parts {
		bytes += len(p.records.Batches)
	}
	return bytes
}

// read fills the buffer with the next batch. If not even one record fits, it returns the room that it needs.
func (c *chunk) read() (need int) {
	c.mu.Lock()
	events, alarms := c.pace.events(), c.alarms
	c.mu.Unlock()
	b := &c.buffer
	b.Reset(c.room())
	for _, p := range c.parts {
		start, limit := len(b.Messages), events
		if p.trustedAt != alarms {
			limit = start + 1
		}
		err := p.records.Read(b, limit)
		if noRoom, is := errors.AsType[records.NoRoom](err); is {
			return noRoom.Need
		} else if err != nil {
			p.unreadable = err
		}
		full := len(b.Messages) >= events || (len(b.Messages) < limit && !p.records.Done() && err == nil)
		if n := len(b.Messages); n > start {
			p.lastRead = recordStamp{b.Messages[n-1].Origin.Offset, b.Messages[n-1].Time, p.answered}
		}
		p.read, p.messages = true, len(p.dropSettled(b.Messages[start:]))
		if b.Messages = b.Messages[:start+p.messages]; full {
			break
		}
	}
	return 0
}

// grow trades the chunk's share for a larger one. It holds none while it waits, so that two chunks cannot wait for each other.
func (c *chunk) grow(ctx context.Context, room int) bool {
	share := cap(c.fetched) + room + room/4 // the next may be a little larger
	c.mu.Lock()
	c.pace.widen(share)
	c.mu.Unlock()
	c.job.Budget.Give(c.share)
	if c.job.Budget.Take(ctx, share) != nil {
		share = 0
	}
	c.share = share
	return share > 0
}

// settle moves each partition past its settled records, and reports whether all were.
func (c *chunk) settle(ctx context.Context, took time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	messages, results, whole := c.buffer.Messages, c.results, true
	c.parts = slices.DeleteFunc(c.parts, func(p *part) bool {
		if !p.read {
			return false
		}
		n := p.messages
		stuck := c.settlePart(ctx, p, messages[:n], results[:n])
		messages, results, whole = messages[n:], results[n:], whole && !stuck
		finished := stuck || p.unreadable != nil || p.records.Done()
		if p.read = false; finished {
			c.release(p.partition)
		}
		return finished
	})
	if whole && slices.Contains(c.results, pipeline.Result{Outcome: pipeline.Delivered}) { // else the sink had no part in it
		c.pace.observe(len(c.results), took)
	}
	return whole
}

func (c *chunk) settlePart(ctx context.Context, p *part, messages []pipeline.Message, results []pipeline.Result) (stuck bool) {
	if errors.Is(p.unreadable, errNewLog) {
		return false
	}
	before := p.settled
	var cause error
	p.settled, cause = p.after(messages, results, wire.Position{Offset: p.records.Next, Epoch: p.records.Epoch})
	stuck = p.settled.Offset < p.records.Next
	p.stable, p.quiet = p.knownEnd, false
	if p.settled.Offset == before.Offset {
		p.settled.Epoch = before.Epoch
	} else {
		p.emptyFetches, p.served, c.lastSettled = 0, time.Now(), time.Now()
		c.recovered(p.partition)
	}
	switch {
	case stuck:
		p.served = time.Now()
		c.deliveryFailed(ctx, p.partition, cause)
	case p.unreadable != nil:
		p.served = time.Now()
		c.fetchFailed(ctx, p.partition, p.unreadable)
	case len(messages) > 0:
		p.trustedAt = c.alarms
	}
	return stuck
}
