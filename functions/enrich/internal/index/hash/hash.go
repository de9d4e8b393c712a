// Package hash is the index that keeps all rows in memory, and finds them by a key that is equal under the table's rule.
package hash

import (
	"bytes"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/match"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/rows"
	"github.com/lakejoin/lakejoin/internal/cell"
)

// group is how many keys are searched for at a time: enough for their cache misses to
// overlap, and few enough for what they touch to stay in the nearest cache.
const group = 64

// Index is an [index.Index]. Of rows with one key and time, the last wins.
type Index struct {
	index.Options
	set   *rows.Set
	info  index.Info
	slots slots
	// history is empty unless the rows have times, or all of a key's are wanted.
	history history
	// typicalSize is the mean size of a record, up to a cache line.
	typicalSize int
}

// Build indexes a set, and keeps it.
func Build(ctx context.Context, set *rows.Set, options index.Options) (*Index, error) {
	const cacheLine = 64
	x := &Index{Options: options, set: set, info: index.Describe(set), slots: newSlots(set), typicalSize: min(cacheLine, set.Memory()/max(1, set.Rows))}
	listed := set.Timed || options.Many
	err := x.eachRecord(ctx, func(c *cursor, r rows.Ref, found bool) {
		if found && !listed {
			x.info.NoteRepeat(set, r)
		}
		x.slots.set(c, r)
	})
	if err == nil && listed {
		err = x.buildHistory(ctx)
	}
	x.info.Memory += len(x.slots.bytes) + x.history.memory()
	return x, err
}

// eachRecord finds the slot of each record's key, in the order they were added. Visit may fill a slot that is still empty.
func (x *Index) eachRecord(ctx context.Context, visit func(c *cursor, r rows.Ref, found bool)) error {
	const groupsPerYield = 64
	var cursors [group]cursor
	var refs [group]rows.Ref
	n, groups := 0, 0
	flush := func() {
		for i := range n {
			x.slots.prefetch(&cursors[i])
		}
		for i := range n {
			c := &cursors[i]
			x.slots.load(c) // an earlier record of the group may have filled the slot since the prefetch
			visit(c, refs[i], x.search(c, x.set.Key(refs[i])) != nil)
		}
		n = 0
	}
	for r, record := range x.set.All() {
		cursors[n], refs[n] = x.slots.start(record.Key), r
		if n++; n < group {
			continue
		}
		flush()
		if groups++; groups%groupsPerYield == 0 {
			if err := ctx.Err(); err != nil {
				return err
			}
			x.set.Yield()
		}
	}
	flush()
	return nil
}

// search moves a loaded cursor to the key's slot, and returns what follows the key in its
// record. If no row has the key it returns nil, and stops at the empty slot where it would be.
func (x *Index) search(c *cursor, key []byte) []byte {
	for x.slots.seek(c); c.slot != 0; x.slots.seek(c) {
		if stored, rest := rows.CutSized(x.set.At(x.slots.ref(c))); bytes.Equal(stored, key) {
			return rest
		}
		x.slots.step(c)
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// Find fails only with [index.ErrTooMany].
func (x *Index) Find(_ context.Context, all []index.Lookup) error {
	if len(all) != 1 || x.set.Rule != (match.Rule{}) {
		return x.findAll(all)
	}
	c := x.slots.start(all[0].Key) // a lone key, as a prebuilt index asks its blocks, needs no buffers
	x.slots.load(&c)
	return x.answer(&c, all[0].Key, &all[0], new(index.Lists))
}

func (x *Index) findAll(all []index.Lookup) (err error) {
	buffer := buffers.Get().(*[]byte)
	defer buffers.Put(buffer)
	var keys [group][]byte
	var lists index.Lists
	exact := x.set.Rule == match.Rule{}
	for lookups := range slices.Chunk(all, group) {
		*buffer = (*buffer)[:0]
		for i := range lookups {
			if keys[i] = lookups[i].Key; !exact && len(keys[i]) > 0 {
				start := len(*buffer)
				*buffer, _ = x.set.AppendCompared(*buffer, keys[i])
				keys[i] = (*buffer)[start:]
			}
		}
		if err = x.findGroup(lookups, &keys, &lists); err != nil {
			break
		}
	}
	return err
}

// findGroup works in passes, so that the keys' cache misses overlap instead of following one another.
func (x *Index) findGroup(lookups []index.Lookup, keys *[group][]byte, lists *index.Lists) (err error) {
	var cursors [group]cursor
	var records [group][]byte
	for i := range lookups {
		cursors[i] = x.slots.start(keys[i])
	}
	if x.set.Rows > 0 {
		for i := range lookups {
			x.slots.prefetch(&cursors[i])
		}
		for i := range lookups {
			x.slots.seek(&cursors[i])
			records[i] = x.set.At(x.slots.ref(&cursors[i]))
		}
		for i, record := range records[:len(lookups)] {
			cursors[i].touched = record[0] + record[min(x.typicalSize, len(record))-1]
		}
	}
	for i := 0; i < len(lookups) && err == nil; i++ {
		err = x.answer(&cursors[i], keys[i], &lookups[i], lists)
	}
	return err
}

// answer finishes the search of a loaded cursor.
func (x *Index) answer(c *cursor, key []byte, l *index.Lookup, lists *index.Lists) (err error) {
	if l.Row, l.Result = nil, index.NoKey; len(key) == 0 {
		return nil
	}
	switch rest := x.search(c, key); {
	case rest == nil:
		l.Result = index.Absent
	case x.history.refs == nil:
		l.Row, _ = rows.CutSized(rest)
		l.Result = index.Hit
	default:
		refs := make([]rows.Ref, 0, 8)
		if refs, l.Result = x.appendHolding(refs, c.place, l.Time); x.Many {
			l.Row, err = lists.Add(x.set, refs)
		} else if l.Result == index.Hit {
			l.Row = x.set.Row(refs[0])
		}
	}
	return err
}

// Sample yields the first rows.
func (x *Index) Sample(n int) iter.Seq2[rows.Key, cell.Row] { return x.set.First(n) }

// Info describes the index.
func (x *Index) Info() index.Info { return x.info }
