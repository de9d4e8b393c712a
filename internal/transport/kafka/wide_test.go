package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

// spread writes keyed records of about that size over the partitions, and returns their bodies.
func spread(t *testing.T, server *cluster, partitions, records, size int, codec kgo.CompressionCodec) (bodies []string) {
	client := must(server.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(16<<20),
		kgo.ProducerLinger(time.Minute), kgo.MaxBufferedRecords(records)))
	defer client.Close()
	promise := kgo.AbortingFirstErrPromise(client)
	for i := range records {
		bodies = append(bodies, fmt.Sprint(i, "/", strings.Repeat("x", size)))
		client.Produce(t.Context(), &kgo.Record{Topic: server.name("in"), Partition: int32(i % partitions), Key: fmt.Append(nil, i), Value: []byte(bodies[i])}, promise.Promise())
	}
	if err := errors.Join(client.Flush(t.Context()), promise.Err()); err != nil {
		t.Fatal(err)
	}
	return bodies
}

func TestManyPartitionsNeedFewConnections(t *testing.T) {
	t.Parallel()
	link := &kafkaserver.Link{MaxConnections: 100}
	server := broker(t, 1000, link.Option(), kfake.SeedTopics(1000, "out"))
	bodies := spread(t, server, 1000, 20_000, 100, kgo.ZstdCompression())
	connections := link.CountConnections()
	c := consume(server.URL("in?group=g")).bridge(produce(t, server.URL("out?compression=zstd"), noEnv))
	c.drains(t, bodies...)
	if stored := server.Count("out"); stored != 20_000 || connections() > 24 || c.log.String() != "" {
		t.Errorf("%d stored through %d connections; logged %s", stored, connections(), &c.log)
	}
}

func TestPartitionsShareAFetchUnlessTheyAreFew(t *testing.T) {
	t.Parallel()
	for partitions, want := range map[int]int64{3: 1, 4: 4} {
		server := broker(t, int32(partitions))
		bodies := spread(t, server, partitions, 10, 1, kgo.NoCompression())
		var most atomic.Int64
		server.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			most.Store(max(most.Load(), int64(len(request.(*kmsg.FetchRequest).Topics[0].Partitions))))
			return nil, nil, false
		})
		if consume(server.URL("in?group=g")).drains(t, bodies...); most.Load() != want {
			t.Errorf("of %d partitions, up to %d were in one fetch", partitions, most.Load())
		}
	}
}

func TestAWideTopicIsBridgedExactly(t *testing.T) {
	t.Parallel()
	server := anyCluster(t, 48, kfake.NumBrokers(3))
	server.create("out", 48, nil)
	bodies := spread(t, server, 48, 20_000, 1000, kgo.Lz4Compression())
	consume(server.URL("in?group=g")).bridge(produce(t, server.URL("out?compression=lz4"), noEnv)).drains(t, bodies...)
	var stored []string
	for _, r := range must(server.Read(t.Context(), "out")) {
		stored = append(stored, string(r.Value))
	}
	if slices.Sort(stored); !slices.Equal(stored, bodies) {
		t.Errorf("%d records for %d events", len(stored), len(bodies))
	}
}

func TestEventsInFlightStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	server := anyCluster(t, 40)
	bodies := spread(t, server, 40, 8000, 1000, kgo.ZstdCompression()) // each batch is larger than a share
	c := consume(server.URL("in?group=g"))
	c.budget = 2 << 20
	var inFlight, most atomic.Int64
	c.watch = func(messages []pipeline.Message) (done func()) {
		size := int64(len(messages)) * 1000
		most.Store(max(most.Load(), inFlight.Add(size)))
		time.Sleep(2 * time.Millisecond) // a slow sink, behind which work could pile up
		return func() { inFlight.Add(-size) }
	}
	if c.drains(t, bodies...); most.Load() > int64(c.budget)/2 {
		t.Errorf("%d bytes of events were in flight, and their results take as much", most.Load())
	}
}

func TestABatchLargerThanTheBudgetGoesAlone(t *testing.T) {
	t.Parallel()
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression()} {
		server := broker(t, 3, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "20000000"}))
		c := consume(server.URL("in?group=g"))
		c.budget = 1 << 20
		var inFlight atomic.Int64
		c.watch = func(messages []pipeline.Message) (done func()) {
			if inFlight.Add(1) > 1 || messages[0].Origin.Partition != messages[len(messages)-1].Origin.Partition {
				t.Error("two batches were in flight")
			}
			return func() { inFlight.Add(-1) }
		}
		c.drains(t, spread(t, server, 3, 6, 2<<20, codec)...)
	}
}

func TestAQuietPartitionIsNotKeptBehindABacklog(t *testing.T) {
	t.Parallel()
	server := broker(t, 12)
	for range 40 {
		spread(t, server, 11, 110, 1000, kgo.NoCompression())
	}
	put(t, server, 11, "quiet")
	c := consume(server.URL("in?group=g"))
	c.budget = 1 << 20
	if err := c.run(t.Context(), true); err != nil {
		t.Fatal(err)
	}
	if place := slices.Index(c.got, "quiet"); place < 0 || place > len(c.got)/2 {
		t.Errorf("it came as number %d of %d", place, len(c.got))
	}
}

