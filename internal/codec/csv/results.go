package csv

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/codec/json"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

func (e *event) Append(dst []byte, rows []cell.Row) ([]byte, *pipeline.Fault) {
	switch e.output {
	case JSON:
		return e.appendJSON(dst, rows)
	case Tuple:
		return append(e.appendRecord(append(dst, '('), rows), ')'), nil
	}
	return e.appendRecord(dst, rows), nil
}

// appendRecord appends the event's fields and then the added columns. It copies the event's bytes if they need no change.
func (e *event) appendRecord(dst []byte, rows []cell.Row) []byte {
	r, width, separator := &e.record, len(e.columns.Names), e.outSeparator
	if len(r.Fields) == width && separator == e.separator && (!r.Quoted || e.output != Tuple) {
		dst = append(dst, r.Raw...)
	} else {
		for _, field := range r.Fields[:width] {
			dst = append(e.appendField(dst, field), separator)
		}
		dst = dst[:len(dst)-1]
	}
	for i, row := range rows {
		if e.inOrder && separator == ',' {
			var done bool
			if dst, done = row.AppendPlain(dst, len(e.additions[i].Columns)); done {
				continue
			}
		}
		rest := row
		for n, column := range e.additions[i].Columns {
			var value cell.Value
			if value, rest = rest.Next(); column.Cell != n {
				value = row.At(column.Cell)
			}
			if dst = append(dst, separator); value.Kind == cell.Plain && separator == ',' {
				dst = append(dst, value.Text...)
			} else {
				dst = e.appendField(dst, value.Text)
			}
		}
	}
	return dst
}

func (p *plan) appendField(dst, field []byte) []byte {
	if p.output == Tuple {
		return append(dst, field...)
	}
	return delimited.AppendField(dst, field, p.outSeparator)
}

// names returns the columns of the results. An added column whose name is taken gets INTO_ in front, as often as needed.
func (p *plan) names() []string {
	names := slices.Clone(p.columns.Names)
	for _, addition := range p.additions {
		prefix := addition.Into
		if prefix == codec.Merge {
			prefix = codec.DefaultInto
		}
		for _, name := range codec.Names(addition.Columns) {
			for delimited.Index(names, name) >= 0 {
				name = prefix + "_" + name
			}
			names = append(names, name)
		}
	}
	return names
}

func (p *plan) Header() (line []byte) {
	if !p.hasHeader || p.output == Tuple || p.output == JSON {
		return nil
	}
	for _, name := range p.names() {
		line = append(p.appendField(line, []byte(name)), p.outSeparator)
	}
	return line[:len(line)-1]
}

func (p *plan) String() string {
	switch p.output {
	case JSON:
		var own []string
		for _, member := range p.own {
			own = append(own, member.Name)
		}
		return json.Describe(delimited.List(own), p.added)
	case Tuple:
		return "tuples of " + delimited.List(p.names())
	}
	return "CSV with the columns " + delimited.List(p.names())
}

// compileJSON prepares a JSON member for each of the event's columns. An added field replaces a column of the same name.
func (p *plan) compileJSON() (err error) {
	if p.added, err = json.Compile(p.additions); err != nil {
		return err
	}
	p.clashes = slices.Repeat([]int{-1}, len(p.added))
	for i, name := range p.columns.Names {
		if name == "" {
			name = "column_" + strconv.Itoa(i+1)
			for slices.Contains(p.columns.Names, name) || json.Find(p.added, name) >= 0 {
				name += "_"
			}
		} else if slices.Contains(p.columns.Names[:i], name) {
			return fmt.Errorf("%s have two columns named %q, which JSON cannot hold: rename one", p.subject, name)
		}
		if n := json.Find(p.added, name); n >= 0 {
			p.clashes[n] = i
		} else {
			p.own = append(p.own, json.NewMember(codec.Column{Name: name, Cell: i}))
		}
	}
	return nil
}

func (e *event) appendJSON(dst []byte, rows []cell.Row) ([]byte, *pipeline.Fault) {
	fields, kind := e.record.Fields, cell.Text
	if e.record.Plain {
		kind = cell.Plain
	}
	dst = append(dst, '{')
	for i := range e.own {
		dst = append(json.AppendCell(append(dst, e.own[i].Label...), cell.Value{Text: fields[e.own[i].Cell], Kind: kind}), ',')
	}
	for i, clash := range e.clashes {
		a := &e.added[i]
		if clash >= 0 && len(fields[clash]) > 0 {
			return dst, a.Collision
		}
		dst = append(a.AppendValue(append(dst, a.Label...), rows), ',')
	}
	return json.CloseObject(dst), nil
}
