// Command bench measures the lakejoin binary beside baselines, and checks every
// result. The brokers and the lake live in this process, and each measured
// program in its own. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// scenario adds one sample of each of its figures to the report.
type scenario struct {
	name string
	run  func(*rig, context.Context) error
}

var scenarios = []scenario{
	{"wide", (*rig).wideCost},
	{"partitions", (*rig).manyPartitions},
	{"link", (*rig).slowLink},
	{"csv", (*rig).csvCost},
	{"provenance", (*rig).provenanceCost},
	{"json", (*rig).jsonCost},
	{"avro", (*rig).avroCost},
	{"protobuf", (*rig).protobufCost},
	{"matches", (*rig).matchCost},
	{"start", (*rig).start},
	{"memory", (*rig).tableMemory},
	{"growth", (*rig).growth},
	{"delta", (*rig).deltaLoad},
	{"index-build", (*rig).indexBuild},
	{"index-start", (*rig).indexStart},
	{"index-flow", (*rig).indexFlow},
	{"latency", (*rig).latency},
	{"push", (*rig).push},
	{"uploads", (*rig).uploads},
	{"distance", (*rig).distance},
	{"pubsub", (*rig).pubSubCost},
}

// sampledOnce is the scenario that takes too long to repeat.
const sampledOnce = "index-build"

// sampleTimeout ends a sample whose program has stalled.
const sampleTimeout = 4 * time.Minute

type options struct {
	scenarios              []scenario
	scale                  float64
	runs                   int
	binary, against, chart string
}

func main() {
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	restore()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	set := flag.NewFlagSet("go run ./local/bench", flag.ContinueOnError)
	set.SetOutput(stderr)
	only := set.String("only", strings.Join(names, ","), "the scenarios to run")
	set.Float64Var(&o.scale, "scale", 1, "multiplies rows and events; the targets are meant for 1")
	set.IntVar(&o.runs, "runs", 3, "the samples behind each median")
	set.StringVar(&o.binary, "binary", "", "a lakejoin to measure, in place of a new build")
	set.StringVar(&o.against, "against", "", "another lakejoin, such as the last release, to measure in turn and compare with")
	set.StringVar(&o.chart, "chart", "", "write an SVG chart to this file")
	if err := set.Parse(args); err != nil {
		return o, err
	}
	var mistakes []error
	for name := range strings.SplitSeq(*only, ",") {
		if i := slices.Index(names, name); i >= 0 {
			o.scenarios = append(o.scenarios, scenarios[i])
		} else {
			mistakes = append(mistakes, fmt.Errorf("-only: %q is none of %s", name, strings.Join(names, ", ")))
		}
	}
	if inRange := o.scale >= 0.0001 && o.scale <= 4; !inRange {
		mistakes = append(mistakes, errors.New("-scale must be from 0.0001 to 4, since the broker keeps every event in memory"))
	}
	if o.runs < 1 {
		mistakes = append(mistakes, errors.New("-runs must be 1 or more"))
	}
	if set.NArg() > 0 {
		mistakes = append(mistakes, fmt.Errorf("%q is no flag; scenarios are chosen with -only", set.Arg(0)))
	}
	return o, errors.Join(mistakes...)
}

// run fails on a wrong result, and not on a missed target, which a busy machine can cause.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parse(args, stderr)
	if err != nil {
		return err
	}
	if runtime.GOOS != "linux" {
		return errors.New("it reads CPU time and memory from /proc, so it needs Linux")
	}
	r := &rig{scale: o.scale, lakejoin: o.binary}
	defer r.close()
	if err := r.open(); err != nil {
		return err
	}
	ours, other := &build{path: r.lakejoin}, &build{path: o.against}
	builds := []*build{ours}
	if o.against != "" {
		builds = append(builds, other)
	}
	err = r.sample(ctx, o, builds, stderr)
	caption := fmt.Sprintf("Median of %d at scale %g; %s", o.runs, o.scale, hardware())
	ours.report.print(stdout, caption)
	if o.against != "" {
		ours.report.beside(&other.report).print(stdout, "\nBeside "+o.against)
	}
	if err != nil || o.chart == "" {
		return err
	}
	return os.WriteFile(o.chart, ours.report.chart(caption), 0o644)
}

// build is a lakejoin binary and its figures.
type build struct {
	path   string
	report report
}

func (r *rig) sample(ctx context.Context, o options, builds []*build, progress io.Writer) error {
	for _, s := range o.scenarios {
		for n := range o.runs {
			began := time.Now()
			for turn := range builds {
				// Each build goes first in turn, so that a machine that warms up or slows down favours neither.
				b := builds[(n+turn)%len(builds)]
				r.lakejoin, r.report = b.path, &b.report
				ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
				err := s.run(r, ctx)
				r.endSample()
				cancel()
				if err != nil {
					return fmt.Errorf("%s, with %s: %w", s.name, b.path, err)
				}
			}
			fmt.Fprintf(progress, "%s %d/%d: %s\n", s.name, n+1, o.runs, time.Since(began).Round(100*time.Millisecond))
			if s.name == sampledOnce {
				break
			}
		}
	}
	return nil
}

func hardware() string {
	model, _ := procField("cpuinfo", "model name") // some processors have none
	return fmt.Sprintf("%d CPUs (%s), %s", runtime.NumCPU(), strings.TrimSpace(model+" "+runtime.GOARCH), runtime.Version())
}
