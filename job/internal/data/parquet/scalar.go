package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"

	"github.com/sluice/sluice/job/internal/data/table"
)

const secondsPerDay = 24 * 60 * 60

// A scalar is a Parquet type, as a type of ours and the way to read and write its values.
type scalar struct {
	table.Type
	cell func(parquet.Value) table.Cell
	// value undoes cell. Any other cell gives some value of the type, since
	// a column is written in a type only after its cells were seen to fit.
	value func(table.Cell) parquet.Value
}

func of(s table.Scalar) table.Type { return table.Type{Scalar: s} }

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
		return textScalar
	case *format.JsonType:
		return jsonScalar
	case *format.UUIDType:
		return uuidScalar
	case *format.NullType:
		return nullScalar
	case *format.Float16Type:
		return float16Scalar
	case *format.DecimalType:
		return decimalScalar(t, int(logical.Precision), int(logical.Scale))
	case *format.DateType:
		return dateScalar
	case *format.TimeType:
		return timeScalar(t, table.ClockScalar, logical.Unit)
	case *format.TimestampType:
		if logical.IsAdjustedToUTC {
			return timeScalar(t, table.InstantScalar, logical.Unit)
		}
		return timeScalar(t, table.TimestampScalar, logical.Unit)
	case *format.IntType:
		if logical.IsSigned {
			return signedScalar(t, int(logical.BitWidth))
		}
		return unsignedScalar(t, int(logical.BitWidth))
	}
	return physicalScalar(t)
}

// physicalScalar is that of a column that has no logical type.
func physicalScalar(t parquet.Type) scalar {
	switch t.Kind() {
	case parquet.Boolean:
		return booleanScalar
	case parquet.Int32:
		return signedScalar(t, 32)
	case parquet.Int64:
		return signedScalar(t, 64)
	case parquet.Float:
		return floatScalar
	case parquet.Double:
		return doubleScalar
	case parquet.Int96:
		return int96Scalar
	}
	if t.String() == parquet.IntervalNode().Type().String() {
		return intervalScalar
	}
	return bytesScalar(t)
}

var (
	nullScalar = scalar{
		cell:  func(parquet.Value) table.Cell { return null },
		value: func(table.Cell) parquet.Value { return parquet.NullValue() },
	}
	textScalar = scalar{
		Type:  of(table.TextScalar),
		cell:  func(v parquet.Value) table.Cell { return table.TextCell(string(v.ByteArray())) },
		value: func(c table.Cell) parquet.Value { return parquet.ByteArrayValue([]byte(c.Value)) },
	}
	jsonScalar = scalar{
		Type:  of(table.JSONScalar),
		cell:  func(v parquet.Value) table.Cell { return table.JSONCell(string(v.ByteArray())) },
		value: func(c table.Cell) parquet.Value { return parquet.ByteArrayValue(c.AppendJSON(nil)) },
	}
	uuidScalar = scalar{
		Type: of(table.UUIDScalar),
		cell: func(v parquet.Value) table.Cell { return table.TextCell(uuid.UUID(v.ByteArray()).String()) },
		value: func(c table.Cell) parquet.Value {
			id, _ := uuid.Parse(c.Value)
			return parquet.FixedLenByteArrayValue(id[:])
		},
	}
	booleanScalar = scalar{
		Type:  of(table.BooleanScalar),
		cell:  func(v parquet.Value) table.Cell { return literal(strconv.FormatBool(v.Boolean())) },
		value: func(c table.Cell) parquet.Value { return parquet.BooleanValue(c.Value == "true") },
	}
	doubleScalar = scalar{
		Type:  of(table.FloatScalar),
		cell:  func(v parquet.Value) table.Cell { return table.FloatCell(v.Double(), 64) },
		value: func(c table.Cell) parquet.Value { return parquet.DoubleValue(parseFloat(c, 64)) },
	}
	floatScalar = scalar{
		Type:  of(table.FloatScalar),
		cell:  func(v parquet.Value) table.Cell { return table.FloatCell(float64(v.Float()), 32) },
		value: func(c table.Cell) parquet.Value { return parquet.FloatValue(float32(parseFloat(c, 32))) },
	}
	float16Scalar = scalar{
		Type: of(table.FloatScalar),
		cell: func(v parquet.Value) table.Cell {
			return table.FloatCell(float64(float16.Frombits(binary.LittleEndian.Uint16(v.ByteArray())).Float32()), 32)
		},
		value: func(c table.Cell) parquet.Value {
			bits := float16.Fromfloat32(float32(parseFloat(c, 32))).Bits()
			return parquet.FixedLenByteArrayValue(binary.LittleEndian.AppendUint16(nil, bits))
		},
	}
)

