package main

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/testenv"
)

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark reads /proc")
	}
}

func TestSomeScenariosRunAndCheckTheirResults(t *testing.T) {
	reports(t, []string{"-only", "wide,csv,start,push"}, "Kafka to Kafka, wide", "Kafka to Kafka, CSV", "Start to first output", "Push, a lone request")
}

func TestEveryScenarioRunsAndChecksItsResults(t *testing.T) {
	testenv.Slow(t)
	reports(t, nil,
		"Kafka to Kafka, wide", "Connections, 1,000 partitions", "A sink link of 3 MB/s",
		"Kafka to Kafka, CSV", "CSV with provenance", "JSON with provenance", "Avro with", "Protobuf with", "Peak memory", "Start to first output", "Table while it is replaced",
		"An element of an array", "Index: its file", "Index: first output", "Index: a tenth cached",
		"A range, 1,000 times", "Ten times the rows", "Loading a Delta table", "Latency during a refresh", "Push, a lone request", "batches of 31 MB", "A sink 20 ms away", "Pub/Sub to Pub/Sub",
	)
}

// reports runs the benchmark at a small scale, and wants a figure for each of works.
func reports(t *testing.T, args []string, works ...string) {
	needLinux(t)
	chart := filepath.Join(t.TempDir(), "chart.svg")
	var out bytes.Buffer
	if err := run(t.Context(), append(args, "-scale", "0.001", "-runs", "1", "-chart", chart), &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	svg, err := os.ReadFile(chart)
	if err != nil {
		t.Fatal(err)
	}
	var drawn struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(svg, &drawn); err != nil {
		t.Fatal(err)
	}
	for _, work := range works {
		if !strings.Contains(out.String(), work) || !strings.Contains(strings.Join(drawn.Texts, "\n"), work) {
			t.Errorf("%q is not in both the chart and the table:\n%s", work, &out)
		}
	}
}

func TestPeakMemoryIsTheChildsOwn(t *testing.T) {
	needLinux(t)
	ballast := bytes.Repeat([]byte{1}, 128<<20)
	var r rig
	defer r.endSample()
	c, err := r.launch(program{path: "/bin/sleep", args: []string{"60"}})
	if err != nil {
		t.Fatal(err)
	}
	if err := c.until(t.Context(), func() bool { return c.peak() > 0 }); err != nil {
		t.Fatal(err)
	}
	if peak := c.peak(); peak > 64 || c.err != nil {
		t.Errorf("sleep peaked at %.0f MiB (%v) under a parent of 128", peak, c.err)
	}
	runtime.KeepAlive(ballast)
}

func TestAuditFindsEachKindOfWrongResult(t *testing.T) {
	w := workload{rows: 100, events: 2}
	first, second := string(w.appendJoined(nil, 0)), string(w.appendJoined(nil, 1))
	for _, c := range []struct {
		results []string
		stamped bool
		want    string
	}{
		{[]string{second, first}, false, ""},
		{[]string{first}, false, "1 of 2 events have no result, the first being 1"},
		{[]string{first, first}, false, "came twice"},
		{[]string{strings.Replace(first, "brand", "Brand", 1)}, false, "event 0 gave"},
		{[]string{string(w.appendJoined(nil, 2))}, false, "of no event"},
		{[]string{""}, false, "of no event"},
		{[]string{first}, true, "provenance is true"},
	} {
		a := expectation{events: w.events, body: w.appendJoined}.audit()
		var err error
		for i := 0; i < len(c.results) && err == nil; i++ {
			_, err = a.take([]byte(c.results[i]), c.stamped)
		}
		if err == nil {
			err = a.complete()
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q: got %v, want %q", c.results, err, c.want)
		}
	}
}

func TestEventsHaveTheStatedSizes(t *testing.T) {
	w := workload{rows: 1_000_000, events: 5_000_000}
	if size := w.eventSize(); size != 36 {
		t.Errorf("a CSV event has %d bytes, want 36", size)
	}
	w.json = true
	for _, n := range []int{0, 4_999_999} {
		if event := w.appendEvent(nil, n); len(event) != 200 || !json.Valid(event) {
			t.Errorf("%s is not 200 bytes of JSON", event)
		}
	}
	w.events, w.wide.partitions = 10_000, 48
	if size, event := w.eventSize(), w.appendEvent(nil, 7); size < 1050 || size > 1150 || !json.Valid(event) {
		t.Errorf("wide events have %d bytes, and one is %s", size, event)
	}
}

func TestVerdictGoesByMedians(t *testing.T) {
	for _, c := range []struct {
		target target
		want   string
	}{{atMost(2), "met"}, {atMost(1.9), "MISSED"}, {atLeast(2), "met"}, {atLeast(2.1), "MISSED"}, {target{}, ""}} {
		r := row{figure{target: c.target}, []float64{90, 4, 1}, []float64{2, 0.1, 3}}
		if got := r.verdict(); got != c.want {
			t.Errorf("a ratio of 2 against %s: got %q, want %q", c.target, got, c.want)
		}
	}
}

func TestABuildIsJudgedBesideAnother(t *testing.T) {
	var ours, other report
	for _, f := range []figure{{work: "cost", unit: cpuPerMillion}, {work: "rate", unit: "million a second"}} {
		ours.add(f, 106, 1)
		other.add(f, 100, 1000)
	}
	ours.add(figure{work: "only ours"}, 1, 1)
	var got []string
	for _, row := range slices.Concat(ours.beside(&other).rows, other.beside(&ours).rows) {
		got = append(got, row.work+" "+row.verdict())
	}
	if want := []string{"cost MISSED", "rate met", "cost met", "rate MISSED"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMistakesAreReportedTogether(t *testing.T) {
	_, err := parse([]string{"-only", "csv,xml", "-scale", "NaN", "-runs", "0"}, io.Discard)
	for _, want := range []string{`"xml" is none of wide, `, "-scale must", "-runs must"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
