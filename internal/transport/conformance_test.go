package transport_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakejoin/lakejoin/internal/budget"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/config/endpoint"
	"github.com/lakejoin/lakejoin/internal/telemetry"
	"github.com/lakejoin/lakejoin/internal/transport"
	"github.com/lakejoin/lakejoin/internal/transport/file"
	"github.com/lakejoin/lakejoin/internal/transport/kafka"
	"github.com/lakejoin/lakejoin/internal/transport/pubsub"
	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/local/pubsubserver"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

var silent = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// place is a sink and a source of one topic or file, which does not exist until create is called.
type place struct {
	sink   transport.Sink
	source transport.Source
	create func()
	// stored returns the bodies in the order that they are stored, without the source's help.
	stored func() []string
	// unacked counts the events that would come again. It is nil for a place that keeps no acks.
	unacked func() int
	// impossible is a body that the sink can never take.
	impossible []byte
}

// places has an entry for each transport.
var places = map[string]func(t *testing.T) place{
	"Kafka": func(t *testing.T) place {
		server := must(kafkaserver.Start())
		t.Cleanup(server.Close)
		noEnv := func(string) string { return "" }
		return place{
			sink: must(kafka.NewSink(endpoint.Sink, server.URL("t"), noEnv, silent)), source: must(kafka.NewSource(server.URL("t?group=g"), noEnv, false)),
			create: func() { check(server.CreateTopic("t", 3, nil)) }, impossible: make([]byte, 2<<20),
			stored: func() (bodies []string) {
				for _, r := range must(server.Read(t.Context(), "t")) {
					bodies = append(bodies, string(r.Value))
				}
				return bodies
			},
			unacked: func() int {
				left := server.Count("t")
				for _, offset := range must(server.Committed(t.Context(), "g", "t")) {
					left -= offset
				}
				return int(left)
			},
		}
	},
	"PubSub": func(t *testing.T) place {
		server := must(pubsubserver.Start("127.0.0.1:0"))
		t.Cleanup(server.Close)
		topic, subscription := pubsubserver.TopicName("p", "t"), pubsubserver.SubscriptionName("p", "s")
		backlog := func() int { return server.Stats(subscription).Backlog }
		return place{
			sink: must(pubsub.NewSink(endpoint.Sink, "pubsub://p/t?ordering=key", server.Getenv)), source: must(pubsub.NewSource("pubsub://p/s", server.Getenv)),
			create: func() {
				check(errors.Join(server.CreateTopic(topic), server.CreateSubscription(pubsubserver.Subscription{Name: subscription, Topic: topic, Ordered: true})))
			},
			stored: func() (bodies []string) {
				for _, m := range must(server.Receive(t.Context(), subscription, backlog())) {
					bodies = append(bodies, string(m.Data))
				}
				return bodies
			},
			unacked: backlog, impossible: make([]byte, 11<<20),
		}
	},
	"file": func(t *testing.T) place {
		path := filepath.Join(t.TempDir(), "new", "events")
		return place{
			sink: file.NewSink(path, nil, file.SinkOptions{Append: true}), source: file.NewSource(path, nil, codec.Lines{}),
			create: func() { check(os.Mkdir(filepath.Dir(path), 0o700)) }, impossible: []byte("one event\nthat would be two"),
			stored: func() []string { return strings.Fields(string(must(os.ReadFile(path)))) },
		}
	},
}

func keyed(key string, n int) (messages []pipeline.Message, bodies []string) {
	for i := range n {
		body := fmt.Sprintf("%s-%0600d", key, i)
		messages, bodies = append(messages, pipeline.Message{Key: []byte(key), Body: []byte(body)}), append(bodies, body)
	}
	return messages, bodies
}

// fates writes messages, and spells each result: D delivered, F a fault, R retry, ? no reason given.
func (p place) fates(ctx context.Context, messages []pipeline.Message) (spelt string) {
	results := make([]pipeline.Result, len(messages))
	p.sink.Write(ctx, messages, results)
	for _, r := range results {
		switch _, fault := errors.AsType[*pipeline.Fault](r.Err); {
		case r.Outcome == pipeline.Delivered:
			spelt += "D"
		case fault:
			spelt += "F"
		case r.Err != nil:
			spelt += "R"
		default:
			spelt += "?"
		}
	}
	return spelt
}

// sinkContract is what pipeline.Sink promises.
var sinkContract = map[string]func(t *testing.T, p place){
	"keeps a key's order over many batches": func(t *testing.T, p place) {
		p.create()
		messages, want := keyed("k", 4000)
		p.fates(t.Context(), messages)
		if !slices.Equal(p.stored(), want) {
			t.Error("what is stored differs")
		}
	},
	"takes overlapping writes, and keeps no memory of the caller's": func(t *testing.T, p place) {
		p.create()
		var writers sync.WaitGroup
		var want []string
		for i := range 16 {
			messages, bodies := keyed(fmt.Sprint(i), 3)
			want = append(want, bodies...)
			writers.Go(func() {
				if fates := p.fates(t.Context(), messages); fates != "DDD" {
					t.Error(fates)
				}
				clear(messages[0].Body)
			})
		}
		writers.Wait()
		if !slices.Equal(slices.Sorted(slices.Values(p.stored())), slices.Sorted(slices.Values(want))) {
			t.Error("what is stored differs")
		}
	},
	"blames only the message that it can never take": func(t *testing.T, p place) {
		p.create()
		messages, bodies := keyed("k", 3)
		messages[1].Body = p.impossible
		if fates := p.fates(t.Context(), messages); fates != "DFD" || !slices.Equal(p.stored(), []string{bodies[0], bodies[2]}) {
			t.Error(fates)
		}
	},
	"blames no message for a missing place, and recovers": func(t *testing.T, p place) {
		messages, want := keyed("k", 2)
		_, missing := p.sink.Check(t.Context())
		before := p.fates(t.Context(), messages)
		p.create()
		must(p.sink.Check(t.Context()))
		if after := p.fates(t.Context(), messages); missing == nil || before != "RR" || after != "DD" || !slices.Equal(p.stored(), want) {
			t.Error(missing, before, after)
		}
	},
	"confirms only what it stored when it is cancelled": func(t *testing.T, p place) {
		p.create()
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		messages, _ := keyed("k", 1)
		if fates := p.fates(cancelled, messages); fates != "R" && (fates != "D" || len(p.stored()) != 1) {
			t.Error(fates)
		}
	},
}

