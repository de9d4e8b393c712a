package rows

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"runtime"
	"sync"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/match"
	"github.com/lakejoin/lakejoin/functions/enrich/internal/timestamp"
	"github.com/lakejoin/lakejoin/internal/cell"
)

const (
	offsetBits = 18
	chunkSize  = 1 << offsetBits
	maxChunks  = 64 << 30 / chunkSize
	timeSize   = 8
)

// Ref is the address of a record: its chunk's number in the high bits, and its offset there in the low ones.
type Ref uint64

// Record is a row as it is stored: the key after its length, the times that the table has, and the Row after its length.
type Record struct {
	Key []byte
	Period
	Row cell.Row
}

// Period is when a row holds: from From until before To. A time that the table lacks is zero.
type Period struct{ From, To timestamp.Time }

// Shape is how a table's keys compare, and which times its rows have.
type Shape struct {
	Rule match.Rule
	// Timed says that each row has a time, and Ends that it has an end too.
	Timed, Ends bool
}

func (s Shape) periodSize() (size int) {
	if s.Timed {
		size += timeSize
	}
	if s.Ends {
		size += timeSize
	}
	return size
}

// Facts describe a table's rows. The slices are read-only.
type Facts struct {
	// Columns name the cells of a row, and Types has the type of each.
	// A cell of any kind may be in a column of strings, and then stands for its text.
	Columns []string
	Types   []cell.Type
	// Literals says which columns of a JSON table start with a value that is not a string.
	Literals []bool
	// KeyNames names the column of each part of the key, and TimeName that of the times. A range is one name.
	KeyNames []string
	TimeName string
	Shape
	// Rows counts those that are kept, and Filtered those that failed a [Condition].
	Rows, Filtered int
	// SmallTimes says that the rows' times are numbers with no format, all too small for seconds.
	SmallTimes bool
	// Default is the row that stands in for a miss, or nil.
	Default cell.Row
}

// Set is the rows of a table, in their order. Once loaded it never changes, and what it returns is read-only.
// It holds records in chunks, so that it grows without copying and gives the garbage collector
// nothing to scan. A record larger than a chunk gets one to itself.
type Set struct {
	Facts
	// Warnings tell of what was left out, or looks wrong.
	Warnings []string

	chunks     [][]byte
	background bool
	// spill, if set, takes each chunk that is finished, and the set keeps none.
	spill func(chunk []byte)
}

// Memory returns the bytes that the set holds.
func (s *Set) Memory() (size int) {
	for _, chunk := range s.chunks {
		size += cap(chunk)
	}
	return size
}

// RefBits returns how many bits the set's Refs use.
func (s *Set) RefBits() int { return offsetBits + bits.Len(uint(max(len(s.chunks)-1, 0))) }

// Yield lets the goroutines that join events run during a long load. A background load yields to other processes too.
func (s *Set) Yield() {
	runtime.Gosched()
	if s.background {
		yieldCore()
	}
}

// add stores the cells at the places that order lists, and returns the bytes that took.
func (s *Set) add(key []byte, when Period, cells []cell.Value, order []int) int {
	for len(order) > 0 && cells[order[len(order)-1]].Kind == cell.Null {
		order = order[:len(order)-1]
	}
	rowSize := 0
	for _, i := range order {
		rowSize += varintSize(cells[i].Head()) + len(cells[i].Text)
	}
	size := varintSize(uint64(len(key))) + len(key) + varintSize(uint64(rowSize)) + rowSize + s.periodSize()

	last := len(s.chunks) - 1
	if last < 0 || len(s.chunks[last])+size > cap(s.chunks[last]) {
		s.trim()
		s.chunks = append(s.chunks, newChunk(size))
		last = len(s.chunks) - 1
	}
	chunk := append(binary.AppendUvarint(s.chunks[last], uint64(len(key))), key...)
	if s.Timed {
		chunk = binary.LittleEndian.AppendUint64(chunk, uint64(when.From))
	}
	if s.Ends {
		chunk = binary.LittleEndian.AppendUint64(chunk, uint64(when.To))
	}
	chunk = binary.AppendUvarint(chunk, uint64(rowSize))
	for _, i := range order {
		c := &cells[i]
		chunk = append(binary.AppendUvarint(chunk, c.Head()), c.Text...)
	}
	s.chunks[last] = chunk
	s.Rows++
	return size
}

