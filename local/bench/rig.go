package main

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/lakejoin/lakejoin/local/kafkaserver"
	"github.com/lakejoin/lakejoin/local/lakeserver"
	"github.com/lakejoin/lakejoin/local/process"
)

// rig is what the scenarios share: the programs, the broker, the lake and the report.
type rig struct {
	scale              float64
	dir                string
	lakejoin, baseline string
	kafka              *broker
	lake               *lakeserver.Server
	report             *report

	// backlog is the one filled topic that is kept between samples.
	backlog struct {
		work  workload
		topic string
	}
	// cleanups run at the end of the sample, last first.
	cleanups []func()
}

func (r *rig) open() (err error) {
	if r.dir, err = os.MkdirTemp("", "lakejoin-bench-"); err != nil {
		return err
	}
	if r.lakejoin == "" {
		if r.lakejoin, err = process.Build(r.dir, "cmd/lakejoin"); err != nil {
			return err
		}
	}
	if r.baseline, err = process.Build(r.dir, "local/bench/baseline"); err != nil {
		return err
	}
	if r.lake, err = lakeserver.Start(r.dir); err != nil {
		return err
	}
	r.kafka, err = startBroker(new(kafkaserver.Link))
	return err
}

func (r *rig) close() {
	if r.kafka != nil {
		r.kafka.close()
	}
	if r.lake != nil {
		r.lake.Close()
	}
	os.RemoveAll(r.dir)
}

func (r *rig) later(cleanup func()) { r.cleanups = append(r.cleanups, cleanup) }

func (r *rig) endSample() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
	r.cleanups = nil
}

// scaled is n at the chosen scale, and never too few for a median.
func (r *rig) scaled(n int) int { return max(int(float64(n)*r.scale), 20) }

// standard is the workload of the Flink job.
func (r *rig) standard() workload {
	return workload{rows: r.scaled(1_000_000), events: r.scaled(5_000_000)}
}

func (r *rig) tablePath(w workload) string { return filepath.Join(r.dir, w.tableName()) }

// replaceTable gives the table a new ETag, which makes it a new version to download and load.
func (r *rig) replaceTable(w workload) error {
	return os.Chtimes(r.tablePath(w), time.Time{}, time.Now())
}

// topic returns a new topic, which lasts until the sample ends.
func (r *rig) topic(ctx context.Context, b *broker) (string, error) {
	topic, err := b.create(ctx, workload{})
	r.later(func() { b.delete(topic) })
	return topic, err
}

// filled returns a topic that holds the workload's events.
func (r *rig) filled(ctx context.Context, w workload) (topic string, err error) {
	if r.backlog.work == w {
		return r.backlog.topic, nil
	}
	r.kafka.delete(r.backlog.topic)
	if topic, err = r.kafka.create(ctx, w); err != nil {
		return "", err
	}
	r.backlog.work, r.backlog.topic = w, topic
	return topic, r.kafka.fill(ctx, topic, w)
}

// program is a command line, and what it must make of each event.
type program struct {
	path string
	args []string
	env  []string
	want expectation
	// lake is nil unless its requests are counted.
	lake *traffic
}

// with returns the program with more arguments.
func (p program) with(args ...string) program {
	p.args = slices.Concat(p.args, args)
	return p
}

// enrich is the join of the workload with its table in the lake, less source and sink.
func (r *rig) enrich(w workload, provenance bool) (program, error) {
	p := program{
		path: r.lakejoin, env: []string{"AZURE_STORAGE_CONNECTION_STRING=" + r.lake.ConnectionString()},
		args: []string{
			"enrich", "--table", r.lake.URL(w.tableName()), "--settle", "0s", "--key", "item_id",
			"--table-columns", "item_id,brand,category,timestamp", "--on-miss", "dead-letter", "--dead-letter", "discard",
		},
		want: expectation{events: w.events, body: w.appendJoined, provenance: provenance, wide: w.wide},
	}
	if !w.json && w.framed == nil {
		p = p.with("--event-columns", "user_id,item_id,type,timestamp", "--output-format", "tuple")
	}
	if !provenance {
		p = p.with("--no-provenance")
	}
	return p, w.writeTable(r.tablePath(w))
}

func (r *rig) forward(w workload) program {
	return program{path: r.lakejoin, args: []string{"forward", "--no-provenance", "--dead-letter", "discard"}, want: w.copied()}
}

// plainCopy is the baseline of that name, whose records grow by so many bytes.
func (r *rig) plainCopy(name string, w workload, grow int) program {
	return program{path: r.baseline, args: []string{"-work", name, "-grow", strconv.Itoa(grow)}, want: w.copied()}
}

// between has the program read one topic and write another. The group is named after the latter.
func (r *rig) between(p program, from string, sink *broker, to string) program {
	compression := cmp.Or(p.want.wide.compression, "none")
	if p.path == r.baseline {
		return p.with("-address", r.kafka.Brokers(), "-from", from, "-to", to, "-compression", compression)
	}
	return p.with("--source", r.kafka.URL(from+"?group="+to), "--sink", sink.URL(to+"?compression="+compression))
}
