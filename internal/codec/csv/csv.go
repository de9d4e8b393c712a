// Package csv is the codec of events that are one delimited record each. Their results are CSV, tuples or JSON.
package csv

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"unicode/utf8"

	"github.com/dustin/go-humanize/english"

	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/codec/json"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

// Output is the format of the results.
type Output string

// The outputs. AsItCame is CSV with the events' own separator.
const (
	AsItCame Output = ""
	JSON     Output = "json"
	CSV      Output = "csv"
	Tuple    Output = "tuple"
)

// ErrNotCSV refuses the outputs CSV and Tuple for other events.
var ErrNotCSV = fmt.Errorf("JSON events give only JSON; if the events are CSV, set %s", setting.EventColumns.Flag())

// Codec is a [codec.Codec].
type Codec struct {
	// Columns name the events' fields. If it is nil, a file's header does: the first row that has all of Wanted.
	Columns *delimited.Header
	Wanted  []string
	Output  Output
	Log     *slog.Logger

	fileLayout atomic.Pointer[layout]
}

// layout is how the events are written.
type layout struct {
	columns   *delimited.Header
	separator byte
	// hasHeader says that the events come from a file with a header, whose rows may end in empty fields.
	hasHeader bool
	// subject is how errors refer to the events.
	subject string
}

// layout returns the layout that was found in the source file, or else the one that the settings give.
func (c *Codec) layout() *layout {
	return cmp.Or(c.fileLayout.Load(), &layout{columns: c.Columns, separator: ',', subject: "the events"})
}

// Check looks for the field among the columns, once they are known.
func (c *Codec) Check(field codec.Field) error {
	l := c.layout()
	if l.columns == nil {
		return nil
	}
	names, name := l.columns.Names, field.Column()
	if i := delimited.Index(names, name); i < 0 && field.Array() != nil {
		return fmt.Errorf("%s have no column %q, and CSV has no arrays", l.subject, name)
	} else if i < 0 {
		return fmt.Errorf("%s have no column %q; they have %s", l.subject, name, delimited.List(names))
	} else if delimited.Index(names[i+1:], name) >= 0 {
		return fmt.Errorf("%s have two columns named %q", l.subject, name)
	}
	return nil
}

// Plan reads the events as JSON if nothing has named their columns, as when a dead-letter file is called dead.csv.
func (c *Codec) Plan(fields []codec.Field, additions []codec.Addition) (codec.Plan, error) {
	p := &plan{layout: *c.layout(), output: c.Output, additions: additions, outSeparator: ',', inOrder: true}
	switch {
	case p.columns != nil:
	case c.Output == CSV || c.Output == Tuple:
		return nil, fmt.Errorf("%s: %w", setting.OutputFormat.Flag(), ErrNotCSV)
	default:
		return json.Codec{}.Plan(fields, additions)
	}
	for _, field := range fields {
		p.places = append(p.places, delimited.Index(p.columns.Names, field.Column()))
	}
	for _, addition := range additions {
		for n, column := range addition.Columns {
			p.inOrder = p.inOrder && column.Cell == n
		}
	}
	switch c.Output {
	case JSON:
		return p, p.compileJSON()
	case AsItCame:
		p.outSeparator = p.separator
	}
	return p, nil
}

type plan struct {
	layout
	places       []int // by field: its column
	output       Output
	additions    []codec.Addition
	outSeparator byte
	// inOrder says that each addition's columns are the first cells of its rows.
	inOrder bool

	// For JSON results: the event's own columns, the added fields, and for each of those the column of the same name, or -1.
	own     []json.Member
	added   []json.Added
	clashes []int
}

func (p *plan) NewEvent() codec.Event { return &event{plan: p} }

type event struct {
	*plan
	record delimited.Record
}

func (e *event) Parse(_ context.Context, m *pipeline.Message) error {
	r, body := &e.record, bytes.TrimPrefix(m.Body, []byte(delimited.BOM))
	if len(m.Body) == 0 || m.Body[0] == 0 {
		if fault := codec.Unreadable(m); fault != nil {
			return fault
		}
	}
	if err := r.Parse(body, e.separator); err != nil {
		return codec.Malformed("%v", err)
	}
	switch got, want := len(r.Fields), len(e.columns.Names); {
	case len(r.Raw) < len(body) && len(bytes.Trim(body[len(r.Raw):], "\r\n")) > 0:
		return codec.Malformed("the event has more than one line of CSV")
	case !r.Plain && !utf8.Valid(r.Raw):
		return codec.Malformed("the text is not in the encoding UTF-8")
	case got == want || got > want && e.columns.Open || e.hasHeader && e.columns.Fits(r):
		return nil
	case e.hasHeader:
		return codec.Malformed("%s, but the header has %d", english.Plural(got, "field", ""), want)
	case got > want:
		return codec.Malformed("%d fields, but %s names %d (end the list with ... to leave further fields out)", got, setting.EventColumns.Flag(), want)
	default:
		return codec.Malformed("%s, but %s names %d", english.Plural(got, "field", ""), setting.EventColumns.Flag(), want)
	}
}

func (e *event) Value(field int) ([]byte, *pipeline.Fault) {
	return delimited.Trim(e.record.Fields[e.places[field]]), nil
}

func (e *event) Fields(n int) (fields []codec.Named) {
	for i, name := range e.columns.Names[:min(n, len(e.columns.Names))] {
		fields = append(fields, codec.Named{Name: name, Value: string(delimited.Trim(e.record.Fields[i]))})
	}
	return fields
}

// Elements is never called, since CSV has no arrays.
func (e *event) Elements(dst [][]byte, _ int) ([][]byte, bool, *pipeline.Fault) {
	return dst, false, nil
}

func (e *event) Release() {
	e.record.Raw = nil
	clear(e.record.Fields[:cap(e.record.Fields)])
}
