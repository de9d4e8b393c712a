package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakejoin/lakejoin/local/testenv"
)

func TestCompletionOffersEveryFlagOfTheHelp(t *testing.T) {
	w := newWorld(t)
	for _, command := range []string{"enrich", "forward", "index", "dead-letters"} {
		want := append(captures(`(?m)^  (--[a-z-]+)`, w.run(0, command+" --help").Stdout.String()), "--help")
		got := captures(`(?m)^(\S+)`, w.run(0, "__complete "+command+" --").Stdout.String())
		if slices.Sort(got); len(want) < 3 || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s is completed with %v, want %v", command, got, want)
		}
	}
	w.run(2, "completion", "name one shell")
	w.run(2, "completion csh", "name one shell")
}

// typist is a zsh script. It starts the shell $1 in a terminal and has it run $2. Each further argument
// it types with a tab, and then puts echo in front of the line, so that the file typed has what the line became.
const typist = `zmodload zsh/zpty
zpty shell $1
zpty -w shell "$2; echo set\\up"
zpty -r shell said '*setup*'
for line in ${@:3}; zpty -w shell $line$'\t\C-aecho \C-e >>typed'
zpty -w shell exit
zpty -r shell`

func TestCompletionInEachShell(t *testing.T) {
	t.Parallel()
	cases := [][2]string{
		{"lakejoin enr", "lakejoin enrich"},
		{"lakejoin enrich --drain --dead-letters-", "lakejoin enrich --drain --dead-letters-ok"},
		{"lakejoin enrich --on-miss dr", "lakejoin enrich --on-miss drop"},
		{"lakejoin enrich --on-miss=dr", "lakejoin enrich --on-miss=drop"},
		{"lakejoin enrich --table ite", "lakejoin enrich --table items.csv"},
		{"lakejoin enrich --table=ite", "lakejoin enrich --table=items.csv"},
		{"lakejoin forward --sink kafka://b:1/t --log-format=j", "lakejoin forward --sink kafka://b:1/t --log-format=json"},
		{"lakejoin dead-letters ite", "lakejoin dead-letters items.csv"},
		{"lakejoin completion z", "lakejoin completion zsh"},
	}
	var lines []string
	var want string
	for _, c := range cases {
		lines, want = append(lines, c[0]), want+c[1]+"\n"
	}
	for shell, command := range map[string][]string{
		"bash": {"zsh", "-fc", typist, "typist", "bash --norc", `eval "$(lakejoin completion bash)"`},
		"zsh":  {"zsh", "-fc", typist, "typist", "zsh -f", `autoload compinit; compinit -uD; eval "$(lakejoin completion zsh)"`},
		"fish": {"fish", "--no-config", "-c", `lakejoin completion fish | source
			for line in $argv; string replace -r '\S+$' -- "$(complete -C $line | string split -f1 \t)" $line; end >typed`},
	} {
		t.Run(shell, func(t *testing.T) {
			w := newWorld(t)
			path := strings.Join([]string{filepath.Dir(w.program), filepath.Dir(testenv.Program(t, shell))}, string(filepath.ListSeparator))
			w.env = []string{"PATH=" + path, "HOME=" + w.dir, "TERM=dumb"}
			child := w.startProgram(testenv.Program(t, command[0]), slices.Concat(command[1:], lines)...)
			child.Wait(w.ctx)
			if got := strings.Join(w.lines("typed"), " "); got != strings.Join(strings.Fields(want), " ") {
				t.Errorf("the lines became %s, and the terminal showed:\n%s", strings.ReplaceAll(got, "lakejoin", "\nlakejoin"), &child.Stdout)
			}
		})
	}
}
