package sink

import (
	"cmp"
	"encoding/json"
	"strconv"

	"github.com/sluice/sluice/job/internal/data/table"
)

// A Column describes a column of the results to another program.
type Column struct {
	Name string `json:"name"`
	// Type has the form of a [table.Type]'s Shape.
	Type json.RawMessage `json:"type"`
}

// Describe returns the columns as files have them.
func (l Layout) Describe() (described []Column) {
	for _, c := range l.columns(nil, "", nil) {
		shape := strconv.Quote(string(cmp.Or(c.typ.Scalar, table.JSONScalar)))
		if c.typ.List {
			shape = "[" + shape + "]"
		}
		described = append(described, Column{c.name, json.RawMessage(cmp.Or(c.typ.Shape, shape))})
	}
	return described
}
