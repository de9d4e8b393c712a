// Package delimited reads and writes CSV and its kin, as people save them.
// Unlike encoding/csv it allocates nothing for a record, keeps the record's own
// bytes, and can go on after a broken one.
package delimited

import (
	"bytes"
	"fmt"
	"math/bits"
	"unicode/utf8"

	"github.com/lakejoin/lakejoin/internal/scan/swar"
)

// MaxFields is the most fields that a record may have.
const MaxFields = 20_000

// SyntaxError is a fault of one record. It never quotes the record.
type SyntaxError string

func (e SyntaxError) Error() string { return string(e) }

const (
	errOpenQuote  SyntaxError = "a quoted field is never closed"
	errAfterQuote SyntaxError = `text follows a closing quote (a quote inside a quoted field is written "")`
	errBackslash  SyntaxError = `a quote is escaped as \" and not as "", which is how Spark writes unless its option escape is a quote`

	errAfterEscaped SyntaxError = `text follows a closing quote (a quote inside a quoted field is written \")`

	errOpenBackslash = errOpenQuote + ", perhaps because " + errBackslash
)

// ErrTooWide is the fault of a record with too many fields.
var ErrTooWide = SyntaxError(fmt.Sprintf("more than %d fields, which is the limit of columns", MaxFields))

// Record is one row. Its slices point into the parsed text or its own buffer,
// and last until it is parsed into again.
type Record struct {
	// Raw is the record as it was written, without its line end.
	Raw []byte
	// Fields are unquoted, and not trimmed.
	Fields [][]byte
	// Plain, if true, says that every field passes [IsPlain]. They may do so even if it is false.
	Plain bool
	// Quoted reports whether some field was in quotes.
	Quoted bool

	unquoted []byte
	Dialect
}

// Parse reads the first record of text, which ends at an LF or CR outside
// quotes. A quote opens a field only at its start, spaces aside; elsewhere it is text.
func (r *Record) Parse(text []byte, separator byte) error {
	if separator >= utf8.RuneSelf {
		return r.parseWide(text)
	}
	fields, separators := r.Fields[:0], swar.Repeat(separator)
	r.unquoted, r.Plain, r.Quoted = r.unquoted[:0], true, false
	for start, block := 0, 0; ; block += swar.Block {
		for marks := swar.NotInField(text, block, separators); marks != 0; marks &= marks - 1 {
			i := block + bits.TrailingZeros64(marks)
			switch {
			case endsField(text, i, separator):
				fields = append(fields, text[start:i])
			case text[i] == '"' && r.Quoting != None && onlySpaces(text[start:i]):
				field, end, err := r.unquote(text, i+1, separator)
				if err != nil {
					return err
				}
				fields, r.Plain, r.Quoted = append(fields, field), r.Plain && IsPlain(field), true
				if i, marks = end, marks>>(end-block)<<(end-block); marks == 0 {
					block = end + 1 - swar.Block // the field ended past this block, so the next starts after it
				}
			default:
				r.Plain = false
				continue
			}
			if i == len(text) || text[i] != separator {
				r.Raw, r.Fields = text[:i], fields
				return nil
			}
			if len(fields) == MaxFields {
				return ErrTooWide
			}
			start = i + 1
		}
	}
}

func endsField(text []byte, i int, separator byte) bool {
	return i == len(text) || text[i] == separator || text[i] == '\n' || text[i] == '\r'
}

// onlySpaces looks from the end, so that a field full of quotes is not rescanned for each.
func onlySpaces(text []byte) bool { return len(text) == 0 || len(bytes.TrimRight(text, " ")) == 0 }

// skipPadding returns where the spaces end that follow a closing quote.
func skipPadding(text []byte, i int, separator byte) int {
	for i < len(text) && text[i] == ' ' && separator != ' ' {
		i++
	}
	return i
}

// unquote reads the field whose opening quote is just before text[i], and returns where it ends.
func (r *Record) unquote(text []byte, i int, separator byte) (field []byte, end int, err error) {
	if r.Quoting == Backslash {
		return r.unescape(text, i, separator)
	}
	opened, first := i, len(r.unquoted)
	for {
		n := bytes.IndexByte(text[i:], '"')
		if n < 0 {
			if bytes.Contains(text[opened:i], []byte(`\"`)) {
				return nil, 0, errOpenBackslash
			}
			return nil, 0, errOpenQuote
		}
		field, i = text[i:i+n], i+n+1
		if i == len(text) || text[i] != '"' {
			break
		}
		r.unquoted = append(append(r.unquoted, field...), '"')
		i++
	}
	if len(r.unquoted) > first {
		r.unquoted = append(r.unquoted, field...)
		field = r.unquoted[first:]
	}
	switch i = skipPadding(text, i, separator); {
	case endsField(text, i, separator):
		return field, i, nil
	case bytes.Contains(text[opened:i], []byte(`\"`)):
		return nil, 0, errBackslash
	}
	return nil, 0, errAfterQuote
}

// Blank reports whether the record holds nothing but separators and spaces.
func (r *Record) Blank() bool { return allBlank(r.Fields) }

func allBlank(fields [][]byte) bool {
	for _, field := range fields {
		if len(Trim(field)) > 0 {
			return false
		}
	}
	return true
}

// Trim is bytes.TrimSpace, but quick where there is nothing to trim.
func Trim(field []byte) []byte {
	if n := len(field); n > 0 && field[0]-'!' <= '~'-'!' && field[n-1]-'!' <= '~'-'!' {
		return field
	}
	return bytes.TrimSpace(field)
}

// IsPlain reports whether text is printable ASCII that can go as it is both
// between commas and into a JSON string.
func IsPlain(text []byte) bool {
	comma, i := swar.Repeat(','), 0
	for ; i+8 <= len(text); i += 8 {
		if swar.Load(text, i).NotInField(comma) != 0 {
			return false
		}
	}
	return i+swar.First(swar.LoadEnd(text, i).NotInField(comma)) == len(text)
}

// AppendField appends field, in quotes if it needs them.
func AppendField(dst, field []byte, separator byte) []byte {
	if bytes.IndexByte(field, separator) < 0 && !bytes.ContainsAny(field, "\"\r\n") {
		return append(dst, field...)
	}
	dst = append(dst, '"')
	for _, c := range field {
		if c == '"' {
			dst = append(dst, '"')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}
