package kafka

import (
	"context"
	"slices"
	"time"

	"github.com/lakejoin/lakejoin/internal/transport/kafka/wire"
)

// This file decides which partitions are fetched next, and how long their broker may wait.

const (
	// fetchWait is how long a broker holds a fetch that finds nothing.
	fetchWait = 500 * time.Millisecond
	// pollEvery is how often quiet partitions are fetched while others of their bundle are being delivered.
	// The broker cannot be left to wait then, since those others would have to wait with it.
	pollEvery = 5 * time.Millisecond
)

// bundle is the partitions that share fetches: all of one broker's, or a single one. If a broker has no more
// partitions than it may be sent fetches, each gets its own bundle, and its records never wait for another's delivery.
type bundle struct {
	address string
	only    *partition
}

// bundleState is the fetching in one bundle.
type bundleState struct {
	// shared says that it is all of a broker's partitions.
	shared bool
	// fetching counts its fetches under way.
	fetching int
	// answered is when its last fetch ended.
	answered time.Time
	// backlog is filled by sortOut and emptied by dueFetches. It keeps its memory, since a trickle needs both for each event.
	backlog
}

// backlog is what sortOut finds among one bundle's partitions.
type backlog struct {
	ready, stuck []*partition
	// lively says that one of ready probably has records, and behind that one is known to.
	lively, behind bool
	// wait is how long the broker may hold a fetch before a partition that is not in it should be.
	wait time.Duration
	busy bool
}

// dueFetches returns a fetch for each bundle that needs one. The caller must run them.
func (r *reader) dueFetches(ctx context.Context) (due []*fetch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	r.partitions = slices.DeleteFunc(r.partitions, func(p *partition) bool { return p.done })
	now := time.Now()
	again := r.sortOut(now)
	for _, b := range r.bundles {
		switch rest := pollEvery - now.Sub(b.answered); {
		case b.fetching > 0:
			if b.behind && b.fetching < wire.MostFetches { // a backlog need not wait for the reply to another
				due = append(due, r.newFetch(b, b.ready, chunksPerFetch, 0))
			}
		case len(b.stuck) > 0:
			due = append(due, r.newFetch(b, b.stuck, 1, 0))
		case len(b.ready) == 0:
		case b.busy && !b.lively && rest > 0:
			again = min(again, rest)
		default:
			due = append(due, r.newFetch(b, b.ready, chunksPerFetch, b.wait))
		}
		b.backlog = backlog{ready: b.ready[:0], wait: fetchWait}
	}
	if len(r.partitions) == 0 {
		again = 0
	}
	r.timer.Reset(again)
	return due
}

// sortOut puts the partitions into their bundles' backlogs, those first that have waited longest, and returns when to look again.
// Stuck partitions are tried apart from the others and one chunk at a time, so that they never hold more than one share of the budget.
func (r *reader) sortOut(now time.Time) (again time.Duration) {
	slices.SortStableFunc(r.partitions, func(a, b *partition) int { return a.served.Compare(b.served) })
	retrying := slices.ContainsFunc(r.partitions, func(p *partition) bool { return p.busy && p.setback.stuck })
	again, led := fetchWait, map[string]int{}
	for _, p := range r.partitions {
		led[p.leader.Address]++
	}
	for _, p := range r.partitions {
		key := bundle{address: p.leader.Address}
		if led[key.address] <= wire.MostFetches {
			key.only = p
		}
		b := r.bundles[key]
		if b == nil {
			b = &bundleState{shared: key.only == nil, backlog: backlog{wait: fetchWait}}
			r.bundles[key] = b
		}
		switch {
		case p.busy: // the longer that it has been, the less a little more matters
			b.busy, b.wait = true, min(b.wait, now.Sub(p.fetched)/10)
		case now.Before(p.setback.until):
			b.wait, again = min(b.wait, p.setback.until.Sub(now)), min(again, p.setback.until.Sub(now))
		case p.leader.Address == "": // findLeaders will deal with it
			again = 0
		case !p.setback.stuck:
			b.ready, b.lively = append(b.ready, p), b.lively || !p.quiet
			b.behind = b.behind || (!p.quiet && p.settled.Offset < p.stable)
		case !retrying || len(b.stuck) > 0:
			b.stuck, retrying = append(b.stuck, p), true
		default:
			b.wait = min(b.wait, fetchWait/5)
		}
	}
	return again
}
