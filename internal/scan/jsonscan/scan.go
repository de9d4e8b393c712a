// Package jsonscan checks a JSON object and finds its members in one pass,
// without allocating. A general decoder would cost more than the rest of an event's trip.
package jsonscan

import (
	"fmt"
	"unicode/utf8"

	"github.com/lakejoin/lakejoin/internal/scan/swar"
)

// MaxDepth is how deep objects and arrays may nest, the outermost included.
const MaxDepth = 128

// Problem is why a text is refused.
type Problem uint8

// The problems.
const (
	Syntax Problem = iota
	Cut
	Encoding
	TooDeep
)

// Error is a problem and its offset. It never quotes the text.
type Error struct {
	Problem Problem
	Offset  int
}

func (e *Error) Error() string {
	switch e.Problem {
	case Cut:
		return "the JSON is cut short"
	case Encoding:
		return fmt.Sprintf("the text is not in the encoding UTF-8 at byte %d", e.Offset+1)
	case TooDeep:
		return fmt.Sprintf("the JSON is nested deeper than the limit of %d levels", MaxDepth)
	}
	return fmt.Sprintf("invalid JSON at byte %d", e.Offset+1)
}

// Member is a name and a value, as places in the object's text.
type Member struct {
	nameStart, nameSize int32
	// Start and End bound the value.
	Start, End int32
	escaped    bool // the name holds a backslash
}

// Object is a scanned object. It points into the text, and can be scanned into again.
type Object struct {
	Members []Member
	// End is the place after the closing brace.
	End int

	text    []byte
	name    []byte
	escaped bool // some string since this was cleared holds a backslash
	err     Error
}

// Scan reads the object that text starts with, spaces aside. Text must be under 2 GiB.
// The error is valid until the next Scan.
func (o *Object) Scan(text []byte) *Error {
	o.text, o.Members = text, o.Members[:0]
	i := SkipSpace(text, 0)
	if i < len(text) && text[i] == '{' {
		o.End = o.object(i, 1)
	} else {
		o.End = o.fail(i)
	}
	if o.End < 0 {
		return &o.err
	}
	return nil
}

// ScanAt is Scan for a value of any kind that starts at text[i]. Only an object has members.
func (o *Object) ScanAt(text []byte, i int) *Error {
	o.text, o.Members = text, o.Members[:0]
	if o.End = o.value(i, 0); o.End < 0 {
		return &o.err
	}
	return nil
}

// NextElement returns where the next element of a valid array starts, or -1 if there is none.
// The place i is that of the opening bracket, or the end of an element.
func NextElement(text []byte, i int) int {
	if i = SkipSpace(text, i); text[i] != ']' {
		i = SkipSpace(text, i+1)
	}
	if text[i] == ']' {
		return -1
	}
	return i
}

// Release lets go of the text, and of buffers that an unusual one has grown.
func (o *Object) Release() {
	const maxKept = 4096
	if o.text = nil; cap(o.Members) > maxKept || cap(o.name) > maxKept {
		o.Members, o.name = nil, nil
	}
}

// Name returns the name of a member, unescaped. It is valid until the next call.
func (o *Object) Name(m *Member) []byte {
	name := o.text[m.nameStart:][:m.nameSize]
	if m.escaped {
		o.name = AppendUnescaped(o.name[:0], name)
		return o.name
	}
	return name
}

// Value returns the JSON text of a member's value.
func (o *Object) Value(m *Member) []byte { return o.text[m.Start:m.End] }

// Find returns the last member with that name, which is the one that decoders keep, or nil.
func (o *Object) Find(name string) *Member {
	for i := len(o.Members) - 1; i >= 0; i-- {
		if m := &o.Members[i]; o.Named(m, name) {
			return m
		}
	}
	return nil
}

// Named reports whether a member has that name.
func (o *Object) Named(m *Member, name string) bool {
	return (int(m.nameSize) == len(name) || m.escaped) && o.nameIs(m, name)
}

// nameIs is apart so that Named, which mostly ends at the length, is inlined.
//
//go:noinline
func (o *Object) nameIs(m *Member, name string) bool { return string(o.Name(m)) == name }