func TestStuckPartitionsLeaveTheBudgetToTheOthers(t *testing.T) {
	t.Parallel()
	server := anyCluster(t, 30)
	c := consume(server.URL("in?group=g"))
	var tries [29]atomic.Int64
	var hanging atomic.Int64
	healed, heal := context.WithCancel(t.Context())
	defer heal()
	c.refuse = func(m pipeline.Message) error {
		if m.Origin.Partition == 29 || healed.Err() != nil {
			return nil
		}
		if tries[m.Origin.Partition].Add(1) > 2 && len(c.bodies()) > 0 {
			hanging.Add(1)
			<-healed.Done()
		}
		return errors.New("stuck")
	}
	bodies := spread(t, server, 29, 29, 900_000, kgo.NoCompression()) // a chunk for each
	c.work(t)
	eventually(t, "all are stuck", func() bool {
		for i := range tries {
			if tries[i].Load() < 2 {
				return false
			}
		}
		return true
	})
	put(t, server, 29, "first")
	eventually(t, "a retry hangs", func() bool { return hanging.Load() > 0 })
	put(t, server, 29, "second")
	eventually(t, "the sound partition goes on", func() bool { return len(c.bodies()) == 2 })
	if hanging.Load() != 1 || strings.Count(c.log.String(), "retrying") > 15 {
		t.Errorf("%d retries hang; logged %s", hanging.Load(), &c.log)
	}
	heal()
	eventually(t, "all go on", func() bool { return len(c.bodies()) == len(bodies)+2 })
}

// Whichever records are refused for a while, each is delivered once, and all are committed.
func TestRandomRefusalsNeitherLoseNorRepeat(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		partitions := 1 + random.IntN(12)
		server := broker(t, int32(partitions), kfake.NumBrokers(1+random.IntN(3)))
		codec := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()}[seed%3]
		bodies := spread(t, server, partitions, 1000, 1<<random.IntN(12), codec)
		refusals := make([]atomic.Int32, 1000)
		for range 12 {
			refusals[random.IntN(1000)].Store(1 + random.Int32N(2))
		}
		c := consume(server.URL("in?group=g"))
		c.budget = 1 << (20 + random.IntN(4))
		c.refuse = func(m pipeline.Message) error {
			if refusals[int(m.Origin.Offset)*partitions+int(m.Origin.Partition)].Add(-1) >= 0 {
				return fmt.Errorf("refused with seed %d", seed)
			}
			return nil
		}
		c.drains(t, bodies...)
		c.drains(t)
	}
}

func TestHeartbeatsAndCommitsDoNotWaitBehindData(t *testing.T) {
	t.Parallel()
	server := broker(t, 1, kfake.SleepOutOfOrder())
	put(t, server, 0, "a")
	c := consume(server.URL("in?group=g&session-timeout=1s"))
	held, release := context.WithCancel(t.Context())
	defer release()
	c.refuse = func(pipeline.Message) error {
		server.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			server.SleepControl(func() { <-held.Done() })
			return nil, nil, false
		})
		return nil
	}
	beats := server.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Heartbeat}, Observe: true, Count: -1})
	c.work(t)
	eventually(t, "the member lives on", func() bool { return beats.Hits() >= 3 && server.GroupInfo("g").Commits["in"][0].Offset == 1 })
}

func TestAClosedIdleConnectionIsNoFailure(t *testing.T) {
	t.Parallel()
	link := new(kafkaserver.Link)
	server := broker(t, 1, link.Option(), kfake.SeedTopics(1, "out"))
	sink := produce(t, server.URL("out"), noEnv)
	c := consume(server.URL("in?group=g")).bridge(sink)
	c.work(t)
	for n := range int64(3) {
		put(t, server, 0, "a")
		eventually(t, "committed", func() bool { return must(server.Committed(t.Context(), "g", "in"))[0] == n+1 })
		link.CloseAll()
	}
	if said := c.log.String() + sink.log.String(); strings.Count(said, "\n") != 1 || server.Count("out") != 3 {
		t.Errorf("stored %d, and logged %s", server.Count("out"), said)
	}
}

func TestEventHubsLimitsAreKept(t *testing.T) {
	t.Parallel()
	server := broker(t, 1, kfake.SeedTopics(1, "out"))
	var mu sync.Mutex
	var commits []time.Time
	var last *kmsg.OffsetCommitRequest
	server.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.JoinGroup, kmsg.Produce, kmsg.OffsetCommit}, Observe: true, Count: -1, When: func(r kmsg.Request) bool {
		mu.Lock()
		defer mu.Unlock()
		switch r := r.(type) {
		case *kmsg.JoinGroupRequest:
			if r.SessionTimeoutMillis != 30_000 || r.RebalanceTimeoutMillis <= r.SessionTimeoutMillis {
				t.Errorf("a session of %d ms, and a rebalance of %d", r.SessionTimeoutMillis, r.RebalanceTimeoutMillis)
			}
		case *kmsg.ProduceRequest:
			if r.Topics[0].Topic == "out" && r.TimeoutMillis != 60_000 {
				t.Errorf("a write may take %d ms", r.TimeoutMillis)
			}
		case *kmsg.OffsetCommitRequest:
			if r.MemberID != "" && r != last { // this sees a request more than once
				commits, last = append(commits, time.Now()), r
			}
		}
		return true
	}})
	hubs := loginEnv("$ConnectionString", "")
	c := consume(server.URL("in?group=g")).bridge(produce(t, server.URL("out"), hubs))
	c.getenv = hubs
	c.work(t)
	eventually(t, "three commits", func() bool {
		put(t, server, 0, "a")
		mu.Lock()
		defer mu.Unlock()
		return len(commits) >= 3
	})
	mu.Lock()
	defer mu.Unlock()
	if gap := commits[2].Sub(commits[1]); gap < time.Second/4 {
		t.Errorf("two commits came %s apart", gap)
	}
}
