package engine

import "hash/maphash"

// chunkKeys is how many keys are allocated at once. Chunks are never copied, as one growing slice would be.
const chunkKeys = 1 << 12

// A keyIndex finds an item's ID by its key. It is a hash table with linear probing whose slots hold only IDs, and
// takes half the memory of a Go map. That map was the peak of a large job's memory. The zero value is empty.
type keyIndex struct {
	keys  [][]Key // The key of each ID, in chunks.
	slots []int32 // Their number is a power of two, and 0 marks a free one.
	used  int
	seed  maphash.Seed
}

func (x *keyIndex) keyOf(id int32) *Key { return &x.keys[id/chunkKeys][id%chunkKeys] }

// slot returns the slot that has a key's ID, or else the free one where it belongs.
func (x *keyIndex) slot(key Key) *int32 {
	mask := uint64(len(x.slots) - 1)
	for i := maphash.Comparable(x.seed, key); ; i++ {
		slot := &x.slots[i&mask]
		if *slot == 0 || *x.keyOf(*slot) == key {
			return slot
		}
	}
}

// find returns a key's ID, or 0.
func (x *keyIndex) find(key Key) int32 {
	if x.used == 0 {
		return 0
	}
	return *x.slot(key)
}

// set gives a key to an ID above 0. The key that the ID had before is no longer found.
func (x *keyIndex) set(key Key, id int32) {
	if 4*x.used >= 3*len(x.slots) {
		x.grow()
	}
	for len(x.keys) <= int(id/chunkKeys) {
		x.keys = append(x.keys, make([]Key, chunkKeys))
	}
	slot := x.slot(key)
	if *slot == 0 {
		x.used++
	}
	*slot, *x.keyOf(id) = id, key
}

func (x *keyIndex) grow() {
	old := x.slots
	x.slots, x.seed = make([]int32, max(2*len(old), chunkKeys)), maphash.MakeSeed()
	for _, id := range old {
		if id != 0 {
			*x.slot(*x.keyOf(id)) = id
		}
	}
}