// SkipSpace returns the place of the first byte from text[i] on that is not white space.
func SkipSpace(text []byte, i int) int {
	for uint(i) < uint(len(text)) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

// Each method below takes the offset where a JSON element starts, and returns
// the offset after it, or -1 once it has set o.err.

func (o *Object) fail(i int) int {
	if i >= len(o.text) {
		return o.refuse(Cut, len(o.text))
	}
	return o.refuse(Syntax, i)
}

func (o *Object) refuse(problem Problem, i int) int {
	o.err = Error{problem, i}
	return -1
}

// at returns text[i], or past the end a byte that JSON has no use for.
func at(text []byte, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func (o *Object) object(i, depth int) int {
	text := o.text
	if i = SkipSpace(text, i+1); at(text, i) == '}' {
		return i + 1
	}
	for {
		// Most JSON has no spaces, so they are looked for only where the expected byte is not.
		if at(text, i) != '"' {
			if i = SkipSpace(text, i); at(text, i) != '"' {
				return o.fail(i)
			}
		}
		nameStart := i + 1
		escaped := false
		if i = plainRun(text, nameStart); at(text, i) == '"' {
			i++
		} else {
			o.escaped = false
			if i = o.quoted(i); i < 0 {
				return i
			}
			escaped = o.escaped
		}
		nameSize := i - 1 - nameStart
		if at(text, i) != ':' {
			if i = SkipSpace(text, i); at(text, i) != ':' {
				return o.fail(i)
			}
		}
		start := i + 1
		if at(text, start) <= ' ' {
			start = SkipSpace(text, start)
		}
		if c := at(text, start); c-'0' <= 9 {
			i = o.number(start)
		} else if c != '"' {
			i = o.value(start, depth)
		} else if i = plainRun(text, start+1); at(text, i) == '"' {
			i++
		} else {
			i = o.quoted(i)
		}
		if i < 0 {
			return i
		}
		if depth == 1 {
			// A literal would be built elsewhere and copied, which stalls the CPU for a tenth of the join.
			o.Members = append(o.Members, Member{})
			m := &o.Members[len(o.Members)-1]
			m.nameStart, m.nameSize, m.Start, m.End, m.escaped = int32(nameStart), int32(nameSize), int32(start), int32(i), escaped
		}
		if at(text, i) == ',' {
			i++
			continue
		}
		switch i = SkipSpace(text, i); at(text, i) {
		case ',':
			i++
		case '}':
			return i + 1
		default:
			return o.fail(i)
		}
	}
}

func (o *Object) array(i, depth int) int {
	text := o.text
	if i = SkipSpace(text, i+1); at(text, i) == ']' {
		return i + 1
	}
	for {
		if i = o.value(i, depth); i < 0 {
			return i
		}
		switch i = SkipSpace(text, i); at(text, i) {
		case ',':
			i = SkipSpace(text, i+1)
		case ']':
			return i + 1
		default:
			return o.fail(i)
		}
	}
}

func (o *Object) value(i, depth int) int {
	switch c := at(o.text, i); c {
	case '"':
		return o.quoted(i + 1)
	case 't':
		return o.word(i, "true")
	case 'f':
		return o.word(i, "false")
	case 'n':
		return o.word(i, "null")
	case '{', '[':
		if depth == MaxDepth {
			return o.refuse(TooDeep, i)
		}
		if c == '{' {
			return o.object(i, depth+1)
		}
		return o.array(i, depth+1)
	}
	return o.number(i)
}

func (o *Object) word(i int, word string) int {
	for n := range len(word) {
		if at(o.text, i+n) != word[n] {
			return o.fail(i + n)
		}
	}
	return i + len(word)
}

func (o *Object) number(i int) int {
	text := o.text
	if at(text, i) == '-' {
		i++
	}
	if at(text, i) == '0' {
		i++
	} else {
		i = o.digits(i)
	}
	if at(text, i) == '.' {
		i = o.digits(i + 1)
	}
	if at(text, i)|0x20 == 'e' {
		if i++; at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = o.digits(i)
	}
	return i
}

func (o *Object) digits(start int) int {
	text, i := o.text, start
	for uint(i) < uint(len(text)) && text[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return o.fail(i)
	}
	return i
}

// plainRun skips what needs no closer look in a string, but may stop in the last seven bytes of text.
// The test of i against zero spares a bounds check.
func plainRun(text []byte, i int) int {
	for last := len(text) - 8; i >= 0 && i <= last; i += 8 {
		if marks := swar.Load(text, i).FirstNotInString(); marks != 0 {
			return i + swar.First(marks)
		}
	}
	return i
}

// quoted reads a string whose opening quote is before text[i], or before some of its characters.
func (o *Object) quoted(i int) int {
	text := o.text
	for {
		i = plainRun(text, i)
		switch c := at(text, i); {
		case c == '"':
			return i + 1
		case c == '\\':
			if i = o.escape(i); i < 0 {
				return i
			}
		case c < ' ':
			return o.fail(i)
		case c < utf8.RuneSelf:
			i++
		case !utf8.FullRune(text[i:]):
			return o.fail(len(text))
		default:
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				return o.refuse(Encoding, i)
			}
			i += size
		}
	}
}

func (o *Object) escape(i int) int {
	o.escaped = true
	c := at(o.text, i+1)
	if unescaped[c] != 0 {
		return i + 2
	}
	if c != 'u' {
		return o.fail(i + 1)
	}
	for n := i + 2; n < i+6; n++ {
		if hexDigit(at(o.text, n)) < 0 {
			return o.fail(n)
		}
	}
	return i + 6
}
