package e2e

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakejoin/lakejoin/local/pubsubserver"
)

const checkKafka = "enrich --check --source K/in?group=g --sink K/out --dead-letter K/dead"

func TestCheckTriesWaitingEvents(t *testing.T) {
	t.Parallel()
	record := func(body string, header ...string) *kgo.Record {
		r := &kgo.Record{Topic: "in", Value: []byte(body)}
		for pair := range slices.Chunk(header, 2) {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
		}
		return r
	}
	tombstone := func() *kgo.Record { return &kgo.Record{Topic: "in", Key: []byte("k")} }
	const inArray = " --table items.csv --key a[].id=id"
	const chained = ` --joins [{"table":"items.csv","key":"id","into":"a"},{"table":"items.csv","key":"a.brand=brand","into":"b"}]`
	for name, c := range map[string]struct {
		records []*kgo.Record
		join    string
		status  int
		says    []string
	}{
		"none":       {nil, join, 0, []string{"none is waiting"}},
		"tombstones": {[]*kgo.Record{tombstone()}, join, 0, []string{"1 tombstone passes"}},
		"mixed": {[]*kgo.Record{record(event(0)), record(`{"id":9}`), record("{}"), record("broken")}, join, 0,
			[]string{"tried 4 waiting events: 3 could be read", "1 would be dead letters", `2 had the key "id", and 1 hit`}},
		"misses":  {[]*kgo.Record{record(`{"id":9}`)}, join + " --on-miss dead-letter", 0, []string{`1 had the key "id", and 0 hit`, "hit rate 0.0%"}},
		"chained": {[]*kgo.Record{record(`{"id":9}`)}, chained, 0, []string{`0 had the key "a.brand"`}},
		"arrays": {[]*kgo.Record{record(`{"a":[{"id":1},{"id":2}]}`), record(`{"a":[{"id":1},{"id":9}]}`), record(`{"a":[]}`)}, inArray, 0,
			[]string{`2 had the key "a[].id", and 1 hit; 1 had nothing to look up`}},
		"empty arrays": {[]*kgo.Record{record(`{"a":[]}`)}, inArray, 0, []string{"1 had nothing to look up"}},
		"no array":     {[]*kgo.Record{record(event(0))}, inArray, 1, []string{`has the key "a[].id"`}},
		"no key":       {[]*kgo.Record{record(`{"item":1}`), tombstone()}, join, 1, []string{`events       FAILED none of the waiting events has the key "id"`, "item"}},
		"collision":    {[]*kgo.Record{record(`{"id":1,"enrichment":1}`)}, join, 1, []string{"can be read: collision"}},
		"unreadable": {[]*kgo.Record{record("a,b"), record("{} x"), record("{ } x"), tombstone()}, join, 1,
			[]string{"FAILED none of the waiting events can be read: malformed: text follows", "3 would be dead letters, 2 of them"}},
		"wrapped": {[]*kgo.Record{
			record(`{"specversion":"1.0","type":"t","source":"/s","id":"x","data":{"id":1}}`, "content-type", "application/cloudevents+json"),
			record(`{"key":null}`+"\n"+event(0), "lakejoin-error", "miss", "lakejoin-envelope", "1"),
		}, join, 0, []string{`2 had the key "id", and 2 hit`}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.check(w.kafka.Produce(w.ctx, c.records...))
			w.forbidGroups()
			if w.prints(c.status, checkKafka+c.join, c.says...); w.kafka.Count("out")+w.kafka.Count("dead") > 0 {
				t.Error("the check wrote something")
			}
		})
	}
}

func TestCheckBeginsAtTheGroupsOffsetsAndTriesEachPartition(t *testing.T) {
	w := newWorld(t)
	w.produce("broken")
	w.run(3, "enrich --drain --source K/in?group=g --sink K/out --dead-letter K/dead"+join)
	w.forbidGroups()
	w.prints(0, checkKafka+join, "none is waiting")
	w.produce(slices.Repeat([]string{`{"id":9}`}, 200)...)
	for range 60 {
		w.check(w.kafka.Produce(w.ctx, &kgo.Record{Topic: "in", Partition: 2, Value: []byte(event(0))}))
	}
	w.prints(0, checkKafka+join, "tried 100 waiting events: 100 could be read", "and 50 hit")
}

func TestCheckReadsAFileButNoPipeOrSubscription(t *testing.T) {
	w := newWorld(t)
	w.save("in.csv", "n,id\n"+strings.Repeat("0,1\n", 200))
	w.save("out.csv", "kept")
	w.prints(0, "enrich --check --source in.csv --sink out.csv"+join, `100 had the key "id", and 100 hit`)
	w.holds("out.csv", "kept")
	w.prints(0, "enrich --check --source -"+join, "not looked at", "standard input")

	w.publish("broken")
	w.pubsub.Intercept(func(_ context.Context, call *pubsubserver.Call) error {
		if strings.HasSuffix(call.Method, "Pull") {
			t.Error("the check pulled")
		}
		return call.Serve()
	})
	w.prints(0, "enrich --check --source P/in --sink P/out --dead-letter P/dead"+join, "not looked at", "delivery attempt", "--sample")
}
