package rows

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/match"
	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
)

// CutSized reads a varint length from b, and returns that many bytes and what follows them.
func CutSized(b []byte) (sized, rest []byte) {
	length, n := cell.Uvarint(b)
	return b[n : n+length], b[n+length:]
}

// AppendKeyPart adds one part to a composite key, in such a way that parts cannot run together.
// A key of one part is just its text.
func AppendKeyPart(key, part []byte) []byte {
	return append(binary.AppendUvarint(key, uint64(len(part))), part...)
}

// sizeFrom makes a part of a composite key of what was appended from start on.
func sizeFrom(key []byte, start int) []byte {
	var size [binary.MaxVarintLen64]byte
	return slices.Insert(key, start, binary.AppendUvarint(size[:0], uint64(len(key)-start))...)
}

// AppendCompared appends an event's key in the form that the rows' keys have. Where those are spans, it is a point to set
// beside their [Bounds], and false says that the key's last part is no number or address.
func (f *Facts) AppendCompared(dst, key []byte) ([]byte, bool) {
	parts := len(f.KeyNames)
	for i := range parts {
		part := key
		if parts > 1 {
			part, key = CutSized(key)
		}
		start := len(dst)
		if i == parts-1 && f.Rule.Spans() {
			return match.AppendPoint(dst, part)
		} else if dst = f.Rule.Append(dst, part, i); parts > 1 {
			dst = sizeFrom(dst, start)
		}
	}
	return dst, true
}

// readKey returns the current row's key as it is stored, or nil if a part of it is empty.
func (p *part) readKey() ([]byte, error) {
	rule, text := &p.set.Rule, func(i int) []byte { return delimited.Trim(p.cells[p.keys[i]].Text) }
	key, exact := p.key[:0], len(p.Key)
	if rule.Spans() {
		exact--
	}
	for i := range exact {
		part, start := text(i), len(key)
		if len(part) == 0 {
			return nil, nil
		} else if len(p.keys) == 1 && *rule == (match.Rule{}) {
			return part, nil
		} else if key = rule.Append(key, part, i); len(p.keys) > 1 {
			key = sizeFrom(key, start)
		}
	}
	var err error
	switch p.key = key; {
	case rule.Range:
		err = p.span.SetRange(text(exact), text(exact+1))
	case !rule.CIDR:
		return key, nil
	case len(text(exact)) == 0:
		return nil, nil
	default:
		err = p.span.SetPrefix(text(exact))
	}
	if err != nil {
		return nil, setting.Blame(err, setting.Key, setting.TableNull)
	}
	p.bounds = sizeFrom(append(append(p.bounds[:0], key...), p.span.Low...), 0)
	p.bounds = append(append(append(p.bounds, key...), p.span.High...), 0)
	return p.bounds, nil
}

// Bounds splits the key of a row that is a span. It holds the points from first until before end. Both start with the key's other parts.
func Bounds(key []byte) (first, end []byte) { return CutSized(key) }

// Span returns the other parts of such a key, and its span.
func (f *Facts) Span(key []byte) (others Key, span match.Span) {
	first, end := Bounds(key)
	rest := first
	for range len(f.KeyNames) - 1 {
		var part []byte
		part, rest = CutSized(rest)
		others = append(others, string(part))
	}
	return others, match.Span{Low: rest, High: end[len(first)-len(rest) : len(end)-1]}
}

// Spell returns a row's key for a person.
func (f *Facts) Spell(key []byte) Key {
	if !f.Rule.Spans() {
		return SplitKey(key, len(f.KeyNames))
	}
	others, span := f.Span(key)
	return append(others, span.String())
}

// Key is a key split into its parts, for messages and for trying other spellings.
type Key []string

// SplitKey splits a key that has the given number of parts.
func SplitKey(key []byte, parts int) Key {
	if parts == 1 {
		return Key{string(key)}
	}
	split := make(Key, parts)
	for i := range split {
		var part []byte
		part, key = CutSized(key)
		split[i] = string(part)
	}
	return split
}

// Bytes returns the key as the table is searched for it.
func (k Key) Bytes() []byte {
	if len(k) == 1 {
		return []byte(k[0])
	}
	var key []byte
	for _, part := range k {
		key = AppendKeyPart(key, []byte(part))
	}
	return key
}

// String quotes each part, cut short if it is long. It is safe for a terminal.
func (k Key) String() string {
	const longest = 60
	quoted := make([]string, len(k))
	for i, part := range k {
		if len(part) > longest {
			part = strings.ToValidUTF8(part[:longest], "") + "..."
		}
		quoted[i] = strconv.Quote(part)
	}
	return strings.Join(quoted, "+")
}
