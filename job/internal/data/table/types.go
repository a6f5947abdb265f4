package table

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"
)

// A Scalar is the type of a single value. Journals store these names.
type Scalar string

// The scalar types.
const (
	UntypedScalar   Scalar = "" // The source has no types, as a text file has none.
	TextScalar      Scalar = "text"
	IntegerScalar   Scalar = "integer" // 64 bits, signed
	FloatScalar     Scalar = "float"   // 64 bits
	DecimalScalar   Scalar = "decimal"
	BooleanScalar   Scalar = "boolean"
	DateScalar      Scalar = "date"
	ClockScalar     Scalar = "time"
	TimestampScalar Scalar = "timestamp" // with no time zone
	InstantScalar   Scalar = "instant"   // a timestamp with a time zone
	UUIDScalar      Scalar = "uuid"
	BytesScalar     Scalar = "bytes"
	JSONScalar      Scalar = "json"
	VectorScalar    Scalar = "vector"
)

// A Type is the type of a column, which goes with it from a source to a sink.
type Type struct {
	Scalar Scalar `json:"scalar,omitzero"`
	// List is set if each value is a JSON array of scalars.
	List bool `json:"list,omitzero"`
	// Precision and Scale count all the digits of a decimal, and those after
	// its point. Precision is 0 if the source sets no bound.
	Precision int `json:"precision,omitzero"`
	Scale     int `json:"scale,omitzero"`
	// Postgres is the type's name in the PostgreSQL database that it came from.
	Postgres string `json:"postgres,omitzero"`
	// Parquet is the exact type in the Parquet file that the column came from,
	// in a form that only package parquet reads.
	Parquet string `json:"parquet,omitzero"`
	// Shape describes JSON values that are all built alike. It is JSON itself:
	// the name of a scalar, an array that has the shape of the items, or an
	// object that has that of each member, as in {"n":"integer","tags":["text"]}.
	Shape string `json:"shape,omitzero"`
}

// Union returns a type for the values of two. A column of nulls has no type of
// its own, and takes the other's.
func (t Type) Union(other Type) Type {
	common := Type{Scalar: t.Scalar, List: t.List}
	isNumber := func(t Type) bool { return t.Scalar == IntegerScalar || t.Scalar == FloatScalar }
	switch {
	case t == Type{}:
		return other
	case t == other || other.Scalar == UntypedScalar && (t.List || !other.List):
		return t
	case t.Scalar == UntypedScalar && (other.List || !t.List):
		return other
	case t.List != other.List:
	case t.Scalar == other.Scalar:
		common.Parquet = t.Parquet // It is used only if it holds all the values.
		return common
	case isNumber(t) && isNumber(other):
		common.Scalar = FloatScalar
		return common
	}
	return Type{Scalar: TextScalar}
}

var timeLayouts = map[Scalar]string{
	DateScalar:      DateLayout,
	ClockScalar:     ClockLayout,
	TimestampScalar: TimestampLayout,
	InstantScalar:   InstantLayout,
}

// IsTime reports whether s is one of the four scalars of time.
func (s Scalar) IsTime() bool { return timeLayouts[s] != "" }

// TimeCell returns a moment as a value of one of the four scalars of time.
func TimeCell(t time.Time, scalar Scalar) Cell {
	return Cell{Time, t.UTC().Format(timeLayouts[scalar])}
}

// ParseTime undoes [TimeCell], and tells which of the scalars the text is.
func ParseTime(text string) (t time.Time, scalar Scalar, ok bool) {
	switch {
	case strings.Index(text, ":") == len("15"):
		scalar = ClockScalar
	case len(text) == len(DateLayout):
		scalar = DateScalar
	case strings.HasSuffix(text, "Z"):
		scalar = InstantScalar
	default:
		scalar = TimestampScalar
	}
	t, err := time.Parse(timeLayouts[scalar], text)
	return t, scalar, err == nil
}

