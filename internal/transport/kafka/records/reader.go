package records

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/compress"

	"github.com/lakejoin/lakejoin/shared/pipeline"
)

var errCorrupt = errors.New("a record does not fit its batch")

// Aborted is a transaction whose records must not be read.
type Aborted struct{ Producer, First int64 }

// Reader yields the committed records of one partition's part of a fetch.
type Reader struct {
	Topic     string
	Partition int32
	// Next is the first offset not yet returned or passed over. It starts as the offset that was fetched.
	Next int64
	// Epoch is the leader epoch of the last batch that was opened.
	Epoch int32
	// End is the offset to stop before.
	End int64
	// Batches and Aborted are what is left of the broker's answer.
	Batches []byte
	Aborted []Aborted

	aborting map[int64]bool
	// current is what is left of the first of Batches, once that is open.
	current batch
}

type batch struct {
	records      []byte
	count        int32
	first, after int64
	time         int64
	oneTime      bool
}

// Done reports that no record is left. A fetch may end in the middle of a batch.
func (r *Reader) Done() bool { return r.Next >= r.End || r.firstBatch() == nil }

func (r *Reader) firstBatch() []byte {
	if len(r.Batches) < atLeaderEpoch {
		return nil
	}
	size := atLeaderEpoch + int64(binary.BigEndian.Uint32(r.Batches[atLength:]))
	if size > int64(len(r.Batches)) {
		return nil
	}
	return r.Batches[:size]
}

// Read adds messages to b until that is full or holds limit, or the reader is done.
// An error comes after the good messages before it, with Next at the bad record.
func (r *Reader) Read(b *Buffer, limit int) error {
	for len(b.Messages) < limit && !r.Done() {
		var err error
		if r.current.count == 0 {
			err = r.open(b)
		}
		if err == nil {
			err = r.readRecords(b, limit)
		}
		if errors.Is(err, errFull) {
			break
		}
		if err != nil {
			return fmt.Errorf("the batch at offset %d is unreadable: %w", r.Next, err)
		}
	}
	return nil
}

// open makes the first batch the current one, with no records if it holds nothing to deliver.
func (r *Reader) open(b *Buffer) (err error) {
	raw := r.firstBatch()
	if len(raw) > atMagic && raw[atMagic] != 2 {
		return fmt.Errorf("it has message format %d, and lakejoin reads format 2 (Kafka 0.11 and later)", raw[atMagic])
	}
	if len(raw) < headerSize || crc32.Checksum(raw[atFlags:], castagnoli) != binary.BigEndian.Uint32(raw[atChecksum:]) {
		return errors.New("its checksum is wrong")
	}
	flags := binary.BigEndian.Uint16(raw[atFlags:])
	opened := batch{records: raw[headerSize:], count: max(int32At(raw, atCount), 0), first: int64At(raw, 0), time: int64At(raw, atFirstTime)}
	opened.after = opened.first + int64(int32At(raw, atLastDelta)) + 1
	if flags&flagLogAppendTime != 0 {
		opened.time, opened.oneTime = int64At(raw, atLatestTime), true
	}
	switch codec := compress.Compression(flags & flagCodec); {
	case r.hidden(flags, int64At(raw, atProducer), opened.after) || opened.after <= r.Next || opened.count == 0:
		opened.count = 0
	case codec != compress.None:
		if opened.records, err = b.inflate(r, codec, opened.records); err != nil {
			return err
		}
	case b.last == r:
		b.last = nil // its records are no longer those in the buffer
	}
	r.current, r.Epoch = opened, int32At(raw, atLeaderEpoch)
	return nil
}

// hidden reports whether a batch that ends before an offset is a transaction's marker, or part of an aborted one.
func (r *Reader) hidden(flags uint16, producer, after int64) bool {
	if r.aborting == nil && len(r.Aborted) > 0 {
		r.aborting = map[int64]bool{}
		slices.SortFunc(r.Aborted, func(a, b Aborted) int { return cmp.Compare(a.First, b.First) })
	}
	for ; len(r.Aborted) > 0 && r.Aborted[0].First < after; r.Aborted = r.Aborted[1:] {
		r.aborting[r.Aborted[0].Producer] = true
	}
	if flags&flagControl != 0 {
		delete(r.aborting, producer)
		return true
	}
	return flags&flagTransactional != 0 && r.aborting[producer]
}

func (r *Reader) readRecords(b *Buffer, limit int) error {
	c := &r.current
	messages, most := b.Messages, min(limit-len(b.Messages), b.room/eventCost)
	if cap(messages)-len(messages) < min(int(c.count), most) {
		// Room for the later batches too, taken to be like this one, leaves less garbage than growing for each.
		messages = slices.Grow(messages, min(int(c.count)*(len(r.Batches)/len(r.firstBatch())+1), most))
	}
	all, free, next := cursor{data: c.records}, b.room-len(b.inflated)-b.cost, r.Next
	// The loop works on copies, for speed. taken is how much of the batch it has dealt with.
	taken := 0
	defer func() {
		b.Messages, b.cost, c.records, r.Next = messages, b.room-len(b.inflated)-free, c.records[taken:], next
	}()
	for ; c.count > 0; c.count, taken = c.count-1, all.at {
		if len(messages) == limit {
			return nil
		}
		record := cursor{data: all.bytes(), at: 1} // past the unused flags
		milliseconds, offset := c.time+record.varint(), c.first+record.varint()
		key, body, headers := record.bytes(), record.bytes(), max(record.varint(), 0)
		cost := len(record.data) + eventCost + int(headers)*headerCost
		switch {
		case all.broken || record.broken || headers > int64(len(record.data)):
			return errCorrupt
		case offset >= r.End:
			next = r.End
			return nil
		case offset < next:
			continue
		case headers > maxHeaders:
			return fmt.Errorf("a record has %d headers, and the most is %d", headers, maxHeaders)
		case cost > free && len(messages) > 0:
			return errFull
		case cost > free:
			return NoRoom{b.room - free + cost}
		case c.oneTime:
			milliseconds = c.time
		}
		m := &messages[:len(messages)+1][len(messages)]
		m.Key, m.Body, m.Attributes, m.Optional, m.OrderingKey, m.Time = key, body, nil, 0, "", time.Time{}
		o := &m.Origin // a literal would be built elsewhere and copied, for a tenth more CPU
		o.Kind, o.Stream, o.ID, o.Partition, o.Offset = pipeline.FromKafka, r.Topic, "", r.Partition, offset
		if milliseconds >= 0 {
			m.Time = time.UnixMilli(milliseconds)
		}
		if headers > 0 {
			if b.readHeaders(&record, int(headers), m); record.broken {
				return errCorrupt
			}
		}
		messages, free, next = messages[:len(messages)+1], free-cost, offset+1
	}
	next = max(next, c.after) // compaction may have removed the last records
	r.Batches = r.Batches[len(r.firstBatch()):]
	return nil
}

func (b *Buffer) readHeaders(record *cursor, count int, m *pipeline.Message) {
	first := len(b.attributes)
	if count > cap(b.attributes)-first { // doubling leaves less garbage than append's smaller steps
		b.attributes = slices.Grow(b.attributes, max(count, first))
	}
	for ; count > 0 && !record.broken; count-- {
		if name, value := b.name(record.bytes()), record.bytes(); name == orderingHeader {
			m.OrderingKey = string(value)
		} else {
			b.attributes = append(b.attributes, pipeline.Attribute{Name: name, Value: value})
		}
	}
	m.Attributes = slices.Clip(b.attributes[first:])
}
