package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakejoin/lakejoin/local/testenv"
)

// The files in release were written by that commit itself. This is how:
//
//	go test ./local/e2e -run 'StillWritten|StillOffered' -record CHECKOUT
const release = "testdata/287f6d3"

var record = flag.String("record", "", "a checkout of a release, whose files in "+release+" are to be written")

// released returns a file of the release. With -record it first writes it, from what observe finds in that checkout.
func (w *world) released(name string, observe func(root string) []byte) (then, now []byte) {
	root, path := testenv.Root(), filepath.Join(release, name)
	if *record != "" {
		root, w.program = *record, filepath.Join(w.dir, "released")
		build := exec.Command("go", "build", "-o", w.program, "./cmd/lakejoin")
		build.Dir = root
		w.check(build.Run())
	}
	if now = observe(root); *record != "" {
		w.check(os.WriteFile(path, now, 0o644))
	}
	return must(os.ReadFile(path)), now
}

// stored is what lakejoin leaves in brokers and files, given the originals.
type stored struct {
	// Carried are the records in Pub/Sub, and Letters the dead letters there, one of them in an envelope.
	Carried, Letters []*pubsubpb.PubsubMessage
	LetterFile       string
	// IDs are the lakejoin-id of an event from each kind of source.
	IDs       map[string]string
	Committed commit
}

type commit struct {
	At          int64
	LeaderEpoch int32
	Metadata    string
}

// originals are Kafka records with all that Pub/Sub has no place for.
func originals() []*kgo.Record {
	records := []*kgo.Record{
		{Key: []byte("k"), Value: []byte(`{"id":7}`), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("t")}}},
		{Key: []byte{0xff, 0}, Value: []byte("\xff"), Headers: []kgo.RecordHeader{{Key: "z", Value: []byte{0xfe}}, {Key: "a"}, {Key: "z", Value: []byte("again")}}},
		{Value: []byte(`{"id":8}`), Headers: []kgo.RecordHeader{{Key: "long", Value: []byte(strings.Repeat("x", 1100))}}},
		{Key: []byte("gone")},
	}
	for i, r := range records {
		r.Topic, r.Timestamp = "in", time.UnixMilli(1_700_000_000_123+int64(i))
	}
	return records
}

func (w *world) store(string) []byte {
	w.check(w.kafka.Produce(w.ctx, originals()...))
	const missAll = " --drain --sink results --on-miss dead-letter" + join
	w.run(3, "forward --source K/in?group=g --drain --sink P/out --dead-letter discard")
	w.run(3, "enrich --source K/in?group=h --dead-letter P/dead"+missAll)
	w.run(3, "enrich --source K/in?group=i --dead-letter dead.jsonl"+missAll)
	s := stored{Carried: w.messages("out"), Letters: w.messages("dead"), LetterFile: string(must(os.ReadFile(filepath.Join(w.dir, "dead.jsonl")))), IDs: w.ids()}
	for _, messages := range [][]*pubsubpb.PubsubMessage{s.Carried, s.Letters} {
		slices.SortFunc(messages, func(a, b *pubsubpb.PubsubMessage) int {
			return strings.Compare(a.Attributes["lakejoin-id"], b.Attributes["lakejoin-id"])
		})
		for _, m := range messages {
			m.MessageId, m.PublishTime = "", nil
		}
	}
	committed, _ := must(w.admin().FetchOffsets(w.ctx, "g")).Lookup("in", 0)
	s.Committed = commit{committed.At, committed.LeaderEpoch, committed.Metadata}
	return append(must(json.MarshalIndent(s, "", " ")), '\n')
}

