package sink

import (
	"encoding/binary"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A fingerprint has a hash of 4 bytes for each slot of a row, as the database
// held it after the job's last write. One change in four billion goes unseen.
type fingerprint []byte

const cellHashBytes = 4

// at returns the hash for a slot. A slot that was added later was null.
func (f fingerprint) at(slot int) uint32 {
	if len(f) < (slot+1)*cellHashBytes {
		return hashValue(nil)
	}
	return binary.LittleEndian.Uint32(f[slot*cellHashBytes:])
}

func (f fingerprint) add(hash uint32) fingerprint { return binary.LittleEndian.AppendUint32(f, hash) }

// hashValue hashes a value that a database driver returned.
func hashValue(value any) uint32 {
	var number [8]byte
	switch v := value.(type) {
	case string:
		return uint32(xxhash.Sum64String(v))
	case []byte:
		return uint32(xxhash.Sum64(v))
	case int64:
		binary.LittleEndian.PutUint64(number[:], uint64(v))
	case float64:
		binary.LittleEndian.PutUint64(number[:], math.Float64bits(v))
	default:
		return 0
	}
	return uint32(xxhash.Sum64(number[:]))
}

// mix folds one more hash into a running one, in which order matters.
func mix(sum, hash uint64) uint64 {
	var pair [16]byte
	binary.LittleEndian.PutUint64(pair[:], sum)
	binary.LittleEndian.PutUint64(pair[8:], hash)
	return xxhash.Sum64(pair[:])
}

// An identity is a hash of a row's input cells. Without a key, it is how a row
// is recognized after it has moved in the input.
type identity int64

// identify returns the identity of the cells with the given indexes. An index
// of -1 stands for a column that the input no longer has.
func identify(cells []table.Cell, indexes []int) identity {
	var sum uint64
	for _, i := range indexes {
		value := ""
		if i >= 0 {
			value = cells[i].Value
		}
		sum = mix(sum, xxhash.Sum64String(value))
	}
	return identity(sum)
}
