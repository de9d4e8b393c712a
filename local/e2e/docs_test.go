package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/process"
	"github.com/lakejoin/lakejoin/local/testenv"
)

func projectFile(name string) string {
	return string(must(os.ReadFile(filepath.Join(testenv.Root(), name))))
}

func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func TestTheManualHasEveryFlagWithItsDefault(t *testing.T) {
	w := newWorld(t)
	manual := projectFile("docs/settings.md")
	common, _, _ := strings.Cut(manual, "## `enrich` only")
	for function, section := range map[string]string{"forward": common, "enrich": manual} {
		help := w.run(0, function+" --help").Stdout.String()
		help, _, _ = strings.Cut(help, "Each flag is")
		inCode, inManual := captures(`(?m)^  (--[a-z-]+)`, help), captures("(?m)^\\| `(--[a-z-]+)", section)
		if len(inCode) == 0 || !slices.Equal(slices.Sorted(slices.Values(inCode)), slices.Sorted(slices.Values(inManual))) {
			t.Fatalf("%s has the flags\n%v, and the manual\n%v", function, inCode, inManual)
		}
		for i, entry := range strings.Split(help, "\n  --")[1:] {
			for _, value := range captures(`\(default\s+([^\s)]+)\)`, entry) {
				if !regexp.MustCompile("(?m)^\\| `" + inCode[i] + "[ `][^`]*`? \\| `?" + regexp.QuoteMeta(value)).MatchString(section) {
					t.Errorf("the manual does not give %s the default %s", inCode[i], value)
				}
			}
		}
	}
}

func TestTheManualHasEveryURLParameter(t *testing.T) {
	w := newWorld(t)
	for page, url := range map[string]string{"docs/kafka.md": "K/in?x", "docs/pubsub.md": "P/in?x"} {
		lists := captures(`this URL takes (.*)`, w.run(2, "forward --source "+url+" --sink "+url).Stderr.String())
		if len(lists) != 2 {
			t.Fatalf("the lists of parameters are %q", lists)
		}
		for name := range strings.SplitSeq(strings.Join(lists, ", "), ", ") {
			w.contains(projectFile(page), "`"+name+"=")
		}
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	for _, page := range append(must(filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))), filepath.Join(testenv.Root(), "README.md")) {
		for _, link := range captures(`\]\(([^):]+)\)`, string(must(os.ReadFile(page)))) {
			path, anchor, _ := strings.Cut(link, "#")
			target := filepath.Join(filepath.Dir(page), path)
			if path == "" {
				target = page
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", filepath.Base(page), err)
			} else if anchor != "" && !slices.ContainsFunc(captures(`(?m)^#+ (.*)`, string(must(os.ReadFile(target)))), func(heading string) bool {
				return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s: no heading for %s", filepath.Base(page), link)
			}
		}
	}
}

func TestTheManualsThirdFunction(t *testing.T) {
	w := newWorld(t)
	w.contains(projectFile("docs/extending.md"), projectFile("local/redact/main.go"))
	redact := must(process.Build(w.dir, "local/redact"))
	w.produce(`{"id":1,"email":"a@example.com"}`, "broken")
	w.env = append(w.env, "LAKEJOIN_FIELD=email")
	w.startProgram(redact, strings.Fields(w.expand("redact --drain --source K/in?group=g --sink P/out --dead-letter K/dead"))...).Wait(w.ctx)
	w.holds("P/out", `{"id":1}`)
	w.holds("K/dead", "broken")
}

func TestTheManualsExamplesPrintWhatItShows(t *testing.T) {
	t.Parallel()
	shell := testenv.Program(t, "sh")
	for page, count := range map[string]int{"docs/recipes.md": 6, "docs/joins.md": 2, "docs/index.md": 1} {
		examples := regexp.MustCompile("```sh\n([^`]*)```\n\n```\n([^`]*)```").FindAllStringSubmatch(projectFile(page), -1)
		if len(examples) != count {
			t.Errorf("%s has %d examples with their output, want %d", page, len(examples), count)
		}
		for _, example := range examples {
			t.Run(page, func(t *testing.T) {
				w := newWorld(t)
				w.env = append(w.env, "PATH="+filepath.Dir(w.program))
				run := w.startProgram(shell, "-ec", example[1])
				if !run.Wait(w.ctx).Success() || run.Stdout.String() != example[2] {
					t.Errorf("%s printed:\n%s", example[1], &run.Stdout)
				}
			})
		}
	}
}
