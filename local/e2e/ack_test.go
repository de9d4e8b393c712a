package e2e

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/lakeserver"
)

// holdProduce keeps the Kafka broker from answering any produce request until release, and counts them.
func (w *world) holdProduce() (requests *atomic.Int32, release func()) {
	requests = new(atomic.Int32)
	gate := make(chan struct{})
	w.kafka.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		w.kafka.KeepControl()
		requests.Add(1)
		w.kafka.SleepControl(func() { <-gate })
		return nil, nil, false
	})
	release = sync.OnceFunc(func() { close(gate) })
	w.Cleanup(release)
	return requests, release
}

// longEnough is many commit intervals: an early ack would show in it.
const longEnough = time.Second

func TestPushesWaitForTheBrokerAndShareItsRequests(t *testing.T) {
	w := newWorld(t)
	url := w.serve("enrich --sink K/out --dead-letter K/dead" + join)
	requests, release := w.holdProduce()
	var acked atomic.Int32
	var pushes sync.WaitGroup
	var want []string
	for n := range 64 {
		want = append(want, acme(n))
		pushes.Go(func() {
			if w.push(url, event(n)) {
				acked.Add(1)
			}
		})
	}
	w.eventually("a produce request", func() bool { return requests.Load() > 0 })
	time.Sleep(longEnough)
	if acked.Load() != 0 {
		t.Fatal("a push was acked before the broker answered")
	}
	release()
	pushes.Wait()
	if acked.Load() != 64 || requests.Load() > 16 {
		t.Fatalf("%d pushes were acked, after %d produce requests", acked.Load(), requests.Load())
	}
	w.holds("K/out", want...)
}

func TestPulledEventsWaitForTheBroker(t *testing.T) {
	t.Parallel()
	for source, acked := range map[string]func(*world) int{
		"K/in?group=g": func(w *world) int { return int(w.committed()) },
		"P/in":         func(w *world) int { return w.pubsub.Stats(subscription("in")).Acked },
	} {
		for place, body := range map[string]string{"K/out": event(0), "K/dead": "broken"} {
			t.Run(source[:1]+place, func(t *testing.T) {
				w := newWorld(t)
				w.produce(body)
				w.publish(body)
				requests, release := w.holdProduce()
				worker := w.start("enrich --source " + source + " --sink K/out --dead-letter K/dead" + join)
				w.eventually("a produce request", func() bool { return requests.Load() > 0 })
				time.Sleep(longEnough)
				if acked(w) != 0 {
					t.Fatal("the event was acked before the broker answered")
				}
				// A stop in the meantime still finishes it.
				worker.Signal(syscall.SIGTERM)
				release()
				if status := worker.Wait(w.ctx).ExitCode(); status != 0 || acked(w) != 1 || len(w.bodies(place)) != 1 {
					t.Fatalf("exit status %d, %d acked", status, acked(w))
				}
			})
		}
	}
}

func TestDrainRoute(t *testing.T) {
	w := newWorld(t)
	lake := must(lakeserver.Start(w.dir))
	defer lake.Close()
	var reads atomic.Int32
	lake.Use(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { reads.Add(1); next.ServeHTTP(rw, r) })
	})
	w.env = append(w.env, "AZURE_STORAGE_CONNECTION_STRING="+lake.ConnectionString())
	w.produce(event(0))
	drain := w.serve("enrich --source K/in?group=g&start=latest --sink K/out --dead-letter K/dead --give-up-after 500ms --settle 0s --key id --table "+
		lake.URL("items.csv")) + "/drain"

	w.answers(200, "POST", drain, `"status":"done"`, `"delivered":0`, `"lag":0`)
	if reads.Load() != 0 {
		t.Error("a drain with no lag read the table")
	}
	w.produce(event(1), "broken")
	w.answers(200, "POST", drain, `"delivered":1`, `"dead_letters":1`, `"lag":0`)
	w.answers(405, "GET", drain)

	// The caller hangs up, a second finds the instance busy, and the drain still commits.
	w.produce(event(2))
	requests, release := w.holdProduce()
	caller, hangUp := context.WithCancel(w.ctx)
	go request(caller, "POST", drain, "")
	w.eventually("a produce request", func() bool { return requests.Load() > 0 })
	hangUp()
	w.answers(200, "POST", drain, `"status":"busy"`)
	release()
	w.eventually("the drain ends", func() bool {
		_, answer := request(w.ctx, "POST", drain, "")
		return answer != "" && answer[:16] == `{"status":"done"`
	})
	w.holds("K/out", acme(1), acme(2))

	w.produce(event(3))
	w.check(w.kafka.DeleteTopic("out"))
	w.answers(503, "POST", drain, `"status":"failed"`, `"lag":1`, "--sink")
	if w.committed() != 4 {
		t.Errorf("committed %d, want 4", w.committed())
	}
}

