// Package cell is the form of a table's row in memory. An index holds such rows, and a codec writes them out.
package cell

import "encoding/binary"

// Kind says how a value is written out.
type Kind uint8

// The kinds of value.
const (
	Null    Kind = iota
	Plain        // text that needs no quoting between commas and no escaping in JSON
	Text         // any other text
	Literal      // JSON that is not a string: a number, a boolean, an array or an object
)

// KindBits is how many of a Head's low bits hold the Kind.
const KindBits = 2

// Value is the content of one cell.
type Value struct {
	Text []byte
	Kind Kind
}

// Head returns the number that stands before the value's text in a Row.
func (v Value) Head() uint64 { return uint64(len(v.Text))<<KindBits | uint64(v.Kind) }

// Row is the selected cells of a row, each a varint of its Head and then its text. Nulls at the end may be left off.
type Row []byte

// Next returns the first cell and the rest.
func (r Row) Next() (Value, Row) {
	if len(r) == 0 {
		return Value{}, nil
	}
	head, n := Uvarint(r)
	end := n + head>>KindBits
	return Value{r[n:end], Kind(head & (1<<KindBits - 1))}, r[end:]
}

// Append adds a cell.
func (r Row) Append(v Value) Row { return append(binary.AppendUvarint(r, v.Head()), v.Text...) }

// AppendPlain appends the first n cells, each after a comma, if all are Plain and short. That takes one copy, as the commas replace the heads.
func (r Row) AppendPlain(dst []byte, n int) (_ []byte, ok bool) {
	start, at := len(dst), 0
	dst = append(dst, r...)
	for copied := dst[start:]; n > 0; n-- {
		if at >= len(r) || r[at]&(0x80|(1<<KindBits-1)) != byte(Plain) {
			return dst[:start], false
		}
		copied[at], at = ',', at+1+int(r[at]>>KindBits)
	}
	return dst[:start+at], true
}

// At returns the cell of one column.
func (r Row) At(column int) Value {
	value, rest := r.Next()
	for range column {
		value, rest = rest.Next()
	}
	return value
}

// Uvarint is binary.Uvarint without its checks, so that Next is inlined. It is only for bytes that this process wrote.
func Uvarint(b []byte) (value, size int) {
	for shift := 0; ; shift += 7 {
		c := b[size]
		value |= int(c&0x7f) << shift
		if size++; c < 0x80 {
			return value, size
		}
	}
}
