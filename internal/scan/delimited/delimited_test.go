package delimited

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll returns each record's fields, and a transcript that has the lines and errors too.
func readAll(t *testing.T, text io.Reader, separator byte, limit int) (rows [][]string, transcript string) {
	r := NewReader(text, limit)
	r.Separator = separator
	for {
		err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return rows, transcript
		case IsSyntax(err):
			transcript += fmt.Sprintf("%d:bad %q ", r.Line, r.Raw)
			continue
		case err != nil:
			return rows, transcript + err.Error()
		}
		var row []string
		for _, field := range r.Fields {
			unusual := bytes.ContainsFunc(field, func(c rune) bool { return c < ' ' || c > '~' || strings.ContainsRune(`",\`, c) })
			if unusual && r.Plain || unusual == IsPlain(field) {
				t.Errorf("%q: the record is plain: %v, the field: %v", field, r.Plain, IsPlain(field))
			}
			row = append(row, string(field))
		}
		rows, transcript = append(rows, row), transcript+fmt.Sprintf("%d:%q ", r.Line, row)
	}
}

func TestReader(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\r\nc\rd\n\ne,":                 `1:["a" "b"] 2:["c"] 3:["d"] 4:[""] 5:["e" ""] `,
		"\"a\r\nb\", \"c\"\"\" \nd\"":       `1:["a\r\nb" "c\""] 3:["d\""] `,
		"\"a\"b\nc":                         `1:bad "\"a\"b" 2:["c"] `,
		"\"a\nb\nc":                         `1:bad "\"a" 2:["b"] 3:["c"] `,
		"\"open\n0123456789\n0123456789\nb": `1:bad "\"open" 2:["0123456789"] 3:["0123456789"] 4:["b"] `,
		"a\n012345678901234567890":          `1:["a"] line 2 is longer than the limit of 20 B`,
	} {
		if _, got := readAll(t, strings.NewReader(text), ',', 20); got != want {
			t.Errorf("%q:\ngot  %s\nwant %s", text, got, want)
		}
	}
}

func TestAFailedReadIsNotAnEnd(t *testing.T) {
	_, got := readAll(t, io.MultiReader(strings.NewReader("a\nb,c"), iotest.ErrReader(errors.New("cut"))), ',', 20)
	if want := `1:["a"] cut`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestARecordDoesNotWaitForTheNext(t *testing.T) {
	for _, line := range []string{"a\n", "a\r", "\"a\"\r\n"} {
		r := NewReader(io.MultiReader(strings.NewReader(line), iotest.ErrReader(errors.New("read too far"))), 20)
		if err := r.Next(); err != nil {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestTooManyFields(t *testing.T) {
	var r Record
	if err := r.Parse(bytes.Repeat([]byte{','}, MaxFields-1), ','); err != nil {
		t.Error(err)
	}
	if err := r.Parse(bytes.Repeat([]byte{','}, MaxFields), ','); !IsSyntax(err) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "plain text", " ", ",", ";", "\t", "|", `"`, `\`, "\n", "\r", "é", "\x7f"}
	for _, separator := range []byte(Separators) {
		var text []byte
		want := make([][]string, 2000)
		for i := range want {
			for n := range 2 + random.IntN(4) {
				field := ""
				for range random.IntN(5) {
					field += pieces[random.IntN(len(pieces))]
				}
				if n > 0 {
					text = append(text, separator)
				}
				want[i], text = append(want[i], field), AppendField(text, []byte(field), separator)
			}
			text = append(text, []string{"\n", "\r\n", "\r"}[random.IntN(3)]...)
		}
		if got, _ := readAll(t, iotest.HalfReader(bytes.NewReader(text)), separator, 500); !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("separator %q: the rows differ", separator)
		}
	}
}

// The scanner takes 64 bytes at a time.
func TestAFieldMayStartAndEndAnywhere(t *testing.T) {
	var r Record
	for before := range 140 {
		for size := range 140 {
			for _, want := range [][]string{
				{strings.Repeat("a", before), strings.Repeat("b", size)},
				{strings.Repeat("a", before), strings.Repeat(",", size)},
				{strings.Repeat("a", before), strings.Repeat(",", size), "", `"`, "z"},
			} {
				var text []byte
				for _, field := range want {
					text = append(AppendField(text, []byte(field), ','), ',')
				}
				err := r.Parse(text[:len(text)-1], ',')
				if err != nil || !slices.EqualFunc(r.Fields, want, func(got []byte, want string) bool { return string(got) == want }) {
					t.Fatalf("%q gave %q, %v", text, r.Fields, err)
				}
			}
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{"a,b\n1,2\n", "\"a\"\"b\",\"c\nd\"\r\n", "a, \"b\" ,c\"\r\"", "title\n;;\nid;b\n\"x\\\"y\""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), 1000)]
		got, whole := readAll(t, strings.NewReader(text), ',', 1000)
		if _, trickled := readAll(t, iotest.OneByteReader(strings.NewReader(text)), ',', 1000); trickled != whole {
			t.Errorf("at once: %s\nbyte by byte: %s", whole, trickled)
		}
		header, _, err := NewReader(strings.NewReader(text), 1000).FindHeader(func(names []string) bool { return Index(names, "id") >= 0 })
		if err == nil && Index(header.Names, "id") < 0 {
			t.Errorf("the header is %q", header.Names)
		}

		r := NewReader(strings.NewReader(text), 1000)
		if header, _, err := r.FindHeader(func(names []string) bool { return len(names) > 0 && r.FitsRowsBelow() }); err == nil && len(header.Names) == 0 {
			t.Error("the header has no names")
		}
		r, columns := NewReader(iotest.HalfReader(strings.NewReader(text)), 1000), &Header{Names: []string{"a", "b"}, Open: len(text)%2 == 0}
		if top, err := r.FindSeparator("t", columns); err == nil && top.Headed && !slices.EqualFunc(r.names()[:2], columns.Names, strings.EqualFold) {
			t.Errorf("%q was taken for the header", r.Raw)
		}

		// A separator of two bytes must read as a comma does, however a quote is escaped.
		for _, quoting := range []Quoting{Standard, Backslash, None} {
			narrow, wide := Record{Dialect: Dialect{Quoting: quoting}}, Record{Dialect: Dialect{Quoting: quoting, Delimiter: "§"}}
			narrowErr, wideErr := narrow.Parse([]byte(text), ','), wide.Parse([]byte(strings.ReplaceAll(text, ",", "§")), "§"[0])
			same := func(a, b []byte) bool { return bytes.Equal(a, bytes.ReplaceAll(b, []byte("§"), []byte(","))) }
			if !strings.Contains(text, "§") && ((narrowErr == nil) != (wideErr == nil) || narrowErr == nil && !slices.EqualFunc(narrow.Fields, wide.Fields, same)) {
				t.Errorf("quoting %d: %q, %v with commas, but %q, %v", quoting, narrow.Fields, narrowErr, wide.Fields, wideErr)
			}
		}

		// encoding/csv skips empty lines, and has its own view of CR.
		standard := csv.NewReader(strings.NewReader(text))
		standard.FieldsPerRecord = -1
		empty := func(row []string) bool { return len(row) == 1 && row[0] == "" }
		if want, err := standard.ReadAll(); err == nil && !strings.ContainsAny(text, "\r"+BOM) &&
			!slices.EqualFunc(slices.DeleteFunc(got, empty), slices.DeleteFunc(want, empty), slices.Equal) {
			t.Errorf("got %q, but encoding/csv %q", got, want)
		}
	})
}

func TestStrayQuotesHideRowsThatEndInEmptyFields(t *testing.T) {
	for text, want := range map[string]bool{
		"1,\"Al\n2,B,\n3,12\"":      true,
		"1,\"Al,,\r\n2,B\r\n3,12\"": true,
		"1,\"Al\n2,,,\n3,12\",":     true,
		"1,\"Al\n2,B,C,\n3,12\"":    false,
		"1,\"Main St,\nTown\"":      false,
	} {
		r := NewReader(strings.NewReader(text), 1<<10)
		if err := r.Next(); err != nil || r.HidesRows(&Header{Names: []string{"id", "b"}}) != want {
			t.Errorf("%q hides rows: %v, %v", text, !want, err)
		}
	}
}
