package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/dustin/go-humanize"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/diagnose"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/snapshot"
	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

const (
	// groupSize is how many events go through each pass together, so that the cache misses of their lookups overlap.
	groupSize = 64
	// maxEvent is the size of the largest body. It is under codec.MaxRecord, so that a larger one can still become a dead letter.
	maxEvent = 16 << 20
	// maxReserve bounds the room that Apply reserves for results, which it estimates from the first group of events.
	maxReserve = 4 << 20
	// maxResults is the size of results at which Apply leaves the rest for another batch. Wide rows make a small batch large.
	maxResults = 8 << 20
	// maxGroup is the size of events at which a group ends if they have arrays, whose elements each take a lookup.
	maxGroup = 32 << 10
	// A batch ends once leastWaiting of its lookups wait for a prebuilt index, so that the first results come soon. That number then doubles, up to 1024.
	leastWaiting, waitDoublings = 32, 5
	// maxKept is how many lookups an idle worker keeps room for.
	maxKept = 4096
)

// Apply joins a batch with one version of each table.
func (s *step) Apply(ctx context.Context, batch *pipeline.Batch) error {
	w := s.workers.Get().(*worker)
	defer w.release()
	plan, err := s.pin(ctx, w.versions)
	if err != nil {
		return err
	}
	if reading := plan.forBatch(batch.In); plan != w.plan || reading != w.reading {
		w.plan, w.reading, w.events, w.recordKeys = plan, reading, nil, nil
	}
	// Events whose rows are not in memory are put aside, so that all their reads go side by side at the end.
	w.noWait, w.waiting, w.waitingLookups, w.scratchLimit = true, w.waiting[:0], 0, maxResults
	mostWaiting := leastWaiting << min(s.fullWaits.Load(), waitDoublings)
	for first := 0; first < len(batch.Out); {
		var group [groupSize]int
		length := s.groupLength(batch.In[first:])
		for i := range length {
			group[i] = first + i
		}
		if err := w.join(ctx, batch, group[:length]); err != nil {
			return err
		}
		end := first + length
		if w.waitingLookups >= mostWaiting {
			batch.Out = batch.Out[:min(end, len(batch.Out))]
			s.fullWaits.Add(1)
		}
		if first == 0 {
			// Reserve room for the rest, assuming results of the same size. Repeated appends would leave several times that as garbage.
			batch.Scratch = slices.Grow(batch.Scratch, min(len(batch.Scratch)/end*(len(batch.In)-end)*9/8, maxReserve))
		}
		first = end
	}
	w.noWait, w.scratchLimit = false, len(batch.Scratch)+maxResults
	taken := len(batch.Out)
	if err := w.join(ctx, batch, w.waiting); err != nil {
		return err
	} else if len(batch.Out) < taken {
		s.fullWaits.Store(0) // the rows are wide, and those past the cut were read in vain
	}
	if s.hadSchemas() {
		batch.Relabel = codec.Relabel(s.asJSON)
	}
	batch.Snapshot, batch.Done = plan.snapshot, w.done
	return nil
}

// groupLength returns how many of the events go through the passes together.
func (s *step) groupLength(events []pipeline.Message) int {
	length := min(groupSize, len(events))
	for _, j := range s.joins {
		for n, size := 1, 0; n < length && j.each != nil; n++ {
			if size += len(events[n-1].Body); size+len(events[n].Body) > maxGroup {
				length = n
			}
		}
	}
	return length
}