// fill creates the place, and writes n events to it.
func (p place) fill(t *testing.T, n int) (bodies []string) {
	p.create()
	messages, bodies := keyed("k", n)
	if fates := p.fates(t.Context(), messages); fates != strings.Repeat("D", n) {
		t.Fatal(fates)
	}
	return bodies
}

// run runs the source, and settles each event in order until refuse returns an error for one. It returns those that
// were settled, and checks what must hold after any run: all of the budget is free, and no event is counted as waiting for its ack.
func (p place) run(stop context.Context, t *testing.T, job transport.Job, refuse func(body string) error) (settled []string, err error) {
	var mu sync.Mutex
	job.Log, job.Budget, job.Meter = silent, budget.New(1<<20), telemetry.NewMeter()
	job.Deliver = func(ctx context.Context, messages []pipeline.Message, results []pipeline.Result) {
		mu.Lock()
		defer mu.Unlock()
		var refusal error
		for i, m := range messages {
			if refusal == nil {
				refusal = cmp.Or(refuse(string(m.Body)), ctx.Err()) // as a sink would
			}
			if results[i] = (pipeline.Result{Err: refusal}); refusal == nil {
				results[i].Outcome, settled = pipeline.Delivered, append(settled, string(m.Body))
			}
		}
		job.Meter.Observe(telemetry.Count(results), 0)
	}
	err = p.source.Run(stop, job)
	soon, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if job.Budget.Take(soon, job.Budget.Size()) != nil || job.Meter.Unacked() != 0 {
		t.Errorf("it kept some of the budget, or counts %d events as unacked", job.Meter.Unacked())
	}
	return slices.Sorted(slices.Values(settled)), err
}

func (p place) wantUnacked(t *testing.T, want int) {
	t.Helper()
	if p.unacked != nil && p.unacked() != want {
		t.Errorf("%d events are not acked, want %d", p.unacked(), want)
	}
}

var (
	drain   = transport.Job{Drain: true, Patience: time.Minute}
	errDown = errors.New("the sink is down")
)

// sourceContract is what transport.Source promises.
var sourceContract = map[string]func(t *testing.T, p place){
	"drains more than its budget, retries what is pending, and acks all": func(t *testing.T, p place) {
		bodies, refusals := p.fill(t, 3000), 3
		settled, err := p.run(t.Context(), t, drain, func(body string) error {
			if body != bodies[1500] || refusals == 0 {
				return nil
			}
			refusals--
			return errDown
		})
		if p.wantUnacked(t, 0); err != nil || !slices.Equal(settled, bodies) {
			t.Errorf("%d of %d were settled: %v", len(settled), len(bodies), err)
		}
	},
	"gives up with the cause, and acks only what is settled": func(t *testing.T, p place) {
		bodies := p.fill(t, 5)
		settled, err := p.run(t.Context(), t, transport.Job{Drain: true, Patience: time.Second}, func(body string) error {
			return map[bool]error{true: errDown}[body >= bodies[2]]
		})
		if p.wantUnacked(t, 3); !errors.Is(err, errDown) || !slices.Equal(settled, bodies[:2]) {
			t.Errorf("%d were settled: %v", len(settled), err)
		}
	},
	"acks what was in flight at a stop": func(t *testing.T, p place) {
		bodies := p.fill(t, 5)
		stop, cancel := context.WithCancel(t.Context())
		defer cancel()
		settled, err := p.run(stop, t, transport.Job{}, func(string) error { cancel(); return nil })
		if p.wantUnacked(t, len(bodies)-len(settled)); err != nil || len(settled) == 0 {
			t.Errorf("%d were settled: %v", len(settled), err)
		}
	},
	"acks nothing for a check or a sample": func(t *testing.T, p place) {
		_, missing := p.source.Check(t.Context())
		bodies := p.fill(t, 2)
		must(p.source.Check(t.Context()))
		sample := must(p.source.Sample(t.Context(), 2, silent))
		if p.wantUnacked(t, 2); missing == nil || len(sample) != 2 || !slices.Contains(bodies, string(sample[1].Body)) {
			t.Errorf("a sample of %d, and the check of a missing place gave %v", len(sample), missing)
		}
	},
}

func TestEveryTransportKeepsTheContract(t *testing.T) {
	contract := maps.Clone(sinkContract)
	maps.Copy(contract, sourceContract)
	for name, open := range places {
		for promise, holds := range contract {
			t.Run(name+" "+promise, func(t *testing.T) {
				t.Parallel()
				p := open(t)
				defer p.sink.Close()
				defer p.source.Close()
				holds(t, p)
			})
		}
	}
}
