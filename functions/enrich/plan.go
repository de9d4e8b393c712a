package enrich

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/index"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/snapshot"
	"github.com/lakejoin/lakejoin/internal/cell"
	"github.com/lakejoin/lakejoin/internal/codec"
	"github.com/lakejoin/lakejoin/internal/config/setting"
	"github.com/lakejoin/lakejoin/internal/retry"
)

// plan is the codec, compiled for one version of each table. It holds the versions'
// ids and not the tables, so that a replaced table is freed even if no event comes.
type plan struct {
	codec.Plan
	// keys reads record keys. It is nil if no input is a field of one.
	keys     codec.Plan
	ids      []string
	snapshot string
	joins    []joinPlan
	// outputKey is nil if results keep their events' keys.
	outputKey *input
	// keptKey has the first result logged that keeps its key all the same, since the field may be misspelt.
	keptKey sync.Once

	// These are what the codecs are compiled from.
	fields, keyFields []codec.Field
	additions         []codec.Addition
}

// joinPlan is what a join needs of one version of its table.
type joinPlan struct {
	// inputs have their places set, and width is how many values each element of an array has, if there is one.
	inputs []input
	width  int
	many   bool
	// keyField is the codec's field that is all a lookup needs, as in most joins, or else -1.
	keyField int
	// onMiss is what a miss adds: nil, or the defaults.
	onMiss cell.Row
	// labels is about what a row's names take in a result.
	labels               int
	smallTimes, prebuilt bool
}

// sizeOf returns about what a lookup's answer takes in a result.
func (p *joinPlan) sizeOf(answer cell.Row) int {
	count := 1
	for rest := cell.List(answer); p.many && len(rest) > 0; count++ {
		_, rest = rest.Next()
	}
	return len(answer) + count*p.labels
}

// planFor returns the last plan if it is for these versions, and else a new one.
func (s *step) planFor(versions []*snapshot.Version) (*plan, error) {
	if p := s.plan.Load(); p != nil && slices.EqualFunc(p.ids, versions, func(id string, v *snapshot.Version) bool { return id == v.ID }) {
		return p, nil
	}
	p, err := s.newPlan(versions)
	if err != nil {
		return nil, retry.Lasting(err)
	}
	s.plan.Store(p)
	return p, nil
}

func (s *step) newPlan(versions []*snapshot.Version) (_ *plan, err error) {
	p := new(plan)
	var names []string
	for i, v := range versions {
		if err := s.planJoin(p, i, v.Info()); err != nil {
			return nil, err
		}
		p.ids, names = append(p.ids, v.ID), append(names, v.Name)
	}
	if p.snapshot = strings.Join(names, ","); s.outputKey != nil {
		p.outputKey = new(*s.outputKey)
		if err := s.place(p, p.outputKey, nil); err != nil {
			return nil, setting.Scope(0).Annotate(err, setting.OutputKey)
		}
	}
	if p.Plan, err = s.Plan(p.fields, p.additions); err == nil && p.keyFields != nil {
		p.keys, err = s.keys.Plan(p.keyFields, nil)
	}
	return p, err
}

func (s *step) planJoin(p *plan, join int, table index.Info) error {
	j := s.joins[join]
	addition := codec.Addition{Into: j.into, Columns: j.columns(table), Many: j.choice.Many, Scope: j.scope}
	if j.each != nil {
		addition.Each = []codec.Field{*j.each}
	}
	planned := joinPlan{inputs: j.inputs(), many: j.choice.Many, onMiss: table.Default, smallTimes: table.SmallTimes, prebuilt: table.FileSize > 0}
	for n := range planned.inputs {
		in, each := &planned.inputs[n], &addition.Each
		if !j.isInArray(in.Field) {
			each = nil
		}
		if err := s.place(p, in, each); err != nil {
			return j.scope.Annotate(err, in.flag)
		}
	}
	if err := s.checkOrder(join, addition.Columns); err != nil {
		return j.scope.Annotate(err, setting.Into)
	}
	if planned.width = len(addition.Each); planned.many && planned.onMiss != nil {
		planned.onMiss = cell.Row(cell.List{}.Append(planned.onMiss))
	}
	if planned.keyField = -1; len(planned.inputs) == 1 && planned.width == 0 && planned.inputs[0].inBody() {
		planned.keyField = planned.inputs[0].place
	}
	for _, column := range addition.Columns {
		planned.labels += len(column.Name) + len(`"":null,`)
	}
	p.joins, p.additions = append(p.joins, planned), append(p.additions, addition)
	return nil
}

// place says where an input is read from. Each is nil unless it has a value for each element of an array.
func (s *step) place(p *plan, in *input, each *[]codec.Field) (err error) {
	switch {
	case in.join >= 0:
		in.place, err = in.cellIn(p.additions[in.join].Columns)
	case in.mergedBy >= 0 && s.bindToMerged(in, p.additions[in.mergedBy].Columns):
	case in.inKey != nil:
		in.place, p.keyFields = len(p.keyFields), append(p.keyFields, *in.inKey)
	case each != nil:
		if in.inElement, err = true, s.Codec.Check(in.Field); in.Name != (*each)[0].Name {
			in.place, *each = len(*each), append(*each, in.Field)
		}
	case in.inBody():
		in.place, p.fields, err = len(p.fields), append(p.fields, in.Field), s.Codec.Check(in.Field)
	}
	return err
}

// bindToMerged makes the input read the merged column of its name, if there is one, and reports whether it did.
// In CSV results the event's own column keeps that name, so the input goes on reading the event.
func (s *step) bindToMerged(in *input, merged []codec.Column) bool {
	name, own := in.column, s.csv && s.Codec.Check(in.Field) == nil
	i := slices.IndexFunc(merged, func(c codec.Column) bool { return c.Name == name || s.csv && !own && strings.EqualFold(c.Name, name) })
	if i < 0 || own && s.positional {
		return false
	}
	in.join, in.place = in.mergedBy, merged[i].Cell
	return true
}

// checkOrder refuses a join that adds a field which an earlier join reads from JSON events.
// An event without that field would miss the earlier table, and one with it would be a collision.
func (s *step) checkOrder(join int, columns []codec.Column) error {
	added := []string{s.joins[join].into}
	if added[0] == codec.Merge {
		added = codec.Names(columns)
	}
	for i, earlier := range s.joins[:join] {
		for _, in := range earlier.inputs() {
			if inside, ok := s.joins[join].inside(in.Path); ok && !s.csv && in.inBody() && slices.Contains(added, inside[0]) {
				return fmt.Errorf("this table adds %q, which the %s of entry %d reads before that: put this entry first, or add it under another name", inside[0], string(in.flag), i+1)
			}
		}
	}
	return nil
}