func (w *world) admin() *kadm.Client {
	client := must(w.kafka.Client())
	w.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// ids sends an event in each way but from Kafka, whose ids the stored records show.
func (w *world) ids() map[string]string {
	w.save("events.jsonl", "file\n")
	w.run(0, "forward --source events.jsonl --sink K/out")
	url := w.serve("forward --sink K/out --dead-letter discard")
	w.push(url, "push")
	for _, event := range []string{
		`"type":"sale","source":"/my shop","id":" 1","data":"CloudEvent"`,
		`"type":"dev.knative.kafka.event","source":"/k#in","id":"partition:2/offset:3","time":"2024-05-06T14:00:00+02:00","data":"Knative"`,
	} {
		body := `{"specversion":"1.0","datacontenttype":"text/plain",` + event + "}"
		answer, err := http.Post(url, "application/cloudevents+json", strings.NewReader(body))
		w.check(err)
		answer.Body.Close()
	}
	ids := map[string]string{}
	for _, r := range w.records("out") {
		ids[string(r.Value)] = header(r, "lakejoin-id")
	}
	return ids
}

func TestWhatTheReleaseStoredIsStillWritten(t *testing.T) {
	w := newWorld(t)
	then, now := w.released("stored.json", w.store)
	// The wording of a detail may change, and a commit may say more than its offset.
	free := regexp.MustCompile(`"lakejoin-error-detail": ".*"|detail\\":.*?lakejoin-id|"(LeaderEpoch|Metadata)".*`)
	if then, now := free.ReplaceAllString(string(then), ""), free.ReplaceAllString(string(now), ""); then != now {
		t.Errorf("the release stored\n%s\nand now it is\n%s", then, now)
	}
}

func releaseStored() (s stored) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(release, "stored.json"))), &s); err != nil {
		panic(err)
	}
	return s
}

func TestWhatTheReleaseStoredIsStillRead(t *testing.T) {
	t.Parallel()
	s, all := releaseStored(), originals()
	ids := captures(`"lakejoin-id":"([^"]+)"`, s.LetterFile)
	for name, c := range map[string]struct {
		source   string
		messages []*pubsubpb.PubsubMessage
		want     []int
	}{
		"lakejoin-kafka":               {"P/in", s.Carried, []int{0, 1, 3}},
		"dead letters and an envelope": {"P/in", s.Letters, []int{0, 1, 2}},
		"a dead-letter file":           {"dead.jsonl", nil, []int{0, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.save("dead.jsonl", s.LetterFile)
			for _, m := range c.messages {
				must(w.pubsub.Publish(topic("in"), m))
			}
			w.start("forward --sink K/out --dead-letter K/dead --source " + c.source)
			w.eventually("the records are back", func() bool { return w.kafka.Count("out") >= int64(len(c.want)) })
			got := w.records("out")
			slices.SortFunc(got, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
			for n, r := range got {
				i := c.want[n]
				own := slices.DeleteFunc(slices.Clone(r.Headers), func(h kgo.RecordHeader) bool { return h.Key == "lakejoin-id" })
				if !reflect.DeepEqual([][]byte{r.Key, r.Value}, [][]byte{all[i].Key, all[i].Value}) || !r.Timestamp.Equal(all[i].Timestamp) ||
					fmt.Sprintf("%#v", append([]kgo.RecordHeader{}, own...)) != fmt.Sprintf("%#v", append([]kgo.RecordHeader{}, all[i].Headers...)) ||
					i < len(ids) && header(r, "lakejoin-id") != ids[i] {
					t.Errorf("record %d came back as %+v", i, r)
				}
			}
		})
	}
}

func TestTheReleasesOffsetsStillResume(t *testing.T) {
	w := newWorld(t)
	w.check(w.kafka.Produce(w.ctx, originals()...))
	w.produce("next")
	var offsets kadm.Offsets
	c := releaseStored().Committed
	offsets.Add(kadm.Offset{Topic: "in", At: c.At, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata})
	w.check(w.admin().CommitAllOffsets(w.ctx, "g", offsets))
	w.run(0, "forward --source K/in?group=g --drain --sink K/out --dead-letter discard")
	w.holds("K/out", "next")
}
