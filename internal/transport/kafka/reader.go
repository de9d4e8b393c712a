package kafka

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lakejoin/lakejoin/internal/retry"
	"github.com/lakejoin/lakejoin/internal/transport"
	"github.com/lakejoin/lakejoin/internal/transport/kafka/wire"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

// reader takes a member's partitions through the pipeline. Each fetch is for
// all of a bundle's partitions that are not busy. Each reply is cut into chunks, which are delivered side by side.
type reader struct {
	cluster  *wire.Cluster
	job      transport.Job
	throttle *throttleLog
	began    time.Time
	// work is the goroutines that fetch and deliver. Each starts what it has made possible, and sets timer for what must wait.
	work  sync.WaitGroup
	timer *time.Timer
	// deliver goes on for a grace period after the reading has stopped.
	deliver func([]pipeline.Message, []pipeline.Result)

	mu         sync.Mutex
	partitions []*partition
	bundles    map[bundle]*bundleState
	pace       pace
	// setbacks counts the partitions that are failing, and report logs for all of them.
	setbacks int
	report   retry.Outage
	// alarms counts the times that a sound partition's record was refused.
	alarms int
	// lastSettled is when a record was last settled.
	lastSettled time.Time
	// unchanged has, for each topic, a time in which it is known not to have been made anew.
	unchanged map[string]period
	// failure is the first error for which a partition was given up.
	failure error
}

func newReader(s *source, job transport.Job, partitions []*partition) *reader {
	return &reader{
		cluster: s.cluster, job: job, throttle: newThrottleLog(job.Log, "consumer_byte_rate"), timer: time.NewTimer(0),
		partitions: slices.Clone(partitions), bundles: map[bundle]*bundleState{}, pace: newPace(job.Budget.Size(), len(partitions)),
		report: retry.Outage{Log: job.Log}, began: time.Now(), lastSettled: time.Now(), unchanged: map[string]period{},
	}
}

// run reads until ctx ends, a topic is gone, or each partition has reached a drain's end or been given up.
func (r *reader) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer r.timer.Stop()
	graced, endGrace := transport.WithGrace(ctx, transport.Grace)
	defer endGrace()
	r.deliver = func(messages []pipeline.Message, results []pipeline.Result) { r.job.Deliver(graced, messages, results) }
	var gone error
	for ctx.Err() == nil && !r.finished() {
		if gone = r.findLeaders(ctx); gone != nil {
			cancel()
		}
		r.start(ctx, r.dueFetches(ctx))
		select {
		case <-r.timer.C:
		case <-ctx.Done():
		}
	}
	r.work.Wait()
	if gone != nil {
		return gone
	}
	for _, p := range r.partitions {
		if p.setback.cause != nil && !p.done {
			r.job.Interrupted(ctx, p.setback.cause)
			break
		}
	}
	return r.failure
}

func (r *reader) finished() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.partitions) == 0
}

func (r *reader) start(ctx context.Context, fetches []*fetch) {
	for _, f := range fetches {
		r.work.Go(func() { r.keepFetching(ctx, f) })
	}
}

// keepFetching runs a fetch, delivers its last chunk, and goes on with a fetch that is due by then.
// A steady trickle of events so stays on one goroutine, and wakes no other.
func (r *reader) keepFetching(ctx context.Context, f *fetch) {
	for {
		if last := f.run(ctx); last != nil {
			if f.bundle.shared { // its other partitions need not wait for the delivery
				r.start(ctx, r.dueFetches(ctx))
			}
			last.run(ctx)
		}
		due := r.dueFetches(ctx)
		if len(due) == 0 {
			return
		}
		f = due[0]
		r.start(ctx, due[1:])
	}
}

// goneError says that the source's topic was deleted. A sink's error can wrap wire.ErrNoTopic too.
type goneError struct{ error }

func isGone(err error) bool {
	_, gone := errors.AsType[goneError](err)
	return gone
}

// findLeaders finds the leader of each partition that is due, at the start and after a failure. It returns only a goneError.
func (r *reader) findLeaders(ctx context.Context) error {
	due := map[string][]*partition{}
	r.mu.Lock()
	now := time.Now()
	for _, p := range r.partitions {
		if p.leader.Address == "" && !p.busy && !p.done && !now.Before(p.setback.until) {
			due[p.Topic] = append(due[p.Topic], p)
		}
	}
	r.mu.Unlock()
	for topic, partitions := range due {
		leaders, err := r.cluster.Leaders(ctx, topic)
		if errors.Is(err, wire.ErrNoTopic) {
			return goneError{err}
		}
		if err == nil {
			err = wire.ErrNoLeader
		}
		r.mu.Lock()
		for _, p := range partitions {
			if int(p.ID) < len(leaders) {
				p.leader = leaders[p.ID]
			}
			if p.leader.Address == "" {
				r.fetchFailed(ctx, p, err)
			}
		}
		r.mu.Unlock()
	}
	return nil
}

// release frees a busy partition. It needs the lock.
func (r *reader) release(p *partition) {
	p.busy = false
	p.done = p.done || (p.settled.Offset >= p.end && p.setback.cause == nil && !p.fetchFailedOnce)
}
