package engine

import (
	"fmt"
	"testing"
)

func TestAKeyIndexFindsEachItemByItsPresentKey(t *testing.T) {
	const items = 5 * chunkKeys
	key := func(version, id int32) Key { return KeyOf(fmt.Append(nil, version, id)) }
	var index keyIndex
	// Every third item is given a second key, and every ID that is a multiple of 7 is left out.
	for id := int32(1); id < items; id++ {
		if id%7 != 0 {
			index.set(key(0, id), id)
		}
		if id%7 != 0 && id%3 == 0 {
			index.set(key(1, id), id)
		}
	}
	for id := int32(1); id < items; id++ {
		var want [2]int32
		switch {
		case id%7 == 0:
		case id%3 == 0:
			want[1] = id
		default:
			want[0] = id
		}
		if got := [2]int32{index.find(key(0, id)), index.find(key(1, id))}; got != want {
			t.Fatalf("the keys of item %d gave %v, want %v", id, got, want)
		}
	}
}
