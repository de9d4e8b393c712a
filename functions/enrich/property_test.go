package enrich

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// trial is a random table and settings. It knows the value behind each text, so its scan shares nothing with the product's parsing.
type trial struct {
	*rand.Rand
	ignoreCase, number, composite, many, array, where bool
	last                                              string // exact, cidr, range or addresses
	asOf                                              string // "", at or from..to
	within                                            int
	rows                                              []plainRow
}

// plainKey is a part of a key: its text, and what it is under each rule.
type plainKey struct{ text, folded, value string }

type plainRow struct {
	shop, key plainKey
	// low and high are nil where open. family keeps IPv4 and IPv6 apart.
	low, high *big.Rat
	family    int
	from, to  int
	live      bool
}

const never = 1000

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (t *trial) anyKey() plainKey {
	return pick(t.Rand, plainKey{"42", "42", "42"}, plainKey{"042", "042", "42"}, plainKey{"4.20E1", "4.20e1", "42"}, plainKey{"-0", "-0", "0"}, plainKey{".0", ".0", "0"},
		plainKey{"9007199254740993", "9007199254740993", "odd"}, plainKey{"9007199254740992", "9007199254740992", "even"},
		plainKey{"Stra\u00dfe", "strasse", ""}, plainKey{"STRASSE", "strasse", ""}, plainKey{"caf\u00e9", "café", ""}, plainKey{"CAFE\u0301", "café", ""}, plainKey{"cafe", "cafe", ""})
}

func (t *trial) equal(a, b plainKey) bool {
	if t.number && a.value+b.value != "" {
		return a.value == b.value
	}
	return a.text == b.text || t.ignoreCase && a.folded == b.folded
}

// anyPoint returns a number or an address, from few enough that spans overlap and events fall on their ends.
func (t *trial) anyPoint(family int) (string, *big.Rat) {
	if t.last == "range" {
		text := pick(t.Rand, "%d", "%d", "-%d", "0.%d", "-0.%d0", "%de2", "12345678901234567%d", "-12345678901234567%d")
		text = fmt.Sprintf(text, t.IntN(12))
		value, _ := new(big.Rat).SetString(text)
		return text, value
	}
	address := netip.MustParseAddr(fmt.Sprintf([]string{"10.0.%d.%d", "2001:db8::%x:%x"}[family], t.IntN(2), t.IntN(16)))
	return address.String(), new(big.Rat).SetInt(new(big.Int).SetBytes(address.AsSlice()))
}

// addRow returns the row's line of CSV.
func (t *trial) addRow() string {
	r := plainRow{shop: t.anyKey(), key: t.anyKey(), family: t.IntN(2), from: t.IntN(6), to: never, live: t.IntN(4) > 0}
	low, high, from, to := r.key.text, "", strconv.Itoa(r.from), ""
	switch t.last {
	case "cidr":
		low, _ = t.anyPoint(r.family)
		address, hostBits := netip.MustParseAddr(low), pick(t.Rand, 0, 1, 2, 3, 8, 9, 17, 32)
		prefix := netip.PrefixFrom(address, address.BitLen()-hostBits)
		r.low = new(big.Rat).SetInt(new(big.Int).SetBytes(prefix.Masked().Addr().AsSlice()))
		r.high, low = new(big.Rat).Add(r.low, big.NewRat(1<<hostBits-1, 1)), prefix.String()
	case "range", "addresses":
		low, r.low = t.anyPoint(r.family)
		if high, r.high = t.anyPoint(r.family); r.low.Cmp(r.high) > 0 {
			low, high, r.low, r.high = high, low, r.high, r.low
		}
		if t.last == "range" && t.IntN(6) == 0 {
			low, r.low = "", nil
		}
		if t.last == "range" && t.IntN(6) == 0 {
			high, r.high = "", nil
		}
	}
	switch t.asOf {
	case "from..to":
		if t.IntN(4) > 0 {
			r.to = r.from + t.IntN(4)
			to = strconv.Itoa(r.to)
		}
		if t.IntN(6) == 0 {
			r.from, from = -never, ""
		}
	case "":
		r.from = 0
	}
	t.rows = append(t.rows, r)
	return fmt.Sprintf("%d,%s,%s,%s,%s,%s,%t", len(t.rows)-1, r.shop.text, low, high, from, to, r.live)
}

// compareWidths is as the manual words it.
func compareWidths(a, b plainRow) int {
	measure := func(r plainRow) (int, *big.Rat) {
		open := map[[2]bool]int{{false, true}: 1, {true, false}: 2, {true, true}: 3}[[2]bool{r.low == nil, r.high == nil}]
		return open, new(big.Rat).Sub(cmp.Or(r.high, new(big.Rat)), cmp.Or(r.low, new(big.Rat)))
	}
	aOpen, aSize := measure(a)
	bOpen, bSize := measure(b)
	return cmp.Or(aOpen-bOpen, aSize.Cmp(bSize))
}

