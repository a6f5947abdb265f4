package engine

import (
	"crypto/sha256"
	"encoding/binary"
)

// A Key identifies a request.
type Key [16]byte

// KeyOf returns the key of a request.
func KeyOf(request []byte) Key {
	sum := sha256.Sum256(request)
	return Key(sum[:])
}

// Scan implements [sql.Scanner]. A skipped row's key is empty.
func (k *Key) Scan(value any) error {
	stored, _ := value.([]byte)
	*k = Key{}
	copy(k[:], stored)
	return nil
}

// repetition returns the key for the nth further row with this key, where each row is to have its own answer.
func (k Key) repetition(n uint32) Key {
	if n == 0 {
		return k
	}
	return KeyOf(binary.BigEndian.AppendUint32(k[:], n))
}

// isRepetitionOf looks only at the first repetitions, since it has to try each.
func (k Key) isRepetitionOf(first Key) bool {
	const most = 256
	for n := range uint32(most) {
		if first.repetition(n) == k {
			return true
		}
	}
	return false
}

// forRow is like repetition, for a row that has an ID. It does not depend on the other rows.
func (k Key) forRow(id string) Key { return KeyOf(append(k[:], "row "+id...)) }
