package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
)

// longestFooter is how many rows may follow a short one for a footer to be suggested.
const longestFooter = 20

var (
	errEncoding   = setting.TableEncoding.Errorf("the text is not valid in its encoding: name the right one, such as windows-1252")
	errHasFooter  = setting.TableFooter.Errorf("only delimited text can have a footer")
	errHiddenRows = errors.New("each of its lines looks like a row")
)

// validText checks text. A decoder turns what it cannot read into U+FFFD, so in decoded text that is a fault.
func validText(text []byte, decoded bool) bool {
	if decoded {
		return !bytes.Contains(text, []byte("\ufffd"))
	}
	return utf8.Valid(text)
}

type delimitedReader struct {
	*part
	rows    *delimited.Rows
	header  delimited.Header
	places  []int // by field: its place in cells, or -1
	decoded bool
	warned  bool // of a stray quote
}

func (p *part) readDelimited(text io.Reader, decoded bool) (err error) {
	in := delimited.NewReader(text, maxRow)
	in.Dialect = delimited.Dialect{Delimiter: p.Separator, Comments: true}
	if p.Quoting != nil {
		in.Quoting = *p.Quoting
	}
	r := &delimitedReader{part: p, decoded: decoded}
	if r.header, err = p.findHeader(in, decoded); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if r.places, err = p.begin(r.header.Names); err != nil {
		return err
	}
	r.rows = in.Rows(&r.header)
	r.rows.KeepRepeats = len(r.places) == 1 && slices.Contains(p.keys, r.places[0]) // ID may well be in a list headed id
	if p.Header == nil {
		if err := r.check(nil); err != nil { // a stray quote in the header can hide rows too
			return err
		}
	}
	if p.Footer > 0 {
		return r.readAboveFooter()
	}
	for rows := r.rows; ; {
		if err := rows.Next(); err != nil && errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(rows.Fields) != len(r.places) || !rows.Plain && (rows.LastLine() > rows.Line || !validText(rows.Raw, decoded)) {
			if err = r.check(err); err != nil {
				return r.suggestFooter(err)
			}
		}
		for i, place := range r.places {
			if place < 0 {
				continue
			}
			if c, text := &p.cells[place], delimited.Trim(rows.Fields[i]); rows.Plain && len(text) > 0 && len(p.Nulls) == 0 {
				c.Text, c.Kind = text, cell.Plain // the usual case, without two calls
			} else {
				*c = p.untypedText(text, rows.Plain)
			}
		}
		if _, err := p.add(); err != nil {
			return delimited.AtLine(rows.Line, err)
		}
	}
}

// shortRowError is the fault of a row with too few fields.
type shortRowError struct{ error }

func (e shortRowError) Unwrap() error { return e.error }

// check returns the fault of the row that was just read, given the error of reading it.
func (r *delimitedReader) check(read error) error {
	rows := r.rows
	switch {
	case read == nil:
	case !delimited.IsSyntax(read), errors.Is(read, delimited.ErrTooWide):
		return read
	case r.Quoting != nil:
		return setting.Blame(read, setting.TableQuoting)
	default:
		return setting.TableQuoting.Errorf(`%w: set the quoting to none if quotes are only text, or to backslash if they are escaped as \"`, read)
	}
	var err error
	switch {
	case !rows.Plain && !validText(rows.Raw, r.decoded):
		err = errEncoding
	case !r.header.Fits(&rows.Record):
		err = r.wrongWidth()
	case rows.LastLine() > rows.Line && r.Quoting == nil && rows.HidesRows(&r.header):
		err = r.strayQuote()
	}
	if err != nil {
		return delimited.AtLine(rows.Line, err)
	}
	return nil
}

func (r *delimitedReader) wrongWidth() error {
	got, want := len(r.rows.Fields), len(r.header.Names)
	err := fmt.Errorf("%s, but the header has %d", english.Plural(got, "field", ""), want)
	if r.Header != nil {
		err = setting.TableColumns.Errorf("%s, but the list of columns has %d", english.Plural(got, "field", ""), want)
	}
	switch {
	case r.rows.LastLine() > r.rows.Line:
		return setting.TableQuoting.Errorf("%w, in a row whose quotes span lines: set the quoting to none if quotes are only text", err)
	case r.Quoting == nil && bytes.Contains(r.rows.Raw, []byte(`\"`)):
		return setting.TableQuoting.Errorf(`%w: set the quoting to backslash if quotes are escaped as \"`, err)
	case got < want:
		return shortRowError{err}
	case want == 1 && r.Separator == "":
		return setting.TableSeparator.Errorf("%w: if the cells hold this character, name another as the separator", err)
	}
	return err
}

