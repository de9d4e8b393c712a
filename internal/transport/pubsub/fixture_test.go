package pubsub

import (
	"bytes"
	"context"
	"flag"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lakejoin/lakejoin/internal/budget"
	"github.com/lakejoin/lakejoin/internal/config/endpoint"
	"github.com/lakejoin/lakejoin/internal/telemetry"
	"github.com/lakejoin/lakejoin/internal/transport"
	"github.com/lakejoin/lakejoin/local/pubsubserver"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

const (
	testTopic        = "projects/p/topics/events"
	testSubscription = "projects/p/subscriptions/reader"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so more may run at once than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	// That goroutine of Google's client ends up to 10 s after its Receive.
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.IgnoreTopFunction("cloud.google.com/go/pubsub/v2.(*messageIterator).streamKeepAliveHandler"))
}

// fixture is a server with one topic and one subscription to it.
type fixture struct {
	*pubsubserver.Server
	tb     testing.TB
	meter  *telemetry.Meter
	budget *budget.Budget
	getenv func(string) string

	mu  sync.Mutex
	log bytes.Buffer
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err error, words ...string) {
	tb.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			tb.Errorf("error %v, want one with %q", err, word)
		}
	}
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("timed out waiting for " + what)
		}
	}
}

func newFixture(tb testing.TB, config pubsubserver.Subscription) *fixture {
	tb.Helper()
	server, err := pubsubserver.Start("127.0.0.1:0")
	must(tb, err)
	tb.Cleanup(server.Close)
	config.Name, config.Topic = testSubscription, testTopic
	must(tb, server.CreateTopic(testTopic))
	must(tb, server.CreateSubscription(config))
	return &fixture{Server: server, tb: tb, meter: telemetry.NewMeter(), budget: budget.New(budget.Default), getenv: server.Getenv}
}

func (f *fixture) sink(parameters string) *sink {
	s, err := NewSink(endpoint.Sink, "pubsub://p/events?"+parameters, f.getenv)
	must(f.tb, err)
	f.tb.Cleanup(func() { s.Close() })
	return s.(*sink)
}

// source returns one that is quick to notice things.
func (f *fixture) source() *source {
	opened, err := NewSource("pubsub://p/reader", f.getenv)
	must(f.tb, err)
	f.tb.Cleanup(func() { opened.Close() })
	s := opened.(*source)
	s.timing.tick, s.timing.idle = 20*time.Millisecond, 200*time.Millisecond
	return s
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log.Write(line)
}

func (f *fixture) logger() *slog.Logger { return slog.New(slog.NewTextHandler(f, nil)) }

func (f *fixture) logged(text string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Contains(f.log.String(), text)
}

// job meters deliver, as the app does.
func (f *fixture) job(deliver transport.Deliver) transport.Job {
	return transport.Job{Log: f.logger(), Meter: f.meter, Budget: f.budget, Deliver: func(ctx context.Context, messages []pipeline.Message, results []pipeline.Result) {
		deliver(ctx, messages, results)
		f.meter.Observe(telemetry.Count(results), 0)
	}}
}

// fill publishes the numbers from first up to end, over that many ordering keys.
func (f *fixture) fill(first, end, keys int) {
	var messages []*pubsubpb.PubsubMessage
	for i := first; i < end; i++ {
		m := &pubsubpb.PubsubMessage{Data: []byte(strconv.Itoa(i))}
		if keys > 0 {
			m.OrderingKey = strconv.Itoa(i % keys)
		}
		messages = append(messages, m)
	}
	_, err := f.Publish(testTopic, messages...)
	must(f.tb, err)
}

func (f *fixture) stats() pubsubserver.Stats { return f.Stats(testSubscription) }

func (f *fixture) wantStats(want pubsubserver.Stats) {
	f.tb.Helper()
	if got := f.stats(); got != want {
		f.tb.Errorf("the subscription has %+v, want %+v", got, want)
	}
	if n := f.meter.Unacked(); n != 0 {
		f.tb.Errorf("the meter has %d unacked", n)
	}
}

// stored takes all that the subscription holds.
func (f *fixture) stored() []*pubsubpb.PubsubMessage {
	messages, err := f.Receive(f.tb.Context(), testSubscription, f.stats().Backlog)
	must(f.tb, err)
	return messages
}

// refuse answers every call of a method with code, or with DeadlineExceeded never answers.
func (f *fixture) refuse(method string, code codes.Code) {
	f.Intercept(func(ctx context.Context, call *pubsubserver.Call) error {
		if call.Method != method {
			return call.Serve()
		}
		if code == codes.DeadlineExceeded {
			<-ctx.Done()
		}
		return status.Error(code, "refused")
	})
}

func write(tb testing.TB, s pipeline.Sink, messages ...pipeline.Message) []pipeline.Result {
	results := make([]pipeline.Result, len(messages))
	s.Write(tb.Context(), messages, results)
	return results
}

// attributes takes names and values in turn.
func attributes(pairs ...string) []pipeline.Attribute {
	var all []pipeline.Attribute
	for i := 0; i < len(pairs); i += 2 {
		all = append(all, pipeline.Attribute{Name: pairs[i], Value: []byte(pairs[i+1])})
	}
	return all
}

func number(body []byte) int {
	n, _ := strconv.Atoi(string(body))
	return n
}

// count passes all calls, and counts those of a method from now on.
func (f *fixture) count(method string) *atomic.Int64 {
	var calls atomic.Int64
	f.Intercept(func(_ context.Context, call *pubsubserver.Call) error {
		if call.Method == method {
			calls.Add(1)
		}
		return call.Serve()
	})
	return &calls
}
