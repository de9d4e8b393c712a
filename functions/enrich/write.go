package enrich

import (
	"fmt"
	"slices"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/rows"
	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/scan/delimited"
	"github.com/lakejoin/lakejoin/shared/pipeline"
)

var errLongLists = &pipeline.Fault{Reason: pipeline.TooLarge, Detail: fmt.Sprintf("the rows for the event would take over %d MiB, which is the limit", maxEvent>>20)}

// write makes the group's results. Once they reach the limit it cuts the batch short.
func (w *worker) write(batch *pipeline.Batch) {
	scratch := batch.Scratch
	if scratch == nil {
		scratch = []byte{} // a Protobuf result may be empty, and must not look like a tombstone
	}
	for i, place := range w.places {
		out := &batch.Out[place]
		if len(scratch) >= w.scratchLimit {
			batch.Out = batch.Out[:place]
			break
		}
		if out.Fault != nil || !w.setRows(i, out) {
			continue
		}
		start := len(scratch)
		if scratch, out.Fault = w.events[i].Append(scratch, w.rows); out.Fault != nil {
			scratch = scratch[:start]
			continue
		}
		if out.Body = slices.Clip(scratch[start:]); w.plan.outputKey != nil {
			scratch = w.rekey(scratch, &subject{message: &batch.In[place], event: i}, out)
		}
	}
	batch.Scratch = scratch
}

// setRows sets w.rows for an event of the group. It returns false if the event gives no result, and then says so in out.
func (w *worker) setRows(event int, out *pipeline.Output) bool {
	w.lists, w.listsSize = w.lists[:0], 0
	for join := range w.found {
		f := &w.found[join]
		if e := &f.events[event]; e.inArray || w.plan.joins[join].many {
			w.rows[join] = w.listFor(join, event, out)
		} else if w.rows[join] = f.lookups[e.first].Row; w.rows[join] == nil {
			w.rows[join] = w.applyPolicy(join, &subject{event: event}, out)
		}
	}
	return out.Fault == nil && !out.Drop
}

// listFor returns a [cell.List] of a key's rows, or of the answers for an array's elements. It refuses lists that grow too long.
func (w *worker) listFor(join, event int, out *pipeline.Output) (row cell.Row) {
	f, start := &w.found[join], len(w.lists)
	inArray, lookups := f.events[event].inArray, f.of(event)
	for element := range lookups {
		if row = lookups[element].Row; row == nil {
			row = w.applyPolicy(join, &subject{event: event, element: element}, out)
		}
		if w.listsSize += w.plan.joins[join].sizeOf(row); w.listsSize > maxEvent && out.Fault == nil {
			out.Fault = errLongLists
		} else if inArray && out.Fault == nil {
			w.lists = w.lists.Append(row)
		}
	}
	if inArray {
		return cell.Row(w.lists[start:])
	}
	return row
}

// applyPolicy deals with a miss, and returns what stands in for the row. The first dead letter stands, and beats a drop.
func (w *worker) applyPolicy(join int, s *subject, out *pipeline.Output) cell.Row {
	j, l := w.step.joins[join], &w.found[join].of(s.event)[s.element]
	policies := j.onMiss
	if l.Result == index.NoKey && j.onNoKey != j.onMiss && !w.missedEarlier(join, s) {
		policies = j.onNoKey
	}
	chosen := policies.usual
	if out.ReplayedMiss {
		chosen = policies.replayed
	}
	if out.Drop = out.Drop || chosen == drop; chosen != deadLetter || out.Fault != nil {
		return w.plan.joins[join].onMiss
	}
	// lakejoin dead-letters reads the key back from this text.
	detail := j.missCauses[l.Result]
	if l.Result != index.NoKey {
		detail += "; missing key " + rows.SplitKey(l.Key, len(j.key)).String()
	}
	out.Fault = &pipeline.Fault{Reason: pipeline.Miss, Detail: detail + "; table version " + w.versions[join].Name}
	return nil
}

// rekey appends the result's record key to scratch, unless that is null.
func (w *worker) rekey(scratch []byte, s *subject, out *pipeline.Output) []byte {
	in := w.plan.outputKey
	key, fault := w.value(in, s)
	if l := w.earlier(in, s); l != nil && l.Row == nil {
		key = delimited.Trim(w.rows[in.join].At(in.place).Text) // the default
	}
	if out.Fault = fault; len(key) > 0 {
		scratch = append(scratch, key...)
		out.Key = slices.Clip(scratch[len(scratch)-len(key):])
	} else if fault == nil {
		w.plan.keptKey.Do(func() {
			w.step.joins[0].options.Log.Warn("a result keeps its event's key, since "+setting.OutputKey.Flag()+" is absent, null or empty in it", "field", in.Name)
		})
	}
	return scratch
}
