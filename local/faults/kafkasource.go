//go:build unix

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/faults/history"
)

const (
	group = "lakejoin"
	// Every topic begins with firstPartitions. A wide one has more, so that some of a broker's share their fetches.
	firstPartitions, widePartitions = 6, 24
	lanesPerPartition               = 4
)

// kafkaSource is the input topic. A committed offset acks all that is before it.
type kafkaSource struct {
	*cluster
	trial   *trial
	session time.Duration
	logs    []partitionLog
	joins   joins
}

type partitionLog struct {
	numbers []int32 // the event at each offset
	acked   int64
	// cut is where the last unclean election cut the log, and the epoch that began there.
	cut struct {
		offset int64
		epoch  int32
	}
}

func newKafkaSource(t *trial) *kafkaSource {
	partitions := int32(firstPartitions)
	if t.route == (route{worker, kafka, kafka}) || t.route == (route{drain, kafka, pubsub}) {
		partitions = widePartitions
	}
	k := &kafkaSource{cluster: newCluster(t), trial: t, session: t.silence, logs: make([]partitionLog, partitions)}
	must(t, k.CreateTopic(inTopic, partitions, nil))
	k.network.filters.add(nil, k.joins.watch)
	return k
}

func (k *kafkaSource) settings() []string {
	return append(login("SOURCE"), "LAKEJOIN_SOURCE="+k.topicURL(inTopic)+"&group="+group+"&session-timeout="+k.session.String())
}

// lanes grow with the partitions, so that no key ever moves.
func (k *kafkaSource) lanes() int { return len(k.logs) * lanesPerPartition }

func (k *kafkaSource) put(events []history.Event) {
	records := make([]*kgo.Record, len(events))
	for i, e := range events {
		records[i] = &kgo.Record{Topic: inTopic, Partition: int32(e.Lane / lanesPerPartition), Key: []byte(e.Key()), Value: k.trial.history.Body(e)}
	}
	must(k.tb, k.client.ProduceSync(k.tb.Context(), records...).FirstErr())
	for i, r := range records {
		log := &k.logs[r.Partition]
		if r.Offset != int64(len(log.numbers)) {
			k.tb.Fatalf("the feed's record %d of partition %d landed at offset %d", len(log.numbers), r.Partition, r.Offset)
		}
		log.numbers = append(log.numbers, int32(events[i].Number))
	}
}

func (k *kafkaSource) commits() map[int32]kfake.GroupCommit {
	if info := k.GroupInfo(group); info != nil {
		return info.Commits[inTopic]
	}
	return nil
}

func (k *kafkaSource) newAcks() (numbers []int) {
	k.joins.keepAlive(k.cluster)
	for partition, commit := range k.commits() {
		log := &k.logs[partition]
		if commit.LeaderEpoch < log.cut.epoch && commit.Offset > log.cut.offset {
			continue // it is about records that are gone
		}
		if commit.Offset > int64(len(log.numbers)) {
			k.tb.Fatalf("offset %d is committed in partition %d, which ends at %d", commit.Offset, partition, len(log.numbers))
		}
		for ; log.acked < commit.Offset; log.acked++ {
			numbers = append(numbers, int(log.numbers[log.acked]))
		}
	}
	return numbers
}

// announce tells the history of the events that a log line calls trimmed.
func (k *kafkaSource) announce(line logLine) {
	partition, err := strconv.Atoi(strings.TrimPrefix(line.Partition, inTopic+" partition "))
	must(k.tb, err)
	if line.Records != line.To-line.From {
		k.tb.Errorf("a trim from %d to %d is reported as %d records", line.From, line.To, line.Records)
	}
	for _, number := range k.logs[partition].numbers[line.From:line.To] {
		k.trial.history.Announce(int(number))
	}
}

func (k *kafkaSource) faults() []fault {
	return prefixed("Kafka source", append(k.cluster.faults(inTopic, kmsg.Fetch),
		fault{name: "coordinator moves", inject: func(s *strike) {
			for old := k.CoordinatorFor(group); k.CoordinatorFor(group) == old; {
				k.RehashCoordinators()
			}
			k.answer(s, kfake.Fault{Keys: []kmsg.Key{kmsg.FindCoordinator}, Observe: true})
		}},
		fault{name: "commits refused", inject: func(s *strike) {
			k.answer(s, kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress})
		}},
		fault{name: "commit stored, reply lost", inject: k.loseReplies(kmsg.OffsetCommit)},
		fault{name: "partition stuck", inject: func(s *strike) { k.jam(s, s.Int32N(firstPartitions)) }},
		fault{name: "partition added", inject: k.addPartition},
		fault{name: "offsets trimmed", inject: k.trim},
		fault{name: "unclean election", inject: k.electUncleanly},
	)...)
}