// Items returns the items of a cell that is a JSON array.
func (c Cell) Items() (items []Cell, ok bool) {
	if c.Kind != JSON || !strings.HasPrefix(c.Value, "[") {
		return nil, false
	}
	for _, item := range gjson.Parse(c.Value).Array() {
		items = append(items, jsonCell(item))
	}
	return items, true
}

// Members returns the names and the values in a cell that is a JSON object.
func (c Cell) Members() (names []string, values []Cell, ok bool) {
	if c.Kind != JSON || !strings.HasPrefix(c.Value, "{") {
		return nil, nil, false
	}
	for name, value := range gjson.Parse(c.Value).All() {
		names, values = append(names, unquote(name)), append(values, jsonCell(value))
	}
	return names, values, true
}

// Holds reports whether a cell is null or a value of the type. A source's word
// is not enough: PostgreSQL has the date "infinity", and SQLite takes anything.
func (t Type) Holds(c Cell) bool {
	if c.IsNull() {
		return true
	}
	if !t.List {
		return t.Scalar.holds(c)
	}
	items, ok := c.Items()
	for _, item := range items {
		ok = ok && (item.IsNull() || t.Scalar.holds(item))
	}
	return ok
}

func (s Scalar) holds(c Cell) bool {
	switch s {
	case IntegerScalar:
		_, err := strconv.ParseInt(c.Value, 10, 64)
		return c.Kind == JSON && err == nil
	case FloatScalar:
		n, err := strconv.ParseFloat(c.Value, 64)
		return err == nil && (c.Kind == JSON || math.IsNaN(n) || math.IsInf(n, 0))
	case DecimalScalar:
		return c.Kind == JSON && strings.Trim(c.Value, "-.0123456789") == ""
	case BooleanScalar:
		return c.Kind == JSON && (c.Value == "true" || c.Value == "false")
	case DateScalar, ClockScalar, TimestampScalar, InstantScalar:
		_, scalar, ok := ParseTime(c.Value)
		return ok && (scalar == s || scalar == DateScalar && s == TimestampScalar)
	case UUIDScalar:
		return uuid.Validate(c.Value) == nil
	}
	return true
}

// A Guess finds the narrowest type that holds all the values of a column. The
// zero value is ready to use.
type Guess struct {
	Type
	inexact bool // It has seen an integer that a float would round.
}

// Add widens the guess, if need be, to hold one more value.
func (g *Guess) Add(c Cell) {
	if c.IsNull() || g.Scalar == TextScalar {
		return
	}
	scalar := scalarOf(c)
	if scalar == IntegerScalar {
		n, _ := strconv.ParseInt(c.Value, 10, 64) // scalarOf has checked it.
		g.inexact = g.inexact || n > 1<<53 || n < -1<<53
	}
	between := func(a, b Scalar) bool { return g.Scalar == a && scalar == b || g.Scalar == b && scalar == a }
	switch {
	case g.Scalar == UntypedScalar || g.Scalar == scalar:
		g.Scalar = scalar
	case between(IntegerScalar, FloatScalar) && !g.inexact:
		g.Scalar = FloatScalar
	case between(DateScalar, TimestampScalar):
		g.Scalar = TimestampScalar
	default:
		g.Scalar = TextScalar
	}
}

// scalarOf returns the narrowest scalar that holds a cell exactly.
func scalarOf(c Cell) Scalar {
	switch {
	case c.Kind == Binary:
		return BytesScalar
	case c.Kind == Time:
		if _, scalar, ok := ParseTime(c.Value); ok {
			return scalar
		}
	case c.Kind != JSON:
	case IntegerScalar.holds(c):
		return IntegerScalar
	case BooleanScalar.holds(c):
		return BooleanScalar
	case FloatScalar.holds(c) && strings.ContainsAny(c.Value, ".eE"):
		return FloatScalar
	case strings.HasPrefix(c.Value, "[") || strings.HasPrefix(c.Value, "{"):
		return JSONScalar
	}
	return TextScalar
}