func varintSize(n uint64) int { return (bits.Len64(n|1) + 6) / 7 }

// trim finishes the last chunk. It gives back the unused end, if that is worth a copy.
func (s *Set) trim() {
	last := len(s.chunks) - 1
	if last < 0 {
		return
	}
	switch chunk := s.chunks[last]; {
	case s.spill != nil:
		s.spill(chunk)
		s.chunks = nil
		recycle(chunk)
	case cap(chunk) == chunkSize && len(chunk) < chunkSize-chunkSize/16:
		s.chunks[last] = bytes.Clone(chunk)
		recycle(chunk)
	}
}

func recycle(chunk []byte) {
	if cap(chunk) == chunkSize {
		spareChunks.Put((*[chunkSize]byte)(chunk[:chunkSize]))
	}
}

// spareChunks keeps a table of many small files from allocating a whole chunk for each.
var spareChunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}

// newChunk returns an empty chunk with room for a record of that size.
func newChunk(size int) []byte {
	if size > chunkSize {
		return make([]byte, 0, size)
	}
	return spareChunks.Get().(*[chunkSize]byte)[:0]
}

// At returns the bytes from a record's start to its chunk's end.
func (s *Set) At(r Ref) []byte { return s.chunks[r>>offsetBits][r&(chunkSize-1):] }

// Key returns a record's key.
func (s *Set) Key(r Ref) []byte {
	key, _ := CutSized(s.At(r))
	return key
}

// Period returns a record's times.
func (s *Set) Period(r Ref) Period {
	_, b := CutSized(s.At(r))
	when, _ := s.cutPeriod(b)
	return when
}

// Row returns a record's cells.
func (s *Set) Row(r Ref) cell.Row {
	record, _ := s.cut(s.At(r))
	return record.Row
}

// cut splits off the record that b starts with.
func (s *Set) cut(b []byte) (r Record, rest []byte) {
	r.Key, b = CutSized(b)
	r.Period, b = s.cutPeriod(b)
	r.Row, rest = CutSized(b)
	return r, rest
}

func (s *Set) cutPeriod(b []byte) (when Period, rest []byte) {
	if s.Timed {
		when.From, b = timestamp.Time(binary.LittleEndian.Uint64(b)), b[timeSize:]
	}
	if s.Ends {
		when.To, b = timestamp.Time(binary.LittleEndian.Uint64(b)), b[timeSize:]
	}
	return when, b
}

// All yields the records in the order they were added.
func (s *Set) All() iter.Seq2[Ref, Record] {
	return func(yield func(Ref, Record) bool) {
		for n, chunk := range s.chunks {
			for rest := chunk; len(rest) > 0; {
				place := Ref(n<<offsetBits | (len(chunk) - len(rest)))
				var r Record
				if r, rest = s.cut(rest); !yield(place, r) {
					return
				}
			}
		}
	}
}

// First yields up to n rows, with their keys.
func (s *Set) First(n int) iter.Seq2[Key, cell.Row] {
	return func(yield func(Key, cell.Row) bool) {
		left := n
		for _, r := range s.All() {
			if left--; left < 0 || !yield(s.Spell(r.Key), r.Row) {
				return
			}
		}
	}
}

// rearrange rewrites the rows, which have width cells, so that column i is the
// former column order[i]. Column width stands for null. It tells addSize by how much they grow.
func (s *Set) rearrange(width int, order []int, addSize func(int) error) error {
	old := s.chunks
	s.chunks, s.Rows = nil, 0
	cells := make([]cell.Value, width+1)
	for n, rest := range old {
		old[n] = nil
		growth := -len(rest)
		for len(rest) > 0 {
			var r Record
			r, rest = s.cut(rest)
			for i := range width {
				cells[i], r.Row = r.Row.Next()
			}
			growth += s.add(r.Key, r.Period, cells, order)
		}
		if err := addSize(max(0, growth)); err != nil {
			return err
		}
	}
	s.trim()
	return nil
}
