// Package swar tests eight bytes of text at once. A test gives marks: the high bit of each byte that passes it.
package swar

import (
	"encoding/binary"
	"math/bits"
)

const (
	ones  = 0x0101010101010101
	lows  = 0x7f * ones
	highs = 0x80 * ones
)

// Word is eight bytes of text, the first one lowest.
type Word uint64

// Load returns the eight bytes at text[i:].
func Load(text []byte, i int) Word { return Word(binary.LittleEndian.Uint64(text[i : i+8 : i+8])) }

// LoadEnd returns the fewer than eight bytes at text[i:], and zeros after them.
func LoadEnd(text []byte, i int) (w Word) {
	if last := len(text) - 8; last >= 0 {
		return Load(text, last) >> (8 * uint(i-last))
	}
	for n, c := range text[i:] {
		w |= Word(c) << (8 * uint(n))
	}
	return w
}

// Repeat returns a word of eight times c, which is ASCII.
func Repeat(c byte) Word { return ones * Word(c) }

// FirstNotInString marks the first byte that needs a closer look in a JSON string: a quote, a
// backslash, a control character, or one that is not ASCII. Marks after the first mean nothing.
func (w Word) FirstNotInString() Word {
	// Flipping one bit makes a quote the byte after the control characters. A byte that
	// is below what is subtracted borrows, and one that is not ASCII keeps its high bit.
	return (((w ^ 0x02*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones)) & highs
}

// NotInField marks all such bytes, and DEL, commas and the separator, which is given by [Repeat].
func (w Word) NotInField(separator Word) Word {
	// No sum of seven bits and seven carries into the next byte.
	x := w & lows
	ordinary := ((x ^ 0x02*ones) + (0x80-0x21)*ones) & ((x ^ '\\'*ones) + lows) & ((x ^ ','*ones) + lows) & ((x ^ separator) + lows)
	return (^ordinary | (x + ones) | w) & highs
}

// Block is how many bytes [NotInField] tests.
const Block = 64

// NotInField gives a bit for each of the Block bytes at text[i:] that [Word.NotInField] marks, and for the end of the text.
// A loop over these bits runs once a field, which the processor foresees. One over a word's marks does not.
func NotInField(text []byte, i int, separator Word) (marks uint64) {
	const gather = 0x0002040810204081 // moves a word's marks into its top byte
	for n := 0; n < Block; n += 8 {
		if i+n+8 > len(text) {
			return marks | uint64(LoadEnd(text, i+n).NotInField(separator))*gather>>56<<(n&63)
		}
		marks |= uint64(Load(text, i+n).NotInField(separator)) * gather >> 56 << (n & 63)
	}
	return marks
}

// First returns the place of the first mark.
func First(marks Word) int { return bits.TrailingZeros64(uint64(marks)) >> 3 }
