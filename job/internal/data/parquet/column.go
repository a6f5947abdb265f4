package parquet

import (
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go"

	"github.com/sluice/sluice/job/internal/data/table"
)

// Readers take decimals of up to 38 digits, which fill 16 bytes.
const (
	maxDigits    = 38
	decimalBytes = 16
)

// A Column is a column to be written. A file states its types before its rows,
// so each value is first shown to Observe, and only then given to a writer.
type Column struct {
	Name string
	// Type is the type in the source. The column keeps it if all its values
	// fit, and is text otherwise. With no type, the values decide.
	Type table.Type

	guess           table.Guess
	misfit          bool // Some value is not of Type.
	whole, fraction int  // the most digits before and after a decimal's point
	nanoseconds     bool // Some time is finer than a microsecond.
}

// Observe takes note of one of the column's values.
func (c *Column) Observe(cell table.Cell) {
	if c.Type.Scalar == table.UntypedScalar {
		c.guess.Add(cell)
	}
	c.misfit = c.misfit || !c.Type.Holds(cell)
	if !c.Type.List {
		c.countDigits(cell)
		return
	}
	items, _ := cell.Items()
	for _, item := range items {
		c.countDigits(item)
	}
}

func (c *Column) countDigits(cell table.Cell) {
	switch {
	case c.Type.Scalar == table.DecimalScalar:
		whole, fraction, _ := strings.Cut(cell.Value, ".")
		c.whole = max(c.whole, len(strings.TrimLeft(whole, "-0")))
		c.fraction = max(c.fraction, len(fraction))
	case cell.Kind == table.Time:
		t, _, _ := table.ParseTime(cell.Value)
		c.nanoseconds = c.nanoseconds || t.Nanosecond()%int(time.Microsecond) != 0
	}
}

// settled returns the type that the column is written with.
func (c *Column) settled() table.Type {
	t := c.Type
	if t.Scalar == table.UntypedScalar {
		return c.guess.Type
	}
	misfit := c.misfit
	declaredFits := t.Precision > 0 && t.Precision <= maxDigits && c.fraction <= t.Scale &&
		c.whole+t.Scale <= t.Precision
	if t.Scalar == table.DecimalScalar && !declaredFits {
		t.Precision, t.Scale = maxDigits, c.fraction
		misfit = misfit || c.whole+c.fraction > maxDigits
	}
	switch {
	case misfit && t.List:
		return table.Type{Scalar: table.JSONScalar}
	case misfit:
		return table.Type{Scalar: table.TextScalar}
	}
	return t
}

// An encoder turns a cell that its type holds into a value.
type encoder func(table.Cell) parquet.Value

// leaf returns the Parquet type for the scalars of t.
func leaf(t table.Type, nanoseconds bool) (parquet.Node, encoder) {
	unit, count := parquet.Microsecond, time.Time.UnixMicro
	if nanoseconds {
		unit, count = parquet.Nanosecond, time.Time.UnixNano
	}
	// Errors of parsing are ignored below, because Type.Holds has ruled them out.
	moment := func(c table.Cell) time.Time {
		t, _, _ := table.ParseTime(c.Value)
		return t
	}
	switch t.Scalar {
	case table.IntegerScalar:
		return parquet.Int(64), func(c table.Cell) parquet.Value {
			n, _ := strconv.ParseInt(c.Value, 10, 64)
			return parquet.Int64Value(n)
		}
	case table.FloatScalar:
		return parquet.Leaf(parquet.DoubleType), func(c table.Cell) parquet.Value {
			n, _ := strconv.ParseFloat(c.Value, 64)
			return parquet.DoubleValue(n)
		}
	case table.BooleanScalar:
		return parquet.Leaf(parquet.BooleanType), func(c table.Cell) parquet.Value {
			return parquet.BooleanValue(c.Value == "true")
		}
	case table.DecimalScalar:
		node := parquet.Decimal(t.Scale, t.Precision, parquet.FixedLenByteArrayType(decimalBytes))
		return node, func(c table.Cell) parquet.Value { return decimalValue(c.Value, t.Scale) }
	case table.DateScalar:
		return parquet.Date(), func(c table.Cell) parquet.Value {
			return parquet.Int32Value(int32(moment(c).Unix() / secondsPerDay))
		}
	case table.ClockScalar:
		return parquet.TimeAdjusted(unit, false), func(c table.Cell) parquet.Value {
			return parquet.Int64Value(count(moment(c).AddDate(1970, 0, 0))) // It is parsed into the year 0.
		}
	case table.TimestampScalar, table.InstantScalar:
		return parquet.TimestampAdjusted(unit, t.Scalar == table.InstantScalar), func(c table.Cell) parquet.Value {
			return parquet.Int64Value(count(moment(c)))
		}
	case table.UUIDScalar:
		return parquet.UUID(), func(c table.Cell) parquet.Value {
			id, _ := uuid.Parse(c.Value)
			return parquet.FixedLenByteArrayValue(id[:])
		}
	case table.BytesScalar:
		return parquet.Leaf(parquet.ByteArrayType), func(c table.Cell) parquet.Value {
			return parquet.ByteArrayValue(c.Bytes())
		}
	case table.JSONScalar:
		return parquet.JSON(), func(c table.Cell) parquet.Value { return parquet.ByteArrayValue(c.AppendJSON(nil)) }
	}
	return parquet.String(), func(c table.Cell) parquet.Value { return parquet.ByteArrayValue([]byte(c.Value)) }
}

// decimalValue returns a number times ten to the scale, in two's complement.
func decimalValue(text string, scale int) parquet.Value {
	whole, fraction, _ := strings.Cut(text, ".")
	n := new(big.Int)
	n.SetString(whole+fraction, 10)
	n.Mul(n, powerOfTen(scale-len(fraction)))
	n.Mod(n, new(big.Int).Lsh(big.NewInt(1), 8*decimalBytes))
	return parquet.FixedLenByteArrayValue(n.FillBytes(make([]byte, decimalBytes)))
}
