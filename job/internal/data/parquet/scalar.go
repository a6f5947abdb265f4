package parquet

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sluice/sluice/job/internal/data/table"
)

const secondsPerDay = 24 * 60 * 60

// A scalar is a Parquet type, as a type of ours and the way to read its values.
type scalar struct {
	table.Type
	cell func(parquet.Value) table.Cell
}

func newScalar(s table.Scalar, cell func(parquet.Value) table.Cell) scalar {
	return scalar{table.Type{Scalar: s}, cell}
}

func logicalType(t parquet.Type) format.LogicalTypeValue {
	if logical := t.LogicalType(); logical != nil {
		return logical.Value
	}
	return nil
}

func literal(text string) table.Cell { return table.Cell{Kind: table.JSON, Value: text} }

func scalarOf(t parquet.Type) scalar {
	switch logical := logicalType(t).(type) {
	case *format.StringType, *format.EnumType:
		return newScalar(table.TextScalar, func(v parquet.Value) table.Cell {
			return table.TextCell(string(v.ByteArray()))
		})
	case *format.JsonType:
		return newScalar(table.JSONScalar, func(v parquet.Value) table.Cell {
			return table.JSONCell(string(v.ByteArray()))
		})
	case *format.UUIDType:
		return newScalar(table.UUIDScalar, func(v parquet.Value) table.Cell {
			return table.TextCell(uuid.UUID(v.ByteArray()).String())
		})
	case *format.NullType:
		return newScalar(table.UntypedScalar, func(parquet.Value) table.Cell { return table.Cell{Kind: table.Null} })
	case *format.DecimalType:
		return decimalScalar(int(logical.Precision), int(logical.Scale))
	case *format.DateType:
		return newScalar(table.DateScalar, func(v parquet.Value) table.Cell {
			return table.TimeCell(time.Unix(integer(v)*secondsPerDay, 0), table.DateScalar)
		})
	case *format.TimeType:
		return timeScalar(table.ClockScalar, logical.Unit)
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return timeScalar(table.InstantScalar, logical.Unit)
		}
		return timeScalar(table.TimestampScalar, logical.Unit)
	case *format.IntType:
		if !logical.IsSigned {
			return unsignedScalar(t.Kind())
		}
	}
	return physicalScalar(t)
}

// physicalScalar reads a column that has no logical type.
func physicalScalar(t parquet.Type) scalar {
	switch t.Kind() {
	case parquet.Boolean:
		return newScalar(table.BooleanScalar, func(v parquet.Value) table.Cell {
			return literal(strconv.FormatBool(v.Boolean()))
		})
	case parquet.Int32, parquet.Int64:
		return newScalar(table.IntegerScalar, func(v parquet.Value) table.Cell {
			return literal(strconv.FormatInt(integer(v), 10))
		})
	case parquet.Float:
		return newScalar(table.FloatScalar, func(v parquet.Value) table.Cell {
			return table.FloatCell(float64(v.Float()), 32)
		})
	case parquet.Double:
		return newScalar(table.FloatScalar, func(v parquet.Value) table.Cell { return table.FloatCell(v.Double(), 64) })
	case parquet.Int96:
		return newScalar(table.TimestampScalar, int96Cell)
	}
	if t.String() == parquet.IntervalNode().Type().String() {
		return newScalar(table.TextScalar, intervalCell)
	}
	return newScalar(table.BytesScalar, func(v parquet.Value) table.Cell { return table.BytesCell(v.ByteArray()) })
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func unsignedScalar(kind parquet.Kind) scalar {
	if kind == parquet.Int32 {
		return newScalar(table.IntegerScalar, func(v parquet.Value) table.Cell {
			return literal(strconv.FormatUint(uint64(v.Uint32()), 10))
		})
	}
	// No database has an unsigned integer of 64 bits, which takes 20 digits.
	return scalar{table.Type{Scalar: table.DecimalScalar, Precision: 20}, func(v parquet.Value) table.Cell {
		return literal(strconv.FormatUint(v.Uint64(), 10))
	}}
}

func decimalScalar(precision, scale int) scalar {
	unit := powerOfTen(scale)
	t := table.Type{Scalar: table.DecimalScalar, Precision: precision, Scale: scale}
	return scalar{t, func(v parquet.Value) table.Cell {
		n := new(big.Int)
		if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
			n.SetInt64(integer(v))
		} else {
			// The bytes are in two's complement, with the most significant first.
			data := v.ByteArray()
			n.SetBytes(data)
			if len(data) > 0 && data[0] >= 0x80 {
				n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
			}
		}
		return literal(new(big.Rat).SetFrac(n, unit).FloatString(scale))
	}}
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

func timeScalar(s table.Scalar, unit format.TimeUnit) scalar {
	moment := func(n int64) time.Time { return time.Unix(0, n) }
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		moment = time.UnixMilli
	case *format.MicroSeconds:
		moment = time.UnixMicro
	}
	return newScalar(s, func(v parquet.Value) table.Cell { return table.TimeCell(moment(integer(v)), s) })
}

// int96Cell reads a timestamp as Spark and Hive write it: the nanoseconds of
// the day, and then the Julian day.
func int96Cell(v parquet.Value) table.Cell {
	const julianDayOf1970 = 2_440_588
	parts := v.Int96()
	seconds := (int64(parts[2]) - julianDayOf1970) * secondsPerDay
	return table.TimeCell(time.Unix(seconds, int64(parts[1])<<32|int64(parts[0])), table.TimestampScalar)
}

// intervalCell writes months, days and milliseconds as an ISO 8601 duration.
func intervalCell(v parquet.Value) table.Cell {
	part := func(i int) uint32 { return binary.LittleEndian.Uint32(v.ByteArray()[4*i:]) }
	seconds := table.FloatCell(float64(part(2))/1000, 64)
	return table.TextCell(fmt.Sprintf("P%dM%dDT%sS", part(0), part(1), seconds.Value))
}
