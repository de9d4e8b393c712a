//go:build unix

package faults

import (
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/testenv"
)

// The size of the long campaign.
const wantFaults, wantEvents = 1000, 10_000_000

var (
	long     = flag.Bool("long", false, "run the long campaigns")
	longSeed = flag.Uint64("seed", 0, "the long campaign's seed; 0 picks one")

	program string
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "faults")
	if err == nil {
		defer os.RemoveAll(dir)
		program, err = process.Build(dir, "cmd/lakejoin")
	}
	// The tests mostly wait, so more may run at once than there are cores, unless the race detector slows them.
	parallel := "8"
	if testenv.Race() {
		parallel = "4"
	}
	if err := errors.Join(err, flag.Set("test.parallel", parallel)); err != nil {
		panic(err)
	}
	m.Run()
}

func onlyOnRequest(t *testing.T) {
	if !*long {
		t.Skip("it takes long; ask for it with -long")
	}
}

// sideBySide runs a trial of each plan at once, since they mostly wait.
func sideBySide(t *testing.T, plans []plan, run func(t *trial, index int)) {
	var trials sync.WaitGroup
	for index, p := range plans {
		name := p.String()
		if p.function != "" {
			name += "-" + p.function
		}
		if p.framed {
			name += "-framed"
		}
		if p.indexed {
			name += "-indexed"
		}
		p.program = program
		trials.Go(func() { t.Run(name, func(t *testing.T) { run(begin(t, p), index) }) })
	}
	trials.Wait()
}

// onEach returns p for each of the routes.
func onEach(p plan, routes ...route) (plans []plan) {
	for _, p.route = range routes {
		plans = append(plans, p)
	}
	return plans
}

// Each route takes a quarter of its faults. The order of routes makes that every fault on some route.
// The registry's faults are shared among the three routes that finish first.
func TestShortCampaign(t *testing.T) {
	t.Parallel()
	var total tally
	plans, framed := onEach(plan{seed: 1}, routes...), []route{{worker, pubsub, pubsub}, {push, pubsub, pubsub}, {worker, kafka, pubsub}}
	for i := range plans {
		plans[i].framed = slices.Contains(framed, plans[i].route)
	}
	sideBySide(t, plans, func(t *trial, index int) {
		faults := slices.DeleteFunc(t.faults(), func(f fault) bool {
			sum := crc32.ChecksumIEEE([]byte(f.name))
			if strings.HasPrefix(f.name, "registry") {
				return framed[sum%3] != t.route
			}
			return f.slow || sum%4 != uint32(index%4) && !strings.HasPrefix(f.name, "push")
		})
		total.offer(slices.DeleteFunc(t.faults(), func(f fault) bool { return f.slow }))
		// Signals go first, so that the leases of a dead process run out meanwhile.
		slices.Reverse(faults)
		random := rand.New(rand.NewPCG(t.seed, uint64(index)))
		t.send(100)
		t.catchUp()
		for _, f := range faults {
			total.addRound(t.play(round{faults: []fault{f}, notice: patience, hold: 250 * time.Millisecond}, random), 0, 0)
		}
		report := t.finish()
		must(t, report.Err())
		total.addReport(report)
	})
	if unfelt := total.unfelt(); total.trials == len(routes) && len(unfelt) > 0 {
		t.Errorf("these faults never took effect: %q", unfelt)
	}
}

var indexedRoutes = []route{{worker, kafka, kafka}, {drain, kafka, pubsub}, {push, pubsub, pubsub}}

func TestFaultsUnderAnIndex(t *testing.T) {
	t.Parallel()
	var total tally
	sideBySide(t, onEach(plan{seed: 1, indexed: true}, indexedRoutes[0]), func(t *trial, index int) {
		total.offer(t.lake.faults())
		random := rand.New(rand.NewPCG(t.seed, uint64(index)))
		t.send(100)
		t.catchUp()
		for _, f := range t.lake.faults() {
			total.addRound(t.play(round{faults: []fault{f}, notice: patience, hold: 250 * time.Millisecond}, random), 0, 0)
		}
		must(t, t.finish().Err())
	})
	if unfelt := total.unfelt(); len(unfelt) > 0 {
		t.Errorf("these faults never took effect: %q", unfelt)
	}
}

// After every round the backlog must drain, so that no later restart can hide a stall.
func TestLongCampaign(t *testing.T) {
	onlyOnRequest(t)
	seed := *longSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e6)
	}
	fmt.Println("seed", seed) // at once, in case the run is cut short
	// Most of the faults come from quiet trials, two to a route, and most of the events from three busy ones.
	plain, framed := plan{seed: seed, silence: 3 * time.Second}, plan{seed: seed, silence: 3 * time.Second, framed: true}
	indexed := plan{seed: seed, silence: 3 * time.Second, indexed: true}
	plans := slices.Concat(onEach(plain, routes...), onEach(framed, routes...), onEach(indexed, indexedRoutes...), []plan{
		{seed: seed, silence: 6 * time.Second, route: route{worker, kafka, kafka}, function: "enrich", rate: 25_000},
		{seed: seed, silence: 6 * time.Second, route: route{drain, kafka, kafka}, function: "enrich", rate: 15_000},
		{seed: seed, silence: 6 * time.Second, route: route{worker, kafka, kafka}, function: "forward", rate: 15_000},
	})
	var total tally
	cutoff := time.Now().Add(8 * time.Minute)
	enough := func() bool { return total.reached(wantFaults, wantEvents) || t.Failed() }
	sideBySide(t, plans, func(t *trial, index int) {
		var played []round
		defer func() {
			if t.Failed() {
				t.Logf("failed with -seed %d after %d rounds, the last being %q", seed, len(played), played[max(len(played)-3, 0):])
			}
		}()
		total.offer(t.faults())
		random := rand.New(rand.NewPCG(seed, uint64(index)))
		rounds, felt := deal(t.faults(), random), 0
		t.send(100)
		t.catchUp()
		// Every route suffers each of its faults, and then more until the campaign is large enough.
		for least := len(rounds); (len(played) < least || !enough()) && time.Now().Before(cutoff); rounds = rounds[1:] {
			if len(rounds) == 0 {
				rounds = deal(t.faults(), random)
			}
			played = append(played, rounds[0])
			before := t.history.Sent()
			names := t.play(rounds[0], random)
			recovery := t.catchUp()
			if recovery > patience/2 {
				t.Logf("took %s to get over %s\n%s", recovery.Round(time.Second), rounds[0], t.fleet.logTails())
			}
			total.addRound(names, t.history.Sent()-before, recovery)
			felt += len(names)
		}
		report := t.finish()
		t.Logf("%d faults, %d events, %d duplicates", felt, report.Sent, report.Duplicated.Count)
		must(t, report.Err())
		total.addReport(report)
	})
	t.Logf("seed %d\n%s", seed, &total)
	if unfelt := total.unfelt(); total.trials == len(plans) && (len(unfelt) > 0 || !total.reached(wantFaults, wantEvents)) {
		t.Errorf("the campaign fell short of %d faults and %d events, or of these kinds: %q", wantFaults, wantEvents, unfelt)
	}
}