func (k *kafkaSource) jam(s *strike, partition int32) {
	k.answer(s, kfake.Fault{Keys: []kmsg.Key{kmsg.Fetch}, Topic: inTopic, Partitions: []int32{partition}, Err: kerr.KafkaStorageError})
}

func (k *kafkaSource) addPartition(s *strike) {
	replies, err := kadm.NewClient(k.client).CreatePartitions(k.tb.Context(), 1, inTopic)
	must(k.tb, err)
	must(k.tb, replies.Error())
	k.client.Close() // a new one knows the new partition
	k.connect()
	added := len(k.logs)
	k.logs = append(k.logs, partitionLog{})
	s.probe = func() bool { return k.logs[added].acked > 0 }
}

// trim removes records that cannot have been read. It is felt when lakejoin says so.
func (k *kafkaSource) trim(s *strike) {
	partition := s.Int32N(firstPartitions)
	if _, begun := k.commits()[partition]; !begun {
		return
	}
	blind := newStrike(0)
	k.jam(blind, partition)
	k.trial.sendOn(uint16(partition*lanesPerPartition), history.Sink, history.Sink, history.Sink)
	k.trial.audit()
	before := len(k.trial.fleet.logged(trimmedMessage))
	must(k.tb, k.DeleteRecords(inTopic, partition, -1))
	blind.heal()
	log := k.logs[partition]
	for _, number := range log.numbers[log.acked:] {
		k.trial.history.Trim(int(number))
	}
	s.probe = func() bool { return len(k.trial.fleet.logged(trimmedMessage)) > before }
}

// electUncleanly copies a partition's log as a replica that falls behind, and sends a few more events.
// Once those are acked, that replica becomes the leader, and other events take their offsets.
func (k *kafkaSource) electUncleanly(s *strike) {
	partition := s.Int32N(firstPartitions)
	lane, folder, replica := uint16(partition*lanesPerPartition), filepath.Join(k.dir, "partitions", fmt.Sprint(inTopic, "-", partition)), k.tb.TempDir()
	k.trial.sendOn(lane, history.Sink) // so that the log has a folder
	k.whileStopped(func() { must(k.tb, os.CopyFS(replica, os.DirFS(folder))) }, func() {})
	cut := len(k.logs[partition].numbers)
	k.trial.sendOn(lane, history.Sink, history.Sink, history.Sink)

	rate := k.trial.rate
	k.trial.rate = 0 // or the log would never be acked to its end
	resume := sync.OnceFunc(func() { k.trial.rate = max(rate, k.trial.rate) })
	s.onHeal(resume)
	s.probe = func() bool {
		log := &k.logs[partition]
		if len(log.numbers) != cut+3 || log.acked < int64(cut+3) {
			return false
		}
		before := k.PartitionInfo(inTopic, partition).Epoch
		k.whileStopped(func() { must(k.tb, errors.Join(os.RemoveAll(folder), os.CopyFS(folder, os.DirFS(replica)))) }, func() {
			for p := k.PartitionInfo(inTopic, partition); p.Epoch <= before; p = k.PartitionInfo(inTopic, partition) {
				must(k.tb, k.MoveTopicPartition(inTopic, partition, (p.Leader+1)%brokers))
			}
			log.numbers, log.acked, log.cut.offset, log.cut.epoch = log.numbers[:cut], int64(cut), int64(cut), before+1
			k.trial.sendOn(lane, slices.Repeat([]history.Fate{history.Sink}, 1+s.IntN(6))...) // fewer, as many or more
		})
		resume()
		s.hit.Store(true)
		return true
	}
}

// whileStopped runs onDisk between a stop and a start of the cluster, and then started, before lakejoin can reach it.
func (k *kafkaSource) whileStopped(onDisk, started func()) {
	away := newStrike(0)
	defer away.heal()
	k.network.unplug(away, everyRelay)
	k.stop()
	onDisk()
	k.start()
	started()
}
