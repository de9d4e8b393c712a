package cell

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAppendPlainTakesShortPlainCellsAndNoOthers(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(3, 3))
	for range 20000 {
		var row Row
		n, cells := r.IntN(4), r.IntN(5)
		want, wantOK := "event", n <= cells
		for i := range cells {
			value := Value{Text: []byte(strings.Repeat(string(rune('a'+i)), r.IntN(36))), Kind: Plain}
			if r.IntN(8) == 0 {
				value.Kind = Kind(r.IntN(4))
			}
			if row = row.Append(value); i < n {
				want, wantOK = want+","+string(value.Text), wantOK && value.Kind == Plain && len(value.Text) < 32
			}
		}
		if !wantOK {
			want = "event"
		}
		before := string(row)
		if got, ok := row.AppendPlain([]byte("event"), n); string(got) != want || ok != wantOK || string(row) != before {
			t.Fatalf("%d cells of %q gave %q, %v, want %q, %v", n, before, got, ok, want, wantOK)
		}
	}
}
