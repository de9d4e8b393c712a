package e2e

import (
	"strings"
	"testing"
)

func TestReadyWaitsForTheTableAndTheSink(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]string{"server": "--listen", "worker": "--source K/in?group=g --metrics"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			child := w.start("enrich --table late.csv --key id --settle 0s --sink P/late --dead-letter K/dead " + way + " 127.0.0.1:0")
			url := must(child.URL(w.ctx))
			says := func(want int, table, sink bool) func() bool {
				return func() bool {
					status, answer := request(w.ctx, "GET", url+"/ready", "")
					return status == want && strings.Contains(answer, "late.csv") == table && strings.Contains(answer, "topics/late") == sink
				}
			}
			w.eventually("it names both", says(503, true, true))
			w.answers(200, "GET", url+"/health")
			w.save("late.csv", "id,brand\n1,Acme\n")
			w.eventually("it names the sink alone", says(503, false, true))
			w.check(w.createTopic("late"))
			w.eventually("it is ready", says(200, false, false))

			w.pubsub.Close()
			w.answers(200, "GET", url+"/ready", `{"status":"ready"}`)
			w.stops(child)
			w.contains(child.Stderr.String(), "retrying", "recovered")
		})
	}
}

func TestDeadLettersOKChangesOnlyThatStatus(t *testing.T) {
	w := newWorld(t)
	const drain = "enrich --drain --dead-letters-ok --give-up-after 1ms --sink K/out --dead-letter K/dead" + join
	w.produce(event(0), "broken")
	w.run(0, strings.Replace(drain, "1ms", "1m", 1)+" --source K/in?group=g", "1 dead-lettered")
	w.holds("K/out", acme(0))
	w.holds("K/dead", "broken")
	w.run(1, drain+" --source K/absent?group=g")
}
