package engine

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// A permutation is a fixed shuffle of the numbers below n that takes no memory. Users rely on a random sample
// being the same each time, so it must never change.
//
// It is a Feistel network over the next power of four, applied until the result is below n.
type permutation struct {
	n        uint64
	halfBits int
}

func newPermutation(n int) permutation {
	return permutation{n: uint64(n), halfBits: (bits.Len(uint(n)) + 1) / 2}
}

// at returns the number at an index below n.
func (p permutation) at(index int) int {
	const rounds = 6 // Four are the least for a good shuffle, and small networks want more.
	mask := uint64(1)<<p.halfBits - 1
	x := uint64(index)
	for {
		left, right := x>>p.halfBits, x&mask
		for round := range uint64(rounds) {
			var input [8]byte
			binary.LittleEndian.PutUint64(input[:], right*rounds+round)
			left, right = right, left^xxhash.Sum64(input[:])&mask
		}
		x = left<<p.halfBits | right
		if x < p.n {
			return int(x)
		}
	}
}
