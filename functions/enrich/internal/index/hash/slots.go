package hash

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"

	"github.com/lakejoin/lakejoin/functions/enrich/internal/rows"
)

const (
	// leastTagBits lets a search pass over 62 of 63 other keys without reading their records.
	leastTagBits = 6
	// reach is how many bytes most searches cover. The table has that many spare bytes after its last slot.
	reach = 24
)

// slots is an open-addressing hash table, of which a third stays empty. A search starts at
// the slot that the hash picks, and moves on until it finds the key or an empty one.
//
// A slot is a rows.Ref, and above it a tag: some bits of the key's hash, which are never all zero.
// It takes as few bytes as hold both, so four for up to 64 MiB of rows. An empty slot is zero.
type slots struct {
	seed  maphash.Seed
	bytes []byte
	// size counts the slots, and width is the bytes of one.
	size, width, refBits int
	refMask, tagMask     uint64
}

func newSlots(set *rows.Set) slots {
	s := slots{seed: maphash.MakeSeed(), size: set.Rows + set.Rows/2 + 1, refBits: set.RefBits()}
	s.width = (s.refBits + leastTagBits + 7) / 8
	s.bytes, s.refMask = make([]byte, s.size*s.width+reach), 1<<s.refBits-1
	s.tagMask = (1<<(8*s.width) - 1) &^ s.refMask
	return s
}

// cursor is a search for one key.
type cursor struct {
	place int
	tag   uint64
	slot  uint64 // what is at place
	// touched receives what was read only to bring it into the cache.
	touched byte
}

func (s *slots) start(key []byte) cursor {
	hash := maphash.Bytes(s.seed, key)
	place, _ := bits.Mul64(hash, uint64(s.size))
	return cursor{place: int(place), tag: max(s.refMask+1, hash<<s.refBits&s.tagMask)}
}

func (s *slots) load(c *cursor) {
	c.slot = binary.LittleEndian.Uint64(s.bytes[c.place*s.width:]) & (s.tagMask | s.refMask)
}

// prefetch is load, and also touches the slots that the search may go on to.
func (s *slots) prefetch(c *cursor) {
	s.load(c)
	c.touched = s.bytes[c.place*s.width+reach]
}

func (s *slots) step(c *cursor) {
	if c.place++; c.place == s.size {
		c.place = 0
	}
	s.load(c)
}

// seek moves on to a slot that is empty or has the key's tag.
func (s *slots) seek(c *cursor) {
	for c.slot != 0 && c.slot&s.tagMask != c.tag {
		s.step(c)
	}
}

func (s *slots) set(c *cursor, r rows.Ref) {
	b := s.bytes[c.place*s.width:]
	binary.LittleEndian.PutUint64(b, binary.LittleEndian.Uint64(b)&^(s.tagMask|s.refMask)|c.tag|uint64(r))
}

func (s *slots) ref(c *cursor) rows.Ref { return rows.Ref(c.slot & s.refMask) }
