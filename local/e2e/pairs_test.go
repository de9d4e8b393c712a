package e2e

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakejoin/lakejoin/local/pubsubserver"
)

// ways are the ways in. Each takes the events through the job, and returns when they are acked.
var ways = map[string]func(w *world, job string, events []string){
	"file": func(w *world, job string, events []string) {
		w.save("in.jsonl", strings.Join(events, "\n"))
		w.run(0, job+" --source in.jsonl")
	},
	"push": func(w *world, job string, events []string) {
		w.check(w.pubsub.CreateSubscription(pubsubserver.Subscription{Name: subscription("push"), Topic: topic("in"), PushEndpoint: w.serve(job)}))
		w.publish(events...)
		w.eventually("acked", func() bool { return w.pubsub.Stats(subscription("push")).Acked == len(events) })
	},
	"Kafka drain": func(w *world, job string, events []string) {
		w.produce(events...)
		w.answers(200, "POST", w.serve(job+" --source K/in?group=g")+"/drain")
	},
	"Kafka worker": func(w *world, job string, events []string) {
		worker := w.start(job + " --source K/in?group=g")
		w.produce(events...)
		w.eventually("committed", func() bool { return w.committed() == int64(len(events)) })
		w.stops(worker)
	},
	"PubSub drain": func(w *world, job string, events []string) {
		w.publish(events...)
		w.answers(200, "POST", w.serve(job+" --source P/in")+"/drain")
		if left := w.pubsub.Stats(subscription("in")).Backlog; left != 0 {
			w.Errorf("%d are not acked", left)
		}
	},
	"PubSub worker": func(w *world, job string, events []string) {
		worker := w.start(job + " --source P/in")
		w.publish(events...)
		w.eventually("acked", func() bool { return w.pubsub.Stats(subscription("in")).Acked == len(events) })
		w.stops(worker)
	},
}

func TestEverySourceWithEverySink(t *testing.T) {
	t.Parallel()
	for way, through := range ways {
		for _, sink := range []string{"K/out", "P/out", "out.jsonl"} {
			for function, result := range map[string]func(int) string{"forward": event, "enrich" + join: acme} {
				t.Run(way+" to "+sink[:1]+" by "+function[:6], func(t *testing.T) {
					w := newWorld(t)
					through(w, function+" --dead-letter K/dead --sink "+sink, []string{event(0), event(1), event(2)})
					w.holds(sink, result(0), result(1), result(2))
				})
			}
		}
	}
}

func TestAnyRecordSurvivesPubSub(t *testing.T) {
	t.Parallel()
	for _, parameters := range []string{"", "?ordering=key", "?ordering=partition&metadata=true"} {
		t.Run(parameters, func(t *testing.T) {
			w := newWorld(t)
			random := rand.New(rand.NewPCG(7, uint64(len(parameters))))
			values := [][]byte{nil, {}, []byte("plain"), {0xff, 0, 0xfe}, []byte("héllo"), []byte(strings.Repeat("v", 90))}
			names := []string{"a", "a", "key", "goog", "googclient_x", "", "\xff", "kafka.topic", "ce_id", "ce-id", "content-type"}
			value := func() []byte { return values[random.IntN(len(values))] }
			sent := make([]*kgo.Record, 1000)
			for i := range sent {
				sent[i] = &kgo.Record{Topic: "in", Partition: int32(i % 3), Key: value(), Value: value(), Timestamp: time.UnixMilli(int64(1 + i))}
				for range random.IntN(5) {
					sent[i].Headers = append(sent[i].Headers, kgo.RecordHeader{Key: names[random.IntN(len(names))], Value: value()})
				}
			}
			w.check(w.kafka.Produce(w.ctx, sent...))
			w.run(0, "forward --drain --dead-letter K/dead --source K/in?group=g --sink P/out"+parameters)
			w.run(0, "forward --drain --dead-letter K/dead --source P/out --sink K/out")

			back := w.records("out")
			slices.SortFunc(back, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
			if len(back) != len(sent) {
				t.Fatalf("%d came back", len(back))
			}
			for i, r := range back {
				var headers []kgo.RecordHeader
				for _, h := range r.Headers {
					if !strings.HasPrefix(h.Key, "lakejoin-") {
						headers = append(headers, h)
					}
				}
				if want := sent[i]; !reflect.DeepEqual([]any{r.Key, r.Value, headers, r.Timestamp.UnixMilli()}, []any{want.Key, want.Value, want.Headers, int64(1 + i)}) {
					t.Fatalf("sent %+v, got %+v", want, r)
				}
			}
		})
	}
}

func TestACloudEventStaysOneAcrossBothBrokers(t *testing.T) {
	w := newWorld(t)
	target := cloudevents.ContextWithTarget(w.ctx, w.serve("forward --sink K/in --dead-letter K/dead"))
	sent := cloudevents.NewEvent()
	sent.SetID("e1")
	sent.SetSource("/shop")
	sent.SetType("order")
	sent.SetExtension("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
	w.check(sent.SetData("application/json", []byte(event(0))))
	if result := must(cloudevents.NewClientHTTP()).Send(target, sent); !cloudevents.IsACK(result) {
		t.Fatal(result)
	}
	w.run(0, "enrich --drain --source K/in?group=g --sink P/out --dead-letter K/dead"+join)

	stored, got := w.records("in")[0], w.messages("out")[0]
	if header(stored, "ce_id") != "e1" || string(got.Data) != acme(0) || got.Attributes["lakejoin-id"] != header(stored, "lakejoin-id") {
		t.Errorf("in Kafka %+v, in Pub/Sub %v", stored, got)
	}
	w.contains(fmt.Sprint(got.Attributes), "ce-id:e1", "ce-source:/shop", "ce-type:order", "ce-specversion:1.0", "content-type:application/json", "traceparent:00-0af7")
}

func TestWideRowsAreDeliveredInSmallerBatches(t *testing.T) {
	w := newWorld(t)
	wide := strings.Repeat("x", 50_000)
	w.save("items.csv", "id,brand\n1,"+wide+"\n")
	structured := []kgo.RecordHeader{{Key: "content-type", Value: []byte("application/cloudevents+json")}}
	var records []*kgo.Record
	for n := range 600 {
		body := `{"specversion":"1.0","id":"e","source":"/s","type":"t","data":` + event(n) + "}"
		if n%7 == 0 {
			body = "no CloudEvent"
		}
		records = append(records, &kgo.Record{Topic: "in", Value: []byte(body), Headers: structured})
	}
	w.check(w.kafka.Produce(w.ctx, records...))
	w.run(3, "enrich --drain --source K/in?group=g --sink K/out --dead-letter K/dead"+join, "514 delivered, 0 dropped, 86 dead-lettered")
	for i, r := range w.records("out") {
		if n := i + i/6 + 1; !strings.HasSuffix(string(r.Value), strings.Replace(acme(n), "Acme", wide, 1)+"}") {
			t.Fatalf("result %d is %.100s", i, r.Value)
		}
	}
}
