package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestReplayAfterALateTable(t *testing.T) {
	t.Parallel()
	for dead, replay := range map[string]string{
		"K/dead":     "--source K/dead?group=replay --dead-letter K/dead",
		"P/dead":     "--source P/dead --dead-letter P/dead",
		"dead.jsonl": "--source dead.jsonl --dead-letter again.jsonl",
	} {
		t.Run(dead, func(t *testing.T) {
			w := newWorld(t)
			late := &kgo.Record{
				Topic: "in", Key: []byte("k"), Value: []byte(`{"id":3}`), Timestamp: time.UnixMilli(1_600_000_000_000),
				Headers: []kgo.RecordHeader{{Key: "own", Value: []byte{0xff}}},
			}
			w.check(w.kafka.Produce(w.ctx, late))
			w.produce(`{"id":4}`)
			w.run(3, "enrich --drain --source K/in?group=g --sink K/out --on-miss dead-letter --dead-letter "+dead+join)
			w.run(0, "forward --drain --source K/in?group=ids --sink P/out --dead-letter discard")
			var id string
			for _, m := range w.messages("out") {
				if m.Attributes["key"] == "k" {
					id = m.Attributes["lakejoin-id"]
				}
			}

			w.save("items.csv", "id,brand\n3,Late\n")
			w.run(3, "enrich --drain --sink K/out "+replay+join, "1 delivered, 0 dropped, 1 dead-lettered")
			w.holds("K/out", `{"id":3,"enrichment":{"brand":"Late"}}`)
			r := w.records("out")[0]
			if header(r, "lakejoin-id") != id || header(r, "lakejoin-error") != "" || header(r, "own") != "\xff" || string(r.Key) != "k" || !r.Timestamp.Equal(late.Timestamp) {
				t.Errorf("got %+v, want the id %s", r, id)
			}
		})
	}
}

func TestWhatPubSubCannotTakeIsKeptWhole(t *testing.T) {
	w := newWorld(t)
	crowded := &kgo.Record{Topic: "in", Value: []byte("crowded")}
	for i := range 150 {
		crowded.Headers = append(crowded.Headers, kgo.RecordHeader{Key: fmt.Sprint("h", i), Value: []byte("v")})
	}
	w.produce("before")
	w.check(w.kafka.Produce(w.ctx, crowded))
	w.produce("after")
	w.run(3, "forward --drain --source K/in?group=g --sink P/out --dead-letter P/dead", "unpublishable")
	w.holds("P/out", "before", "after")

	w.run(0, "forward --drain --source P/dead --sink K/out --dead-letter discard --no-provenance")
	if r := w.records("out")[0]; string(r.Value) != "crowded" || len(r.Headers) != 150 {
		t.Errorf("replayed as %q with %d headers", r.Value, len(r.Headers))
	}
}

func TestAnEventTooLargeForTheDeadLettersStaysUnacked(t *testing.T) {
	w := newWorld(t)
	w.produce("small", strings.Repeat("x", 2000))
	const job = "forward --drain --source K/in?group=g --sink K/out?max-message-bytes=1000 --give-up-after 200ms --dead-letter K/dead"
	w.run(1, job+"?max-message-bytes=1000", "stays unacked", "in partition 0 offset 1", "--dead-letter")
	if w.committed() != 1 {
		t.Fatalf("committed %d, want 1", w.committed())
	}
	w.run(3, job, "too-large")
	w.holds("K/out", "small")
	w.holds("K/dead", strings.Repeat("x", 2000))
}