func parseFloat(c table.Cell, bits int) float64 {
	n, _ := strconv.ParseFloat(c.Value, bits)
	return n
}

func bytesScalar(t parquet.Type) scalar {
	return scalar{
		Type: of(table.BytesScalar),
		cell: func(v parquet.Value) table.Cell { return table.BytesCell(v.ByteArray()) },
		value: func(c table.Cell) parquet.Value {
			if table.IsHex(c.Value) { // Inside a list or a struct, bytes are a JSON string.
				c.Kind = table.Binary
			}
			if t.Kind() == parquet.ByteArray {
				return parquet.ByteArrayValue(c.Bytes())
			}
			fixed := make([]byte, t.Length())
			copy(fixed, c.Bytes())
			return parquet.FixedLenByteArrayValue(fixed)
		},
	}
}

func integer(v parquet.Value) int64 {
	if v.Kind() == parquet.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func integerValue(t parquet.Type, n int64) parquet.Value {
	if t.Kind() == parquet.Int32 {
		return parquet.Int32Value(int32(n))
	}
	return parquet.Int64Value(n)
}

func signedScalar(t parquet.Type, bits int) scalar {
	return scalar{
		Type: of(table.IntegerScalar),
		cell: func(v parquet.Value) table.Cell { return literal(strconv.FormatInt(integer(v), 10)) },
		value: func(c table.Cell) parquet.Value {
			n, _ := strconv.ParseInt(c.Value, 10, bits)
			return integerValue(t, n)
		},
	}
}

func unsignedScalar(t parquet.Type, bits int) scalar {
	s := scalar{
		Type: of(table.IntegerScalar),
		cell: func(v parquet.Value) table.Cell { return literal(strconv.FormatUint(uint64(v.Uint32()), 10)) },
		value: func(c table.Cell) parquet.Value {
			n, _ := strconv.ParseUint(c.Value, 10, bits)
			return integerValue(t, int64(n))
		},
	}
	if t.Kind() == parquet.Int64 {
		// No database has an unsigned integer of 64 bits, which takes 20 digits.
		s.Type = table.Type{Scalar: table.DecimalScalar, Precision: 20}
		s.cell = func(v parquet.Value) table.Cell { return literal(strconv.FormatUint(v.Uint64(), 10)) }
	}
	return s
}

// decimalScalar is that of a number which is stored times ten to its scale. As
// bytes it is in two's complement, with the most significant first.
func decimalScalar(t parquet.Type, precision, scale int) scalar {
	unit, bound := powerOfTen(scale), powerOfTen(precision)
	isInteger := t.Kind() == parquet.Int32 || t.Kind() == parquet.Int64
	modulus := func(bytes int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(8*bytes)) }
	cell := func(v parquet.Value) table.Cell {
		n := new(big.Int)
		if isInteger {
			n.SetInt64(integer(v))
		} else if data := v.ByteArray(); len(data) > 0 && data[0] >= 0x80 {
			n.Sub(n.SetBytes(data), modulus(len(data)))
		} else {
			n.SetBytes(data)
		}
		return literal(new(big.Rat).SetFrac(n, unit).FloatString(scale))
	}
	value := func(c table.Cell) parquet.Value {
		whole, fraction, _ := strings.Cut(c.Value, ".")
		n := new(big.Int)
		n.SetString(whole+fraction, 10)
		n.Rem(n.Mul(n, powerOfTen(scale-len(fraction))), bound)
		if isInteger {
			return integerValue(t, n.Int64())
		}
		size := t.Length()
		if t.Kind() == parquet.ByteArray {
			size = n.BitLen()/8 + 1
		}
		return t.Kind().Value(n.Mod(n, modulus(size)).FillBytes(make([]byte, size)))
	}
	return scalar{table.Type{Scalar: table.DecimalScalar, Precision: precision, Scale: scale}, cell, value}
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}

