package parquet

import (
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/job/internal/data/table"
)

// Readers take decimals of up to 38 digits, which fill 16 bytes.
const (
	maxDigits    = 38
	decimalBytes = 16
)

// A column is a column to be written. A file states its types before its rows,
// so each value is first shown to observe, and only then written.
//
// The column gets the first of these types that holds all its values: the one
// that it had in a Parquet file or that its shape gives, the nearest to its type
// in the source, and text. If it has no type, its values decide.
type column struct {
	table.Type
	// preferred is the first of those types. It is nil if there is none, or once a value has not fitted.
	preferred *trial

	guess           table.Guess
	misfit          bool // Some value is not of Type.
	hasNull         bool
	whole, fraction int  // the most digits before and after a decimal's point
	nanoseconds     bool // Some time is finer than a microsecond.
}

// A trial finds out whether a type holds a column's values, by writing them.
type trial struct {
	node   parquet.Node
	field  *field
	values *leaves
}

func newColumn(t table.Type) *column {
	c := &column{Type: t}
	var node parquet.Node
	if t.Parquet != "" {
		node = decodeNode(t.Parquet)
	} else if t.Shape != "" {
		node = shapeNode(gjson.Parse(t.Shape))
	}
	if node != nil {
		fields, values := newFields(named("", node))
		c.preferred = &trial{node, fields[0], values}
	}
	return c
}

// holds reports whether a cell fits the type. To be exact, it must read back as it is.
func (t *trial) holds(cell table.Cell, exact bool) bool {
	defer t.values.reset()
	t.field.write(t.values, cell, 0)
	if exact {
		return t.field.read(t.values) == cell
	}
	return !t.values.misfit
}

// observe takes note of one of the column's values.
func (c *column) observe(cell table.Cell) {
	if cell.IsNull() {
		c.hasNull = true
		return
	}
	if c.preferred != nil && !c.preferred.holds(cell, c.Parquet != "") {
		c.preferred = nil
	}
	if c.Scalar == table.UntypedScalar {
		c.guess.Add(cell)
	}
	c.misfit = c.misfit || !c.Holds(cell)
	if !c.List {
		c.countDigits(cell)
		return
	}
	items, _ := cell.Items()
	for _, item := range items {
		c.countDigits(item)
	}
}

func (c *column) countDigits(cell table.Cell) {
	switch {
	case c.Scalar == table.DecimalScalar:
		whole, fraction, _ := strings.Cut(cell.Value, ".")
		c.whole = max(c.whole, len(strings.TrimLeft(whole, "-0")))
		c.fraction = max(c.fraction, len(fraction))
	case cell.Kind == table.Time || c.Scalar.IsTime():
		c.nanoseconds = c.nanoseconds || moment(cell).Nanosecond()%int(time.Microsecond) != 0
	}
}

// settle returns the type that the column is written with, and whether it had just that in a Parquet file.
func (c *column) settle() (node parquet.Node, unchanged bool) {
	switch {
	case c.preferred != nil && (!c.hasNull || c.preferred.node.Optional()):
		return c.preferred.node, c.Parquet != ""
	case c.preferred != nil && c.preferred.node.Required():
		return parquet.Optional(c.preferred.node), false
	}
	t := c.nearest()
	node = parquet.Optional(scalarNode(t, c.nanoseconds))
	if t.List || t.Scalar == table.VectorScalar {
		node = parquet.Optional(parquet.List(node))
	}
	return node, false
}

// nearest returns the type in the source, widened to hold all the values.
func (c *column) nearest() table.Type {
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
		return of(table.JSONScalar)
	case misfit:
		return of(table.TextScalar)
	}
	return t
}

// shapeNode returns the Parquet type for the Shape of a type. Each value in it may be null.
func shapeNode(shape gjson.Result) parquet.Node {
	switch {
	case shape.IsArray():
		return parquet.Optional(parquet.List(shapeNode(shape.Get("0"))))
	case shape.IsObject():
		group := newGroup()
		for name, member := range shape.All() {
			group.add(name.Str, shapeNode(member))
		}
		return parquet.Optional(group)
	}
	return parquet.Optional(scalarNode(of(table.Scalar(shape.Str)), false))
}

// scalarNode returns the Parquet type for the scalars of t.
func scalarNode(t table.Type, nanoseconds bool) parquet.Node {
	unit := parquet.Microsecond
	if nanoseconds {
		unit = parquet.Nanosecond
	}
	switch t.Scalar {
	case table.IntegerScalar:
		return parquet.Int(64)
	case table.FloatScalar:
		return parquet.Leaf(parquet.DoubleType)
	case table.VectorScalar:
		return parquet.Leaf(parquet.FloatType)
	case table.BooleanScalar:
		return parquet.Leaf(parquet.BooleanType)
	case table.DecimalScalar:
		return parquet.Decimal(t.Scale, t.Precision, parquet.FixedLenByteArrayType(decimalBytes))
	case table.DateScalar:
		return parquet.Date()
	case table.ClockScalar:
		return parquet.TimeAdjusted(unit, false)
	case table.TimestampScalar, table.InstantScalar:
		return parquet.TimestampAdjusted(unit, t.Scalar == table.InstantScalar)
	case table.UUIDScalar:
		return parquet.UUID()
	case table.BytesScalar:
		return parquet.Leaf(parquet.ByteArrayType)
	case table.JSONScalar:
		return parquet.JSON()
	}
	return parquet.String()
}
