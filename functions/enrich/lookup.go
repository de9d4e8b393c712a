package enrich

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/rows"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/timestamp"
	"github.com/lakejoin/lakejoin/internal/blob"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

// maxKeys bounds an event's composite keys, in which a long part from outside an array stands once for each element.
const maxKeys = 4 << 20

var errLongKeys = &pipeline.Fault{Reason: pipeline.TooLarge, Detail: fmt.Sprintf("the keys of the event's elements take over %d MiB, which is the limit", maxKeys>>20)}

// found is what one table is asked for a group of events, and what it answers.
type found struct {
	lookups []index.Lookup
	events  []lookupRange
}

// lookupRange is an event's lookups, from first until before end: one, or one for each element of an array.
type lookupRange struct {
	first, end int
	inArray    bool
}

// waits stands in an event's output until its rows have been read.
var waits = new(pipeline.Fault)

func (f *found) of(event int) []index.Lookup {
	return f.lookups[f.events[event].first:f.events[event].end]
}

// subject is what one lookup is for: an event of the group, or an element in it.
type subject struct {
	message        *pipeline.Message
	event, element int
	// values are the element's, as [codec.Event.Elements] gives them.
	values [][]byte
}

func (w *worker) lookUp(ctx context.Context, batch *pipeline.Batch, join int) error {
	j, f, p := w.step.joins[join], &w.found[join], &w.plan.joins[join]
	f.lookups, f.events = f.lookups[:0], slices.Grow(f.events[:0], len(w.places))[:len(w.places)]
	for i, place := range w.places {
		e, out := &f.events[i], &batch.Out[place]
		switch e.first, e.inArray = len(f.lookups), false; {
		case out.Fault != nil:
		case p.keyField >= 0:
			f.lookups = append(f.lookups, index.Lookup{})
			l := &f.lookups[e.first]
			l.NoWait = w.noWait
			l.Key, out.Fault = w.events[i].Value(p.keyField)
		case p.width == 0:
			out.Fault = w.addLookup(join, &subject{message: &batch.In[place], event: i})
		default:
			out.Fault = w.addElements(join, &subject{message: &batch.In[place], event: i})
		}
		if out.Fault != nil {
			f.lookups = f.lookups[:e.first]
		}
		e.end = len(f.lookups)
	}
	if err := w.versions[join].Find(ctx, f.lookups); err != nil {
		if errors.Is(err, blob.ErrChanged) {
			j.cache.Gone(w.versions[join])
		}
		return j.scope.Annotate(err, setting.Table)
	}
	for i := 0; i < len(w.places) && p.prebuilt; i++ {
		if slices.ContainsFunc(f.of(i), func(l index.Lookup) bool { return l.Result == index.Pending }) {
			batch.Out[w.places[i]].Fault = waits
		}
	}
	return nil
}

// record notes the group's lookups for the tallies. It puts aside the events that wait, whose lookups are made again.
func (w *worker) record(batch *pipeline.Batch) {
	for join, j := range w.step.joins {
		f, uncounted := &w.found[join], &w.uncounted[join]
		uncounted.Load = w.versions[join].Load
		for i, place := range w.places {
			lookups := f.of(i)
			if batch.Out[place].Fault == waits {
				if w.waitingLookups += len(lookups); join == 0 {
					w.waiting = append(w.waiting, place)
				}
				continue
			}
			for n := range lookups {
				if l := &lookups[n]; l.Result == index.Hit {
					uncounted.AddHit(place)
				} else {
					j.tally.AddMiss(uncounted, place, l, w.events[i])
				}
			}
		}
	}
}

// addElements adds a lookup for each element of an event's array.
func (w *worker) addElements(join int, s *subject) (fault *pipeline.Fault) {
	f, width := &w.found[join], w.plan.joins[join].width
	w.values, f.events[s.event].inArray, fault = w.events[s.event].Elements(w.values[:0], join)
	for start := len(w.keys); fault == nil && s.element*width < len(w.values); s.element++ {
		s.values = w.values[s.element*width:]
		if fault = w.addLookup(join, s); s.element > 0 && len(w.keys)-start > maxKeys {
			fault = errLongKeys
		}
	}
	clear(w.values)
	return fault
}

// addLookup adds one with its key and time. The key is empty if any part of it is.
func (w *worker) addLookup(join int, s *subject) (fault *pipeline.Fault) {
	j, f, inputs := w.step.joins[join], &w.found[join], w.plan.joins[join].inputs
	f.lookups = append(f.lookups, index.Lookup{})
	l, start := &f.lookups[len(f.lookups)-1], len(w.keys)
	l.NoWait = w.noWait
	for n := range j.key {
		if l.Key, fault = w.value(&inputs[n], s); len(l.Key) == 0 {
			return fault
		}
		if len(j.key) > 1 {
			w.keys = rows.AppendKeyPart(w.keys, l.Key)
			l.Key = w.keys[start:]
		}
	}
	if len(inputs) == len(j.key) {
		return nil
	}
	asOf := &inputs[len(j.key)]
	if earlier := w.earlier(asOf, s); earlier != nil && earlier.Result != index.Hit {
		l.Key = nil
		return nil
	}
	text, fault := w.value(asOf, s)
	if fault != nil {
		return fault
	}
	at := timestamp.Time(s.message.Time.UnixMicro())
	if asOf.attribute != "timestamp" || len(text) > 0 || s.message.Time.IsZero() {
		at, fault = j.clock.read(text, w.plan.joins[join].smallTimes, w.step.logsMisses)
	}
	if l.Time = at; w.plan.joins[join].smallTimes && at >= timestamp.Year1974 {
		return j.clock.unlikeUnits()
	}
	return fault
}

// earlier returns the lookup of the earlier join that supplies an input. It is nil if none does, or if that gave a list.
func (w *worker) earlier(in *input, s *subject) *index.Lookup {
	if in.join < 0 {
		return nil
	}
	f := &w.found[in.join]
	switch lookups := f.of(s.event); {
	case !f.events[s.event].inArray:
		return &lookups[0]
	case w.step.joins[in.join].home() != nil && s.element < len(lookups):
		return &lookups[s.element]
	}
	return nil
}

// missedEarlier reports whether a lookup lacks its key because an earlier table had no row, and not because the event had no key.
func (w *worker) missedEarlier(join int, s *subject) bool {
	return slices.ContainsFunc(w.plan.joins[join].inputs, func(in input) bool {
		l := w.earlier(&in, s)
		return l != nil && l.Result != index.Hit && (l.Result != index.NoKey || w.missedEarlier(in.join, s))
	})
}

func (w *worker) value(in *input, s *subject) ([]byte, *pipeline.Fault) {
	switch m := s.message; {
	case in.join >= 0:
		if l := w.earlier(in, s); l != nil {
			return delimited.Trim(l.Row.At(in.place).Text), nil
		}
		return nil, codec.Malformed("%q is in a list of results, so it is not one value (see %s)", in.Name, in.flag.Flag())
	case in.inElement:
		return s.values[in.place], nil
	case in.attribute == "":
		return w.events[s.event].Value(in.place)
	case in.attribute == "key" && m.Key != nil:
		if in.inKey != nil && codec.Framed(&w.recordKeys[s.event].asBody, codec.KeySchemaHeader) {
			return w.recordKeys[s.event].value(in.place)
		}
		return delimited.Trim(m.Key), nil
	}
	value, found := s.message.Attribute(in.attribute)
	if !found && in.inKey != nil {
		return w.recordKeys[s.event].value(in.place)
	}
	return delimited.Trim(value), nil
}