// moment returns the time in a cell. A time of day is on the first day of 1970.
func moment(c table.Cell) time.Time {
	t, scalar, ok := table.ParseTime(c.Value)
	if !ok {
		return distantMoment(c.Value)
	}
	if scalar == table.ClockScalar {
		return t.AddDate(1970, 0, 0) // It is parsed into the year 0.
	}
	return t
}

var yearAndRest = regexp.MustCompile(`^(-?\d+)(-.*)$`)

// distantMoment parses a time whose year has more than four digits or a sign, as DuckDB's infinity has.
func distantMoment(text string) time.Time {
	const leapYear = 2000
	m := yearAndRest.FindStringSubmatch(text)
	if m == nil {
		return time.Time{}
	}
	year, _ := strconv.Atoi(m[1])
	t, _, _ := table.ParseTime(strconv.Itoa(leapYear) + m[2])
	return t.AddDate(year-leapYear, 0, 0)
}

var dateScalar = scalar{
	Type: of(table.DateScalar),
	cell: func(v parquet.Value) table.Cell {
		return table.TimeCell(time.Unix(integer(v)*secondsPerDay, 0), table.DateScalar)
	},
	value: func(c table.Cell) parquet.Value { return parquet.Int32Value(int32(moment(c).Unix() / secondsPerDay)) },
}

func timeScalar(t parquet.Type, s table.Scalar, unit format.TimeUnit) scalar {
	fromCount, count := func(n int64) time.Time { return time.Unix(0, n) }, time.Time.UnixNano
	switch unit.Value.(type) {
	case *format.MilliSeconds:
		fromCount, count = time.UnixMilli, time.Time.UnixMilli
	case *format.MicroSeconds:
		fromCount, count = time.UnixMicro, time.Time.UnixMicro
	}
	return scalar{
		Type:  of(s),
		cell:  func(v parquet.Value) table.Cell { return table.TimeCell(fromCount(integer(v)), s) },
		value: func(c table.Cell) parquet.Value { return integerValue(t, count(moment(c))) },
	}
}

const julianDayOf1970 = 2_440_588

// int96Scalar is a timestamp as Spark and Hive write it: the nanoseconds of the day, and then the Julian day.
var int96Scalar = scalar{
	Type: of(table.TimestampScalar),
	cell: func(v parquet.Value) table.Cell {
		parts := v.Int96()
		seconds := (int64(parts[2]) - julianDayOf1970) * secondsPerDay
		return table.TimeCell(time.Unix(seconds, int64(parts[1])<<32|int64(parts[0])), table.TimestampScalar)
	},
	value: func(c table.Cell) parquet.Value {
		t := moment(c)
		midnight := t.Truncate(secondsPerDay * time.Second)
		nanoseconds, day := t.Sub(midnight), midnight.Unix()/secondsPerDay+julianDayOf1970
		return parquet.Int96Value(deprecated.Int96{uint32(nanoseconds), uint32(nanoseconds >> 32), uint32(day)})
	},
}

// intervalScalar has months, days and milliseconds, which it shows as an ISO 8601 duration.
var intervalScalar = scalar{
	Type: of(table.TextScalar),
	cell: func(v parquet.Value) table.Cell {
		part := func(i int) uint32 { return binary.LittleEndian.Uint32(v.ByteArray()[4*i:]) }
		seconds := table.FloatCell(float64(part(2))/1000, 64)
		return table.TextCell(fmt.Sprintf("P%dM%dDT%sS", part(0), part(1), seconds.Value))
	},
	value: func(c table.Cell) parquet.Value {
		var months, days uint32
		var seconds float64
		_, _ = fmt.Sscanf(c.Value, "P%dM%dDT%fS", &months, &days, &seconds)
		data, _ := binary.Append(nil, binary.LittleEndian, []uint32{months, days, uint32(math.Round(seconds * 1000))})
		return parquet.FixedLenByteArrayValue(data)
	},
}
