package quota

import "math/bits"

// forever is a wait of about 73 years, which times can be added to safely.
const forever = 1 << 61

// A uint128 holds an amount times a period, so that a bucket never rounds.
type uint128 struct{ hi, lo uint64 }

// mul multiplies two numbers that are not negative.
func mul(a, b int64) uint128 {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	return uint128{hi, lo}
}

func (a uint128) isZero() bool { return a.hi|a.lo == 0 }

func (a uint128) plus(b uint128) uint128 {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return uint128{a.hi + b.hi + carry, lo}
}

// minus subtracts, and stops at zero.
func (a uint128) minus(b uint128) uint128 {
	lo, borrow := bits.Sub64(a.lo, b.lo, 0)
	hi, borrow := bits.Sub64(a.hi, b.hi, borrow)
	if borrow != 0 {
		return uint128{}
	}
	return uint128{hi, lo}
}

func (a uint128) less(b uint128) bool { return a.hi < b.hi || a.hi == b.hi && a.lo < b.lo }

func (a uint128) min(b uint128) uint128 { return a.minus(a.minus(b)) }

func (a uint128) half() uint128 { return uint128{a.hi >> 1, a.lo>>1 | a.hi<<63} }

// floor divides, rounding down, and saturates at forever.
func (a uint128) floor(d int64) int64 {
	if a.hi >= uint64(d) {
		return forever
	}
	q, _ := bits.Div64(a.hi, a.lo, uint64(d))
	return int64(min(q, forever))
}

// ceil divides, rounding up, and saturates at forever.
func (a uint128) ceil(d int64) int64 { return a.plus(uint128{lo: uint64(d - 1)}).floor(d) }
