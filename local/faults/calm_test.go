//go:build unix

package faults

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakejoin/lakejoin/local/testenv"
)

// calm gives a slow machine time, so that it is no fault itself.
var calm = plan{silence: 15 * time.Second}

func TestNoFaultNoDuplicate(t *testing.T) {
	t.Parallel()
	plans := onEach(calm, routes...)
	for i := range plans {
		if plans[i].way == push {
			// This outlasts the 50 s that lakejoin may take over a push, as a deployed subscription does.
			// A sender that gives up sooner sends again what is then stored.
			plans[i].silence = time.Minute
		}
	}
	sideBySide(t, plans, func(t *trial, _ int) {
		t.send(300)
		t.carryOn(500 * time.Millisecond)
		report := t.finish()
		must(t, report.Err())
		if report.Duplicated.Count > 0 {
			t.Errorf("duplicated: %+v", report.Duplicated)
		}
	})
}

func TestAWriteOfUnknownFateIsStoredOnce(t *testing.T) {
	t.Parallel()
	sideBySide(t, onEach(plan{instances: 1, silence: calm.silence}, route{worker, kafka, kafka}, route{worker, pubsub, kafka}), func(t *trial, _ int) {
		for _, f := range t.sink.faults() {
			if strings.Contains(f.name, "write stored") {
				t.play(round{faults: []fault{f}, notice: patience, hold: 300 * time.Millisecond}, t.feed)
			}
		}
		report := t.finish()
		must(t, report.Err())
		if report.Duplicated.Count > 0 {
			t.Errorf("duplicated: %+v", report.Duplicated)
		}
	})
}

// Each process is stopped in the middle of a burst, as others join. fleet.stop checks the 10 s.
func TestSIGTERMUnderLoad(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	plans := onEach(calm, route{worker, kafka, kafka}, route{worker, kafka, pubsub}, route{drain, kafka, kafka},
		route{worker, pubsub, kafka}, route{push, pubsub, kafka})
	sideBySide(t, plans, func(t *trial, _ int) {
		for _, in := range t.fleet.running() {
			t.fleet.start()
			t.send(5 * t.rate)
			t.expect("work to begin", func() bool { t.send(t.rate); return in.working(t) })
			t.send(5 * t.rate)
			if status := t.fleet.stop(in)(); status != 0 {
				t.Errorf("exit status %d", status)
			}
		}
		report := t.finish()
		must(t, report.Err())
		if t.from == kafka && report.Duplicated.Count > 0 {
			t.Errorf("duplicated: %+v", report.Duplicated)
		}
	})
}

func TestSIGTERMWithNoWayToCommitSaysSo(t *testing.T) {
	t.Parallel()
	sideBySide(t, onEach(plan{instances: 1, silence: calm.silence}, route{worker, kafka, kafka}), func(t *trial, _ int) {
		t.rate = 0
		t.send(100)
		t.catchUp()
		source, in, s := t.source.(*kafkaSource), t.fleet.all[0], newStrike(0)
		source.network.filters.add(s.healed, func(_ *circuit, request bool, chunk []byte) bool {
			if request && begins(chunk, kmsg.OffsetCommit) {
				s.hit.Store(true)
				return false
			}
			return true
		})
		t.send(10)
		t.expect("a commit", s.felt)
		in.dismissed = true
		in.Signal(syscall.SIGTERM)
		t.expect("the exit", func() bool { return closed(in.Done()) })
		if status := in.Wait(t.Context()).ExitCode(); status != 1 || !strings.Contains(in.Stderr.String(), `"--source: the last offsets were not committed`) {
			t.Errorf("exit status %d, want 1 and the cause", status)
		}
	})
}