// scan returns the JSON that a lookup must give.
func (t *trial) scan(shop, key plainKey, point *big.Rat, family, at int) string {
	var matching, holding []int
	for i, r := range t.rows {
		holds := (r.low == nil || r.low.Cmp(point) <= 0) && (r.high == nil || r.high.Cmp(point) >= 0) && (t.last == "range" || r.family == family)
		if t.last == "exact" {
			holds = t.equal(r.key, key)
		}
		if holds && (r.live || !t.where) && (!t.composite || t.equal(r.shop, shop)) && r.from <= at && at < r.to {
			matching = append(matching, i)
		}
	}
	// A row gives way to a later one of the same key and span, unless rows have ends of their own and all are wanted.
	for _, i := range matching {
		r := t.rows[i]
		replaced := slices.ContainsFunc(matching, func(n int) bool {
			other := t.rows[n]
			return other.from > r.from && sameBound(other.low, r.low) && sameBound(other.high, r.high)
		})
		if (!replaced || t.many && t.asOf == "from..to") && (t.within == 0 || at-r.from <= t.within) {
			holding = append(holding, i)
		}
	}
	var rows []string
	for _, i := range holding {
		rows = append(rows, fmt.Sprintf(`{"n":"%d"}`, i))
	}
	switch {
	case len(holding) == 0:
		return "null"
	case t.many:
		return "[" + strings.Join(rows, ",") + "]"
	}
	best := slices.MinFunc(holding, func(a, b int) int { return cmp.Or(compareWidths(t.rows[a], t.rows[b]), b-a) })
	return rows[slices.Index(holding, best)]
}

func sameBound(a, b *big.Rat) bool { return a == b || a != nil && b != nil && a.Cmp(b) == 0 }

// event returns one, and its result.
func (t *trial) event() (event, result string) {
	shop, at := t.anyKey(), t.IntN(9)
	lookup := func() (fields, added string) {
		key, family := t.anyKey(), t.IntN(2)
		text, point := t.anyPoint(family)
		if t.last == "exact" {
			text = key.text
		}
		quoted, _ := json.Marshal(text)
		return `"k":` + string(quoted), `,"enrichment":` + t.scan(shop, key, point, family, at)
	}
	start := fmt.Sprintf(`{"shop":"%s","at":%d,`, shop.text, at)
	if !t.array {
		fields, added := lookup()
		return start + fields + "}", start + fields + added + "}"
	}
	var before, after []string
	for range t.IntN(4) {
		fields, added := lookup()
		before, after = append(before, "{"+fields+"}"), append(after, "{"+fields+added+"}")
	}
	return start + `"lines":[` + strings.Join(before, ",") + "]}", start + `"lines":[` + strings.Join(after, ",") + "]}"
}

func (t *trial) settings() *settings {
	when := func(set bool, text string) string { return map[bool]string{true: text}[set] }
	s := &settings{Table: "t.csv", Select: "n", Many: t.many, TableWhere: when(t.where, "live=true"), AllowEmptyTable: true}
	s.Key = when(t.composite, "shop,") + when(t.array, "lines[].") + "k=low" + when(t.last == "range" || t.last == "addresses", "..high")
	s.Match = strings.TrimSuffix(when(t.ignoreCase, "ignore-case,")+when(t.number, "number,")+when(t.last == "cidr", "cidr"), ",")
	if t.asOf != "" {
		s.AsOf, s.TableTimeFormat, s.EventTimeFormat = "at="+t.asOf, "unix", "unix"
		s.AsOfWithin = when(t.within > 0, fmt.Sprint(t.within, "s"))
	}
	return s
}

func TestEveryKindOfMatchAgreesWithAScanAndWithAnIndex(test *testing.T) {
	test.Chdir(test.TempDir())
	hits, misses := map[string]int{}, map[string]int{}
	for seed := range uint64(300) {
		if !test.Run(fmt.Sprint("seed ", seed), func(test *testing.T) {
			r := rand.New(rand.NewPCG(seed, 14))
			flip := func() bool { return r.IntN(2) == 0 }
			t := &trial{r, flip(), flip(), flip(), flip(), flip(), flip(), pick(r, "exact", "cidr", "range", "addresses"), pick(r, "", "from", "from..to"), 0, nil}
			if t.asOf != "" {
				t.within = pick(r, 0, 0, 2)
			}
			table := []string{"n,shop,low,high,from,to,live"}
			for range pick(r, 1, 5, 20, 80) {
				table = append(table, t.addRow())
			}
			files{"t.csv": text(table...)}.write(test)
			var events, want []string
			for range 70 {
				event, result := t.event()
				events, want = append(events, event), append(want, result)
			}
			s := newStep(test, t.settings(), slog.DiscardHandler)
			inMemory := apply(test, s, bodies(events...))
			prebuilt := t.settings()
			prebuilt.Table, prebuilt.TableCache = buildSmall(test, s.joins[0]), pick(r, "1", "8KiB", "1MiB")
			if got := applyAll(test, newStep(test, prebuilt, slog.DiscardHandler), events...); got != inMemory {
				test.Fatalf("%+v:\n%s\nan index gives %s\nand the table  %s", *prebuilt, text(table...), got, inMemory)
			}
			for i, got := range strings.Split(inMemory, "|") {
				if got != want[i] {
					test.Fatalf("%+v:\n%s\ngot  %s\nwant %s", *t.settings(), text(table...), got, want[i])
				}
				hits[t.last+t.asOf] += strings.Count(got, `"n"`)
				misses[t.last+t.asOf] += strings.Count(got, "null")
			}
		}) {
			return
		}
	}
	for kind := range hits {
		if hits[kind] < 100 || misses[kind] < 100 {
			test.Errorf("%s had only %d hits and %d misses", kind, hits[kind], misses[kind])
		}
	}
}
