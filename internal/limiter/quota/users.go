package quota

import (
	"hash/maphash"
	"slices"
)

const (
	minSlots = 8
	// maxLoadPercent is how full the index may be before it doubles.
	maxLoadPercent = 80
)

// A userTable holds a meter for each user. It is a hash table with linear probing.
//
// With many users, a decision takes about as long as its cache misses. A Go map
// of pointers has four for each lookup, and this table has one: its index is
// small enough to stay in the cache, and it never reads a name. Users are told
// apart by 96 bits of hash, with random seeds, which no two names will share.
type userTable struct {
	list []user
	// The length of index is a power of two.
	index []slot
}

type user struct {
	checksum uint64
	meter    meter
	name     string
}

// A slot of the index refers to a user, counted from one. Zero is a free slot.
type slot struct{ hash, user uint32 }

var hashSeed, checksumSeed = maphash.MakeSeed(), maphash.MakeSeed()

func hashName(name string) (hash uint32, checksum uint64) {
	return uint32(maphash.String(hashSeed, name)), maphash.String(checksumSeed, name)
}

// find returns a user's meter, or nil. The pointer is valid until the table next changes.
func (t *userTable) find(name string) *meter {
	if len(t.list) == 0 {
		return nil
	}
	hash, checksum := hashName(name)
	mask := uint32(len(t.index) - 1)
	for i := hash & mask; t.index[i].user != 0; i = (i + 1) & mask {
		if s := t.index[i]; s.hash == hash && t.list[s.user-1].checksum == checksum {
			return &t.list[s.user-1].meter
		}
	}
	return nil
}

// add gives a meter to a user who has none.
func (t *userTable) add(name string, m meter) *meter {
	hash, checksum := hashName(name)
	t.list = append(t.list, user{checksum, m, name})
	if 100*len(t.list) > maxLoadPercent*len(t.index) {
		old := t.index
		t.index = make([]slot, max(2*len(old), minSlots))
		for _, s := range old {
			if s.user != 0 {
				t.place(s)
			}
		}
	}
	t.place(slot{hash, uint32(len(t.list))})
	return &t.list[len(t.list)-1].meter
}

func (t *userTable) place(s slot) {
	mask := uint32(len(t.index) - 1)
	i := s.hash & mask
	for t.index[i].user != 0 {
		i = (i + 1) & mask
	}
	t.index[i] = s
}

// dropIdle forgets the users whose meters are as good as new.
func (t *userTable) dropIdle() {
	before := len(t.list)
	kept := slices.DeleteFunc(t.list, func(u user) bool { return u.meter.idle() })
	if len(kept) == before {
		return
	}
	t.list = kept[:0]
	clear(t.index)
	if cap(kept) > 4*max(len(kept), minUsersToSweep) { // Most of the memory can be given back.
		*t = userTable{}
	}
	for _, u := range kept {
		t.add(u.name, u.meter)
	}
}
