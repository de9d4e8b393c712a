package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
)

// prints runs the command, and checks its exit status and that its standard output has each of the parts.
func (w *world) prints(status int, line string, parts ...string) string {
	w.Helper()
	printed := w.run(status, line).Stdout.String()
	w.contains(printed, parts...)
	return printed
}

// forbidGroups fails the test at any later request that would join a group or commit.
func (w *world) forbidGroups() {
	for _, key := range []kmsg.Key{kmsg.JoinGroup, kmsg.OffsetCommit} {
		w.kafka.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			// --check tests the group's settings with a join that must be refused, since it gives an unknown member id.
			if join, ok := request.(*kmsg.JoinGroupRequest); !ok || join.MemberID != "lakejoin-check" {
				w.Errorf("a request of the kind %s was made", key.Name())
			}
			return nil, nil, false
		})
	}
}

func TestDeadLettersAreCountedAndLeftInPlace(t *testing.T) {
	t.Parallel()
	for _, dead := range []string{"K/dead", "P/dead", "dead.jsonl"} {
		t.Run(dead, func(t *testing.T) {
			w := newWorld(t)
			for i, body := range []string{`{"id":7}`, `{"id":7}`, `{"id":8}`, `{"id":1} x`, `{"id":1,"n":2} x`, "\x1b[2J\xff\x01"} {
				w.check(w.kafka.Produce(w.ctx, &kgo.Record{Topic: "in", Key: []byte("k"), Value: []byte(body), Timestamp: time.Unix(1_600_000_000+int64(i), 0)}))
			}
			w.run(3, "enrich --drain --source K/in?group=g --sink K/out --on-miss dead-letter --dead-letter "+dead+join)
			w.forbidGroups()
			printed := w.prints(0, "dead-letters --show 6 "+dead, "6 dead letters", "of events from 2020-09-13T12:26:40Z to 2020-09-13T12:26:45Z",
				"3  malformed\n", "3  miss\n", `3  miss: the key "id" is not in items.csv`+"\n", "2  malformed: text follows", "(and the like)",
				"Missing keys:\n", `2  "7"`+"\n", `1  "8"`+"\n", `; missing key "8"; table version `,
				"; read from in partition 0 offset 2\n", `body       \x1b[2J\xff\x01`)
			if strings.Contains(printed, "written from") == (dead == "dead.jsonl") || strings.Contains(printed, "delivery attempt") != (dead == "P/dead") {
				t.Error(printed)
			}
			if stats := w.pubsub.Stats(subscription("dead")); stats.Acked+stats.Leased+stats.Redelivered > 0 || len(w.bodies(dead)) < 6 {
				t.Errorf("the letters were disturbed: %+v", stats)
			}
		})
	}
}

func TestDeadLettersOfTheRelease(t *testing.T) {
	w, s := newWorld(t), releaseStored()
	w.save("dead.jsonl", s.LetterFile+`{"lakejoin-dead-letter":1,"cut`)
	for _, m := range append(s.Letters, &pubsubpb.PubsubMessage{Data: []byte("stray")}) {
		must(w.pubsub.Publish(topic("dead"), m))
	}
	for dead, apart := range map[string]string{"P/dead": "1 message is no dead letter", "dead.jsonl": "1 line or letter is too broken"} {
		w.prints(0, "dead-letters "+dead+" --show=9", "3 dead letters", apart, `2  miss: the key "id" is not in items.csv`, `body       {"id":8}`, "long=xxx", `key        \xff\x00`)
	}
}

func TestDeadLettersEndWhereTheTopicDidAndOutlastARefusal(t *testing.T) {
	w := newWorld(t)
	letter := func(i int) *kgo.Record {
		return &kgo.Record{Topic: "in", Partition: int32(i % 3), Value: make([]byte, 1000), Headers: []kgo.RecordHeader{
			{Key: "lakejoin-error", Value: []byte("miss")},
			{Key: "lakejoin-error-detail", Value: fmt.Appendf(nil, `no row; missing key "%d"; table version v`, i%12)},
		}}
	}
	var letters []*kgo.Record
	for i := range 6000 {
		letters = append(letters, letter(i))
	}
	w.check(w.kafka.Produce(w.ctx, letters...))
	var fetches atomic.Int32
	w.kafka.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if fetches.Add(1) == 1 {
			w.kafka.SleepControl(func() { _ = w.kafka.Produce(w.ctx, letter(0), letter(1), letter(2)) })
		}
		return nil, nil, false
	})
	w.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "in", Partitions: []int32{1}, Err: kerr.NotLeaderForPartition, Count: 2})
	printed := w.prints(0, "dead-letters --show 2 K/in", "6,000 dead letters", `500  "0"`+"\n", "and 2 more")
	if shown := strings.Count(printed, "  body "); shown != 2 || w.kafka.Count("in") != 6003 {
		t.Errorf("%d letters were shown, and the topic has %d", shown, w.kafka.Count("in"))
	}
	w.kafka.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: "in", Partitions: []int32{1}, Err: kerr.KafkaStorageError, Count: 1000})
	w.prints(1, "dead-letters K/in --give-up-after 50ms", "2,001 dead letters", "these are not all")
}

func TestDeadLettersWithNothingToRead(t *testing.T) {
	w := newWorld(t)
	w.save("empty.jsonl", "")
	w.prints(0, "dead-letters K/dead", "the topic is empty")
	w.prints(0, "dead-letters empty.jsonl", "the file is empty")
	w.prints(0, "dead-letters items.csv", "0 dead letters", "3 messages are no dead letters")
	for line, c := range map[string]struct {
		status int
		says   string
	}{
		"K/nope": {1, "nope"}, "P/nope": {1, "does not exist"}, "nope.jsonl": {1, "cannot read nope.jsonl"},
		"": {2, "say where"}, "s3://b/k": {2, "no scheme"}, "K/dead --show -1": {2, "negative"}, "K/dead --shw 1": {2, "did you mean --show"},
		"K/dead K/in": {2, "belongs to no flag"}, "K/dead?sasl=plain": {2, "needs LAKEJOIN_DEAD_LETTER_USERNAME"},
		"kafka://me:hunter2@127.0.0.1:1/t": {2, "LAKEJOIN_DEAD_LETTER_PASSWORD"},
	} {
		child := w.run(c.status, "dead-letters "+line, c.says)
		if log := child.Stderr.String(); strings.Contains(log, "--source") || strings.Contains(log, "hunter2") || child.Stdout.String() != "" {
			t.Errorf("%q printed %s%s", line, &child.Stdout, log)
		}
	}
}

func TestDeadLettersLogIn(t *testing.T) {
	w := newWorld(t)
	guarded := must(kafkaserver.Start(kfake.SeedTopics(1, "dead"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "me", "right")))
	t.Cleanup(guarded.Close)
	line := "dead-letters " + guarded.URL("dead?sasl=plain")
	w.env = append(w.env, "LAKEJOIN_SOURCE_USERNAME=me", "LAKEJOIN_SOURCE_PASSWORD=right")
	w.prints(0, line, "empty")
	w.env = append(w.env, "LAKEJOIN_DEAD_LETTER_USERNAME=me", "LAKEJOIN_DEAD_LETTER_PASSWORD=hunter2")
	if log := w.run(1, line, "LAKEJOIN_DEAD_LETTER_PASSWORD").Stderr.String(); strings.Contains(log, "hunter2") {
		t.Error(log)
	}
}