func TestADrainThatCannotFinishSaysWhyAndAcksNothing(t *testing.T) {
	t.Parallel()
	const source = "--source K/in?group=g "
	for name, c := range map[string]struct{ line, cause, setting string }{
		"source topic":      {"--source K/nope?group=g --sink K/out --dead-letter K/dead" + join, "does not exist", "--source"},
		"subscription":      {"--source P/nope --sink K/out --dead-letter K/dead" + join, "nope", "--source"},
		"sink topic":        {source + "--sink K/nope --dead-letter K/dead" + join, "does not exist", "--sink"},
		"Pub/Sub topic":     {source + "--sink P/nope --dead-letter K/dead" + join, "nope", "--sink"},
		"dead-letter topic": {source + "--sink K/out --dead-letter K/nope --on-miss dead-letter --table items.csv --key n=id", "does not exist", "--dead-letter"},
		"table":             {source + "--sink K/out --dead-letter K/dead --table nope.csv --key id", "nope.csv", "--table"},
		"column":            {source + "--sink K/out --dead-letter K/dead --select bramd" + join, "bramd", "--select"},
		"out of time":       {source + "--sink K/nope --dead-letter K/dead --drain-time 1s" + join, "cut short", "--sink"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.produce(event(0))
			patience := " --give-up-after 300ms"
			if name == "out of time" {
				patience = ""
			}
			w.run(1, "enrich --drain "+c.line+patience, c.cause, c.setting)
			if w.committed() != 0 {
				t.Error("the event was acked")
			}
		})
	}
}

func TestAnUnreachableBroker(t *testing.T) {
	w := newWorld(t)
	address := freeAddress()
	job := "forward --source kafka://" + address + "/in?group=g --sink P/out --dead-letter discard --give-up-after 100ms"
	w.run(1, job+" --drain", "--source: cannot connect to broker "+address)
	worker := w.start(job)
	must(worker.Await(w.ctx, "retrying.*cannot connect"))
	select {
	case <-worker.Done():
		t.Fatal("the worker gave up")
	case <-time.After(longEnough):
		w.stops(worker)
	}
}

func TestADrainWhoseTimeRunsOutInSilenceHasFailed(t *testing.T) {
	t.Parallel()
	// The listener's backlog takes connections, and nothing answers them.
	silent := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { silent.Close() })
	for name, c := range map[string]struct{ line, setting string }{
		"Kafka source":  {"--source kafka://" + silent.Addr().String() + "/in?group=g --sink P/out --drain-time 500ms", "--source"},
		"PubSub source": {"--source P/in --sink K/out --drain-time 5s", "--source"},
		"Kafka sink":    {"--source P/in --sink kafka://" + silent.Addr().String() + "/out --drain-time 2s", "--sink"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.publish(event(0))
			if name == "PubSub source" {
				w.env = []string{"PUBSUB_EMULATOR_HOST=" + silent.Addr().String()}
			}
			w.run(1, "forward --dead-letter discard "+c.line, c.setting)
		})
	}
}