// strayQuote refuses a row that seems to have swallowed others. Between commas or semicolons it may be an address, so it only warns.
func (r *delimitedReader) strayQuote() error {
	rows := r.rows
	found := fmt.Errorf("a quoted cell runs on to line %d, and %w", rows.LastLine(), errHiddenRows)
	const ifMeant = "or to standard if the cell is meant so"
	switch {
	case bytes.Contains(rows.Raw, []byte(`\"`)):
		return setting.TableQuoting.Errorf(`%w: set the quoting to backslash if quotes are escaped as \", as Spark does, %s`, found, ifMeant)
	case rows.Separator == '\t' || rows.Separator == '|':
		return setting.TableQuoting.Errorf("%w: set the quoting to none if quotes are only text, %s", found, ifMeant)
	case !r.warned:
		r.warned = true
		r.warn("in line %d %s: set %s to none if quotes are only text, %s", rows.Line, found, r.Scope.Spell(setting.TableQuoting), ifMeant)
	}
	return nil
}

// suggestFooter adds advice to the fault of a short row, if the file soon ends, and with a row that does not fit either.
func (r *delimitedReader) suggestFooter(fault error) error {
	if _, short := errors.AsType[shortRowError](fault); !short {
		return fault
	}
	fits := false
	for range longestFooter {
		err := r.rows.Next()
		if errors.Is(err, io.EOF) && !fits {
			names := []setting.Name{setting.TableFooter}
			if r.Header != nil {
				names = append(names, setting.TableColumns)
			}
			return setting.Blame(fmt.Errorf("%w: the file is cut short, or ends in a footer that must be left out", fault), names...)
		} else if err != nil && !delimited.IsSyntax(err) {
			break
		}
		fits = err == nil && r.header.Fits(&r.rows.Record)
	}
	return fault
}

// heldRow is a copy of a row that may turn out to be in the footer.
type heldRow struct {
	line   int
	fields [][]byte
	text   []byte
	fault  error
}

// readAboveFooter stores each row only once as many have followed it as the footer has. Those may be of any form.
func (r *delimitedReader) readAboveFooter() error {
	var held []heldRow // a ring
	for n := 0; ; n++ {
		read := r.rows.Next()
		if errors.Is(read, io.EOF) {
			return r.checkFooter(held)
		} else if read != nil && !delimited.IsSyntax(read) {
			return read
		}
		if n < r.Footer {
			held = append(held, heldRow{})
		}
		row := &held[n%r.Footer]
		if n >= r.Footer {
			if err := r.addHeld(row); err != nil {
				return err
			}
		}
		// With room for the whole row, text does not move while fields are cut from it.
		*row = heldRow{r.rows.Line, row.fields[:0], slices.Grow(row.text[:0], len(r.rows.Raw)), r.check(read)}
		for _, field := range r.rows.Fields {
			row.text = append(row.text, field...)
			row.fields = append(row.fields, row.text[len(row.text)-len(field):])
		}
	}
}

func (r *delimitedReader) addHeld(row *heldRow) error {
	if row.fault != nil {
		return r.suggestFooter(row.fault)
	}
	for i, place := range r.places {
		if place >= 0 {
			r.cells[place] = r.untypedText(row.fields[i], false)
		}
	}
	if _, err := r.add(); err != nil {
		return delimited.AtLine(row.line, err)
	}
	return nil
}

// checkFooter sees that the footer takes in no good row unnoticed: by a stray quote, or because the user counted the comments below it.
func (r *delimitedReader) checkFooter(footer []heldRow) error {
	for _, row := range footer {
		if errors.Is(row.fault, errHiddenRows) {
			return row.fault
		}
	}
	if i := slices.IndexFunc(footer, func(row heldRow) bool { return row.fault == nil && row.line < r.rows.LastComment }); i >= 0 {
		r.warn("line %d is left out by %s, which does not count the comments below it", footer[i].line, r.Scope.Spell(setting.TableFooter))
	}
	return nil
}
