package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/lakejoin/lakejoin/internal/transport/kafka/wire"
)

const (
	// chunksPerFetch bounds a reply. What is not yet in a chunk waits in the network, and not in memory.
	chunksPerFetch = 4
	// emptyFetches is how many empty answers make a drain believe that nothing lies before its end.
	emptyFetches = 3
)

// fetch is one request to one broker.
type fetch struct {
	*reader
	bundle     *bundleState
	partitions []*partition
	request    wire.Fetch

	// answers has each partition that is still the fetch's. Those with records go to a chunk.
	answers map[wire.Partition]*answer
	// filling is the chunk that takes the next records.
	filling *chunk
	// empty says that the broker had no record for any partition, and was free to give one.
	empty bool
}

// answer is what a fetch learnt of a partition for which it got no records.
type answer struct {
	*partition
	err error
	// stable is -1 if the broker did not mention the partition.
	stable int64
	// outside says that its offset is not in the log.
	outside bool
}

// newFetch makes partitions busy, for a fetch of up to so many chunks. It needs the lock.
func (r *reader) newFetch(bundle *bundleState, partitions []*partition, chunks int, wait time.Duration) *fetch {
	for _, p := range partitions {
		p.busy = true
	}
	bundle.fetching++
	return &fetch{reader: r, bundle: bundle, partitions: slices.Clone(partitions), request: wire.Fetch{
		To:       wire.Route{Address: partitions[0].leader.Address, Purpose: wire.Fetching},
		MaxBytes: chunks * r.pace.chunkBytes, PartitionBytes: r.pace.chunkBytes, Wait: wait,
	}}
}

// run starts the delivery of each chunk as it fills, and returns the last, if there is one, for the caller to deliver.
func (f *fetch) run(ctx context.Context) *chunk {
	f.answers = make(map[wire.Partition]*answer, len(f.partitions))
	answers := make([]answer, len(f.partitions))
	for i, p := range f.partitions {
		answers[i] = answer{partition: p, stable: -1, outside: p.settled.Offset == unplaced}
		f.answers[p.Partition] = &answers[i]
	}
	f.checkEpochs(ctx)
	f.request.From = make([]wire.FetchFrom, 0, len(answers))
	for _, a := range answers {
		if a.err == nil && !a.outside {
			f.request.From = append(f.request.From, a.fetchFrom(a.settled.Offset))
		} else {
			f.request.Wait = 0
		}
	}
	if len(f.request.From) > 0 {
		f.receive(ctx)
	}
	f.moveIntoLogs(ctx)
	f.finish(ctx)
	return f.filling
}

func (f *fetch) receive(ctx context.Context) {
	f.empty = true
	arrival := sync.OnceValue(time.Now) // the rest of the reply may wait for the budget
	throttle, err := f.cluster.Fetch(ctx, f.request, func(fetched wire.Fetched) ([]byte, error) {
		return f.take(ctx, fetched, arrival())
	})
	f.throttle.note(f.request.To.Address, throttle)
	f.empty = f.empty && throttle == 0 && err == nil
	if err == nil {
		return
	}
	if f.filling != nil { // its last records may not have arrived
		for _, part := range f.filling.parts {
			f.answers[part.Partition] = &answer{partition: part.partition}
		}
		f.filling.free()
		f.filling = nil
	}
	for _, a := range f.answers {
		a.err, a.outside = err, false
	}
}

// take finds the place for one partition's records: in the chunk being filled, or else in a new one once the budget allows.
func (f *fetch) take(ctx context.Context, fetched wire.Fetched, arrival time.Time) (_ []byte, err error) {
	a := f.answers[fetched.Partition]
	switch {
	case a == nil:
		return nil, nil
	case errors.Is(fetched.Err, kafka.OffsetOutOfRange):
		a.outside, f.request.Wait = true, 0
		return nil, nil
	case fetched.Err != nil:
		a.err, f.request.Wait = fetched.Err, 0 // a broker reports an error at once
		return nil, nil
	}
	if a.noteAnswer(arrival); fetched.Size == 0 {
		a.stable = fetched.Stable
		return nil, nil
	}
	f.empty = false
	if full := f.filling; full != nil && !full.fits(fetched.Size) {
		f.work.Go(func() {
			full.run(ctx)
			f.start(ctx, f.dueFetches(ctx))
		})
		f.filling = nil
	}
	if f.filling == nil {
		if f.filling, err = f.newChunk(ctx, fetched.Size); err != nil {
			return nil, err
		}
	}
	delete(f.answers, fetched.Partition)
	return f.filling.add(a.partition, fetched), nil
}

// finish frees the partitions that got no records.
func (f *fetch) finish(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.bundle.fetching, f.bundle.answered = f.bundle.fetching-1, time.Now()
	for _, p := range f.partitions {
		p.fetched = f.bundle.answered
	}
	for _, a := range f.answers {
		p := a.partition
		if a.err != nil {
			f.fetchFailed(ctx, p, a.err)
			f.release(p)
			continue
		}
		if a.stable >= 0 {
			p.stable = a.stable
		}
		// A partition can also get nothing because the reply was full before its turn came.
		caughtUp := a.stable >= 0 && p.settled.Offset >= a.stable
		if p.quiet = !a.outside && (f.empty || caughtUp); p.quiet || a.outside {
			f.recovered(p) // if a record was stuck, it is gone
		}
		if f.job.Drain && f.empty && f.request.Wait == fetchWait && p.settled.Offset < p.end {
			if p.emptyFetches++; p.emptyFetches == emptyFetches {
				// Not committed: a broker that is slow to reach remote storage gives the same answer.
				f.job.Log.Warn("the broker has no record between this offset and the drain's end, as after compaction",
					"partition", p.String(), "offset", p.settled.Offset, "end", p.end)
				p.done = true
			}
		}
		f.release(p)
	}
}
