package sink

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/tidwall/gjson"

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

// hashMeaning is like hashValue, but is the same for all the ways in which PostgreSQL spells one value. So a cell
// does not seem edited when a user refines its column's type, as from json to jsonb or from bigint to numeric.
func hashMeaning(value any, typeName string) uint32 {
	text, isText := value.(string)
	inSQLite := typeName == strings.ToUpper(typeName)
	switch {
	case !isText || text == "" || inSQLite:
	case strings.HasPrefix(typeName, "numeric") && strings.Contains(text, "."):
		return hashValue(strings.TrimSuffix(strings.TrimRight(text, "0"), "."))
	case typeName == "real[]", strings.Contains(typeName, "vec"):
		return hashValue(strings.Trim(text, "{}[]"))
	case (text[0] == '{' || text[0] == '[') && table.ValidJSON(text):
		return uint32(hashJSON(gjson.Parse(text)))
	}
	return hashValue(value)
}

// hashJSON goes neither by spaces nor by the order of an object's members.
func hashJSON(value gjson.Result) (sum uint64) {
	switch {
	case value.IsObject():
		for name, member := range value.ForEach {
			sum += mix(xxhash.Sum64String(name.Str), hashJSON(member))
		}
	case value.IsArray():
		sum = 1
		for _, element := range value.ForEach {
			sum = mix(sum, hashJSON(element))
		}
	case value.Type == gjson.Number && strings.ContainsAny(value.Raw, ".eE"):
		sum = math.Float64bits(value.Num)
	default:
		sum = mix(uint64(value.Type), xxhash.Sum64String(value.String()))
	}
	return sum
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
