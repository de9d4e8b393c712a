//go:build unix

package faults

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/faults/history"
)

// expectFlow waits until each partition but the stuck ones has had all its events acked, and checks that those have not.
func expectFlow(t *trial, stuck func(partition int) bool) {
	t.Helper()
	logs := t.source.(*kafkaSource).logs
	t.rate = 0
	for partition := range logs {
		t.sendOn(uint16(partition*lanesPerPartition), history.Sink, history.Dropped, history.DeadLetter)
	}
	drained := func(partition int) bool { return logs[partition].acked == int64(len(logs[partition].numbers)) }
	for partition := range logs {
		t.expect("a sound partition to drain", func() bool { return stuck(partition) || drained(partition) })
	}
	for partition := range logs {
		if stuck(partition) && drained(partition) {
			t.Errorf("partition %d was meant to be stuck", partition)
		}
	}
}

var fromKafka = onEach(plan{instances: 1}, route{worker, kafka, kafka}, route{drain, kafka, kafka})

func TestAStuckPartitionStopsNoOther(t *testing.T) {
	t.Parallel()
	sideBySide(t, fromKafka, func(t *trial, _ int) {
		source, s := t.source.(*kafkaSource), newStrike(0)
		source.answer(s, kfake.Fault{Topic: inTopic, Partitions: []int32{2}, Err: kerr.KafkaStorageError, Keys: []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets}})
		expectFlow(t, func(partition int) bool { return partition == 2 })
		s.heal()
		must(t, t.finish().Err())
	})
}

// Each URL names only node 0, which here leads one source partition and nothing else.
func TestLosingTheNamedBrokerStopsOnlyItsPartitions(t *testing.T) {
	t.Parallel()
	sideBySide(t, fromKafka, func(t *trial, _ int) {
		source, sink, s := t.source.(*kafkaSource), t.sink.(*kafkaSink), newStrike(0)
		t.send(200)
		t.catchUp()
		for partition := range int32(len(source.logs)) {
			must(t, source.MoveTopicPartition(inTopic, partition, min(partition, 1)))
		}
		for source.CoordinatorFor(group) == 0 {
			source.RehashCoordinators()
		}
		for _, topic := range topics {
			for partition := range int32(sinkPartitions) {
				must(t, sink.MoveTopicPartition(topic, partition, 2))
			}
		}
		source.unplug(s, 0)
		sink.unplug(s, 0)
		expectFlow(t, func(partition int) bool { return partition == 0 })
		s.heal()
		must(t, t.finish().Err())
	})
}

// A drain that cannot finish must say so, or its scheduler would never know.
func TestADrainGivesUpOnADeletedTopic(t *testing.T) {
	t.Parallel()
	sideBySide(t, []plan{fromKafka[1], fromKafka[1]}, func(t *trial, index int) {
		s := newStrike(0)
		t.rate = 0
		t.sink.(*kafkaSink).remove(s, t.places()[index])
		t.sendOn(0, history.Sink, history.DeadLetter)
		t.expect("the drain to fail", func() bool { return len(t.fleet.logged("the drain failed")) > 0 })
		s.heal()
		must(t, t.finish().Err())
	})
}