// worker holds the buffers of one batch. It takes a group of events through one pass after another: parse, look up, write.
type worker struct {
	step     *step
	plan     *plan
	reading  codec.Plan // makes the events
	versions []*snapshot.Version
	// places[i] is the position in the batch of events[i]. Events that could not be parsed are left out of both.
	places []int
	events []codec.Event
	keys   []byte    // composite keys
	values [][]byte  // of one event's elements
	lists  cell.List // of one event's rows
	// listsSize is about what that event's lists take in its result.
	listsSize int
	// recordKeys lines up with events, if the plan reads record keys.
	recordKeys []recordKey

	// With noWait, the events that need a remote read go to waiting, by their place in the batch.
	noWait         bool
	waiting        []int
	waitingLookups int
	// scratchLimit is the size of results at which the batch is cut short.
	scratchLimit int

	// These have an item for each join.
	found     []found
	rows      []cell.Row
	uncounted []diagnose.Batch

	// done counts the batch's lookups, and frees the worker for another batch.
	done func([]pipeline.Result)
}

func newWorker(s *step) *worker {
	n := len(s.joins)
	w := &worker{
		step: s, versions: make([]*snapshot.Version, n),
		lists: cell.List{}, found: make([]found, n), rows: make([]cell.Row, n), uncounted: make([]diagnose.Batch, n),
	}
	w.done = func(results []pipeline.Result) {
		for i, j := range s.joins {
			j.count(&w.uncounted[i], results, s.logsMisses)
		}
		s.workers.Put(w)
	}
	return w
}

// release drops the worker's references to tables and events, so that an idle worker does not keep them in memory.
func (w *worker) release() {
	for i := range w.found {
		f := &w.found[i]
		if clear(f.lookups[:cap(f.lookups)]); cap(f.lookups) > maxKept {
			f.lookups, w.values, w.keys, w.lists = nil, nil, nil, cell.List{}
		}
	}
	clear(w.versions)
	clear(w.rows)
	for _, event := range w.events {
		event.Release()
	}
	for i := range w.recordKeys {
		w.recordKeys[i].release()
	}
}

// join takes the events at some places of the batch, in their order, through the passes.
func (w *worker) join(ctx context.Context, batch *pipeline.Batch, group []int) error {
	if group = group[:sort.SearchInts(group, len(batch.Out))]; len(group) == 0 {
		return nil
	}
	err := w.parse(ctx, batch, group)
	for i := 0; i < len(w.found) && err == nil; i++ {
		err = w.lookUp(ctx, batch, i)
	}
	switch tooMany := errors.Is(err, index.ErrTooMany); {
	case tooMany && len(group) > 1: // the limit is on a whole call, and no event must fail for another's rows
		if err = w.join(ctx, batch, group[:len(group)/2]); err == nil {
			err = w.join(ctx, batch, group[len(group)/2:])
		}
	case tooMany:
		batch.Out[group[0]].Fault, err = &pipeline.Fault{Reason: pipeline.TooLarge, Detail: err.Error()}, nil
	case err == nil:
		w.record(batch)
		w.write(batch)
	}
	return err
}

func (w *worker) parse(ctx context.Context, batch *pipeline.Batch, group []int) error {
	w.places, w.keys = w.places[:0], w.keys[:0]
	for len(w.events) < len(group) {
		if w.events = append(w.events, w.reading.NewEvent()); w.plan.keys != nil {
			w.recordKeys = append(w.recordKeys, recordKey{})
		}
	}
	for _, i := range group {
		m, out := &batch.In[i], &batch.Out[i]
		switch {
		case m.Body == nil: // a tombstone passes unchanged
		case len(m.Body) > maxEvent:
			out.Fault = &pipeline.Fault{Reason: pipeline.TooLarge, Detail: fmt.Sprintf("the event has %s, and the limit is %s",
				humanize.IBytes(uint64(len(m.Body))), humanize.IBytes(maxEvent))}
		default:
			if err := w.events[len(w.places)].Parse(ctx, m); err == nil {
				w.places, out.Fault = append(w.places, i), nil
			} else if out.Fault, _ = errors.AsType[*pipeline.Fault](err); out.Fault == nil {
				return err
			}
		}
	}
	for i := 0; i < len(w.places) && w.recordKeys != nil; i++ {
		if err := w.recordKeys[i].parse(ctx, w.plan.keys, &batch.In[w.places[i]]); err != nil {
			return err
		}
	}
	return nil
}
