package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/pubsubserver"
)

var binary string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "lakejoin-e2e-"))
	defer os.RemoveAll(dir)
	var err error
	if binary, err = process.Build(dir, "cmd/lakejoin"); err != nil {
		log.Panic(err)
	}
	// These tests mostly wait, so more can run together than there are cores. A -parallel flag still wins.
	if err := flag.Set("test.parallel", "10"); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is both brokers, each with the topics in, out and dead, and a folder that holds items.csv.
type world struct {
	*testing.T
	ctx    context.Context
	dir    string
	kafka  *kafkaserver.Server
	pubsub *pubsubserver.Server
	env    []string
	// program is the command that start runs.
	program string
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	w := &world{
		T: t, ctx: ctx, program: binary, dir: t.TempDir(), pubsub: must(pubsubserver.Start("127.0.0.1:0")),
		kafka: must(kafkaserver.Start(kfake.SeedTopics(3, "in"), kfake.SeedTopics(1, "out", "dead"))),
	}
	t.Cleanup(w.kafka.Close)
	t.Cleanup(w.pubsub.Close)
	for _, name := range []string{"in", "out", "dead"} {
		w.check(w.createTopic(name))
	}
	w.env = []string{"PUBSUB_EMULATOR_HOST=" + w.pubsub.Addr()}
	w.save("items.csv", "id,brand\n1,Acme\n2,Bolt\n")
	return w
}

// createTopic creates a Pub/Sub topic, and a subscription of the same name.
func (w *world) createTopic(name string) error {
	return errors.Join(w.pubsub.CreateTopic(topic(name)),
		w.pubsub.CreateSubscription(pubsubserver.Subscription{Name: subscription(name), Topic: topic(name), Ordered: true}))
}

func topic(name string) string        { return pubsubserver.TopicName("p", name) }
func subscription(name string) string { return pubsubserver.SubscriptionName("p", name) }

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) save(name, content string) {
	w.check(os.WriteFile(filepath.Join(w.dir, name), []byte(content), 0o600))
}

func (w *world) eventually(what string, holds func() bool) {
	w.Helper()
	for !holds() {
		if w.ctx.Err() != nil {
			w.Fatalf("never: %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// start runs the command in the world's folder. In line, K/ and P/ begin the URLs of its brokers.
func (w *world) start(line string) *process.Process {
	return w.startProgram(w.program, strings.Fields(w.expand(line))...)
}

func (w *world) expand(text string) string {
	return strings.NewReplacer(" K/", " "+w.kafka.URL(""), " P/", " pubsub://p/").Replace(text)
}

func (w *world) startProgram(program string, args ...string) *process.Process {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = w.dir, w.env
	child := must(process.StartCommand(cmd))
	w.Cleanup(func() {
		child.Stop()
		if w.Failed() {
			w.Logf("%v said:\n%s", args, &child.Stderr)
		}
	})
	return child
}

// run runs the command to its end, and checks its exit status and that its log has each of says.
func (w *world) run(status int, line string, says ...string) *process.Process {
	w.Helper()
	child := w.start(line)
	if got := child.Wait(w.ctx).ExitCode(); got != status {
		w.Fatalf("exit status %d, want %d", got, status)
	}
	w.contains(child.Stderr.String(), says...)
	return child
}

func (w *world) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (w *world) serve(line string) (url string) {
	return must(w.start(line + " --listen 127.0.0.1:0").URL(w.ctx))
}

func (w *world) stops(child *process.Process) {
	w.Helper()
	if state := child.Stop(); state.ExitCode() != 0 {
		w.Fatalf("after SIGTERM: %s", state)
	}
}

// produce puts bodies in partition 0 of the Kafka topic in.
func (w *world) produce(bodies ...string) {
	var records []*kgo.Record
	for _, body := range bodies {
		records = append(records, &kgo.Record{Topic: "in", Value: []byte(body)})
	}
	w.check(w.kafka.Produce(w.ctx, records...))
}

func (w *world) publish(bodies ...string) {
	for _, body := range bodies {
		must(w.pubsub.Publish(topic("in"), &pubsubpb.PubsubMessage{Data: []byte(body)}))
	}
}

func (w *world) records(topic string) []*kgo.Record { return must(w.kafka.Read(w.ctx, topic)) }

// messages takes what a subscription holds.
func (w *world) messages(name string) []*pubsubpb.PubsubMessage {
	return must(w.pubsub.Receive(w.ctx, subscription(name), w.pubsub.Stats(subscription(name)).Backlog))
}

// lines returns the lines of a file that holds no spaces.
func (w *world) lines(name string) []string {
	return strings.Fields(string(must(os.ReadFile(filepath.Join(w.dir, name)))))
}

// bodies returns, sorted, what is at K/TOPIC, P/TOPIC or a path.
func (w *world) bodies(place string) (bodies []string) {
	if name, ok := strings.CutPrefix(place, "K/"); ok {
		for _, r := range w.records(name) {
			bodies = append(bodies, string(r.Value))
		}
	} else if name, ok := strings.CutPrefix(place, "P/"); ok {
		for _, m := range w.messages(name) {
			bodies = append(bodies, string(m.Data))
		}
	} else {
		bodies = w.lines(place)
	}
	slices.Sort(bodies)
	return bodies
}

func (w *world) holds(place string, want ...string) {
	w.Helper()
	if got := w.bodies(place); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.Fatalf("%s holds %.300q, want %.300q", place, got, want)
	}
}

// committed sums the offsets of group g in the topic in.
func (w *world) committed() (sum int64) {
	for _, offset := range must(w.kafka.Committed(w.ctx, "g", "in")) {
		sum += offset
	}
	return sum
}

// freeAddress returns a loopback address that nothing listens on.
func freeAddress() string {
	probe := must(net.Listen("tcp", "127.0.0.1:0"))
	defer probe.Close()
	return probe.Addr().String()
}

func header(r *kgo.Record, name string) string {
	for _, h := range r.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// request returns status 0 if there was no answer.
func request(ctx context.Context, method, url, body string) (status int, answer string) {
	r := must(http.NewRequestWithContext(ctx, method, url, strings.NewReader(body)))
	r.Header.Set("Content-Type", "application/json")
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	content, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content)
}

// push posts an event as a push subscription does, and reports whether it was acked.
func (w *world) push(url, event string) bool {
	status, _ := request(w.ctx, http.MethodPost, url, fmt.Sprintf(`{"subscription":"projects/p/subscriptions/in","message":{"messageId":"1","data":%s}}`,
		must(json.Marshal([]byte(event)))))
	return status/100 == 2
}

func (w *world) answers(status int, method, url string, parts ...string) {
	w.Helper()
	got, answer := request(w.ctx, method, url, "")
	if got != status {
		w.Fatalf("%s %s: status %d, want %d: %s", method, url, got, status, answer)
	}
	w.contains(answer, parts...)
}

const join = " --table items.csv --key id"

func acme(id int) string  { return fmt.Sprintf(`{"id":1,"n":%d,"enrichment":{"brand":"Acme"}}`, id) }
func event(id int) string { return fmt.Sprintf(`{"id":1,"n":%d}`, id) }
