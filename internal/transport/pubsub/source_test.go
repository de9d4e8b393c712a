package pubsub

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"google.golang.org/grpc/codes"

	"github.com/lakejoin/lakejoin/internal/transport"
	"github.com/lakejoin/lakejoin/local/pubsubserver"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

var errSink = errors.New("the sink is down")

// deliverIf delivers the numbers that ok picks, and leaves the others pending.
func deliverIf(ok func(int) bool) transport.Deliver {
	return func(_ context.Context, messages []pipeline.Message, results []pipeline.Result) {
		for i := range messages {
			results[i] = pipeline.Result{Err: errSink}
			if ok(number(messages[i].Body)) {
				results[i] = pipeline.Result{Outcome: pipeline.Delivered}
			}
		}
	}
}

var deliverAll = deliverIf(func(int) bool { return true })

// deliverAfter stalls until the gate opens.
func deliverAfter(gate <-chan struct{}) transport.Deliver {
	return func(ctx context.Context, messages []pipeline.Message, results []pipeline.Result) {
		select {
		case <-gate:
		case <-ctx.Done():
		}
		deliverIf(func(int) bool { return ctx.Err() == nil })(ctx, messages, results)
	}
}

// work starts a worker, and returns what stops it.
func (f *fixture) work(s *source, deliver transport.Deliver) (stop func() error) {
	return f.start(s, f.job(deliver))
}

func (f *fixture) start(s *source, job transport.Job) (stop func() error) {
	ctx, cancel := context.WithCancel(f.tb.Context())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx, job) }()
	return func() error { cancel(); return <-done }
}

// bothWays runs a test as a worker and as a drain. start begins the run, and returns what stops it.
func bothWays(t *testing.T, config pubsubserver.Subscription, test func(t *testing.T, f *fixture, start func(*source, transport.Deliver) (stop func() error))) {
	t.Parallel()
	for name, drain := range map[string]bool{"worker": false, "drain": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, config)
			test(t, f, func(s *source, deliver transport.Deliver) func() error {
				job := f.job(deliver)
				// The test ends the drain. By itself it could end while a starved server is still sending an answer.
				job.Drain, s.timing.idle = drain, time.Minute
				return f.start(s, job)
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			if f.budget.Take(ctx, f.budget.Size()) != nil {
				t.Error("some of the budget was not given back")
			}
		})
	}
}

func (f *fixture) awaitAcked(n int) {
	f.tb.Helper()
	eventually(f.tb, "acks", func() bool { return f.stats().Acked >= n })
}

func TestStalledSinkCausesNoRedelivery(t *testing.T) {
	bothWays(t, pubsubserver.Subscription{AckDeadline: 2 * time.Second}, func(t *testing.T, f *fixture, start func(*source, transport.Deliver) func() error) {
		var extended atomic.Int64
		f.Intercept(func(_ context.Context, call *pubsubserver.Call) error {
			if request, ok := call.Request.(*pubsubpb.ModifyAckDeadlineRequest); ok && seconds(request) == lease {
				extended.Add(int64(len(request.AckIds)))
			}
			return call.Serve()
		})
		f.fill(0, 3, 0)
		gate := make(chan struct{})
		stop := start(f.source(), deliverAfter(gate))
		eventually(t, "a second extension of each lease", func() bool { return extended.Load() >= 2*3 })
		f.wantStats(pubsubserver.Stats{Backlog: 3, Leased: 3})
		close(gate)
		f.awaitAcked(3)
		must(t, stop())
		f.wantStats(pubsubserver.Stats{Acked: 3})
	})
}

func seconds(request *pubsubpb.ModifyAckDeadlineRequest) time.Duration {
	return time.Duration(request.AckDeadlineSeconds) * time.Second
}

func TestStopFinishesWhatIsInFlight(t *testing.T) {
	bothWays(t, pubsubserver.Subscription{}, func(t *testing.T, f *fixture, start func(*source, transport.Deliver) func() error) {
		f.fill(0, 1, 0)
		gate, entered := make(chan struct{}), make(chan struct{})
		stop := start(f.source(), func(ctx context.Context, messages []pipeline.Message, results []pipeline.Result) {
			close(entered)
			deliverAfter(gate)(ctx, messages, results)
		})
		<-entered
		time.AfterFunc(300*time.Millisecond, func() { close(gate) })
		must(t, stop())
		f.wantStats(pubsubserver.Stats{Acked: 1})
	})
}

func TestStopHandsBackWhatIsNotSettled(t *testing.T) {
	t.Parallel()
	for name, deliver := range map[string]transport.Deliver{"stalled": deliverAfter(nil), "failing": deliverIf(func(int) bool { return false })} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, pubsubserver.Subscription{}, func(t *testing.T, f *fixture, start func(*source, transport.Deliver) func() error) {
				f.fill(0, 500, 0)
				var extended atomic.Int64
				f.Intercept(func(_ context.Context, call *pubsubserver.Call) error {
					err := call.Serve()
					if request, ok := call.Request.(*pubsubpb.ModifyAckDeadlineRequest); ok {
						extended.Add(int64(len(request.AckIds)))
					}
					return err
				})
				s := f.source()
				s.timing.grace = 500 * time.Millisecond
				stop := start(s, deliver)
				eventually(t, "all to arrive", func() bool { return extended.Load() >= 500 })
				must(t, stop())
				f.wantStats(pubsubserver.Stats{Backlog: 500})
			})
		})
	}
}

func TestSample(t *testing.T) {
	t.Parallel()
	f := newFixture(t, pubsubserver.Subscription{})
	s := f.source()
	for _, c := range []struct{ publish, n, want int }{{0, 3, 0}, {5, 3, 3}, {0, 10, 5}} {
		f.fill(0, c.publish, 0)
		events, err := s.Sample(t.Context(), c.n, f.logger())
		must(t, err)
		if stats := f.stats(); len(events) != c.want || stats.Acked+stats.Leased > 0 || f.logged("delivery attempt") != (c.want > 0) {
			t.Errorf("%+v: %d events, leaving %+v, with the log %q", c, len(events), stats, &f.log)
		}
	}
	f.refuse("Pull", codes.DeadlineExceeded)
	s.timing.call = 50 * time.Millisecond
	_, err := s.Sample(t.Context(), 1, f.logger())
	wantError(t, err, "did not answer")
}
