package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/testenv"
)

// goTool runs go at the top of the repository.
func (w *world) goTool(env []string, args ...string) string {
	w.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = testenv.Root(), append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("go %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestBehindTheBuildpacksMain(t *testing.T) {
	w := newWorld(t)
	server := must(process.Build(w.dir, "local/e2e/testdata/buildpack"))
	deploy := func(env ...string) (*process.Process, string) {
		address := freeAddress()
		w.env = append([]string{"PORT=" + strings.TrimPrefix(address, "127.0.0.1:"), "LAKEJOIN_SINK=" + w.kafka.URL("out")}, env...)
		child := w.startProgram(server)
		w.eventually("it serves", func() bool {
			status, _ := request(w.ctx, "GET", "http://"+address+"/health", "")
			return status != 0
		})
		return child, "http://" + address
	}

	forward, url := deploy("FUNCTION_TARGET=forward", "LAKEJOIN_DEAD_LETTER=discard")
	w.push(url, event(0))
	w.answers(404, "POST", url+"/drain", "--source")
	w.stops(forward)

	enrich, url := deploy("FUNCTION_TARGET=enrich", "LAKEJOIN_DEAD_LETTER=discard", "LAKEJOIN_TABLE=items.csv", "LAKEJOIN_KEY=id",
		"LAKEJOIN_SOURCE="+w.kafka.URL("in?group=g"))
	w.push(url, event(1))
	w.produce(event(2))
	w.answers(200, "POST", url+"/drain")
	w.stops(enrich)

	unset, url := deploy("FUNCTION_TARGET=enrich", "LAKEJOIN_CHECK=true")
	if w.push(url, event(3)) {
		t.Error("a function with bad settings acked a push")
	}
	w.contains(unset.Stderr.String(), `"severity":"ERROR"`, "--dead-letter", "--table", "are for the command")
	w.holds("K/out", event(0), acme(1), acme(2))
}

func TestAnInstalledCommandRunsAnywhere(t *testing.T) {
	testenv.Slow(t)
	w := newWorld(t)
	w.goTool([]string{"GOBIN=" + w.dir}, "install", "-ldflags=-s -w", "./cmd/lakejoin")
	w.produce(event(0))
	w.startProgram(filepath.Join(w.dir, "lakejoin"), strings.Fields(w.expand("enrich --drain --source K/in?group=g --sink K/out --dead-letter K/dead"+join))...).Wait(w.ctx)
	w.holds("K/out", acme(0))
}

func TestNothingDeployedImportsAFake(t *testing.T) {
	w := newWorld(t)
	imports := w.goTool(nil, "list", "-deps", ".", "./cmd/...")
	w.contains(imports, "segmentio/kafka-go", "azdatalake", "functions-framework-go/functions", "cloudevents/sdk-go", "pubsub/v2")
	imports = strings.Replace(imports, "github.com/twmb/franz-go/pkg/sr\n", "", 1) // the registry's client is all of franz-go that is deployed
	if found := regexp.MustCompile(`.*(lakejoin/local|franz-go|pstest).*`).FindAllString(imports, -1); found != nil {
		t.Errorf("deployed code imports %v", found)
	}
}

func TestTheDemo(t *testing.T) {
	w := newWorld(t)
	demo := must(process.Build(w.dir, "local"))
	shows := func(args string, parts ...string) {
		child := w.startProgram(demo, strings.Fields(args)...)
		if status := child.Wait(w.ctx).ExitCode(); status != 0 {
			t.Fatalf("exit status %d", status)
		}
		w.contains(child.Stdout.String(), parts...)
	}
	shows("", append(strings.Split(captures("(?s)The demo prints.*?```\n(.*?)\n```", projectFile("README.md"))[0], "\n"),
		`"view","enrichment":{"brand":"Northpeak"`, `"cart","enrichment":{"brand":"Tidewell"`, `"click","enrichment":{"brand":"Brightloom"`, "(malformed)")...)
	w.save("own.jsonl", event(0))
	shows("--events own.jsonl"+join, acme(0), "hit rate")
	w.save("own.csv", "n;id\n7;2\n")
	shows("--events own.csv"+join, `{"n":"7","id":"2","enrichment":{"brand":"Bolt"}}`)

	t.Run("the lines that it prints work", func(t *testing.T) {
		testenv.Program(t, "kcat")
		testenv.Program(t, "curl")
		staying := w.startProgram(demo, "--stay")
		w.eventually("it is ready", func() bool { return strings.Contains(staying.Stdout.String(), "Ready.") })
		try := func(command string) string {
			line := regexp.MustCompile(`(?m)^  [^# ]?.*` + command + `.*$`).FindString(staying.Stdout.String())
			out, err := exec.Command("sh", "-c", strings.Replace(line, "go run ./cmd/lakejoin", binary, 1)).CombinedOutput()
			if line == "" || err != nil {
				t.Fatalf("%s: %q: %v\n%s", command, line, err, out)
			}
			return string(out)
		}
		w.contains(try("curl -i"), "HTTP/1.1 20")
		try("kcat -P")
		w.eventually("kcat reads its result", func() bool { return strings.Contains(try("kcat -C"), "Brightloom") })
		w.contains(try("--sample"), "Brightloom")
		w.contains(try("/metrics"), `outcome="delivered"} 6`)
		w.stops(staying)
	})
}
