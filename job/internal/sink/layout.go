package sink

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/data/record"
	"github.com/sluice/sluice/job/internal/data/table"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// A Layout gives the columns of a job's results: those of the input, then
// output, status and error, then the fields of a structured answer.
type Layout struct {
	Input []string `json:"input"`
	// Types has the type of each column of the input, unless that has none.
	Types  []table.Type   `json:"types,omitzero"`
	Fields []schema.Field `json:"fields,omitzero"`
	// Metadata is that of the input, as in a [table.Header].
	Metadata map[string]string `json:"metadata,omitzero"`
	// Ready is set if the input is a Batch file.
	Ready bool `json:"ready,omitzero"`
	// Embedding is set if each answer is a vector, as little-endian float32
	// bytes. The column embedding then takes the place of output.
	Embedding bool `json:"embedding,omitzero"`
	// Model adds the column model, which names the target that answered.
	Model bool `json:"model,omitzero"`
	// Details adds the facts of each answer's purchase, after the fields.
	Details bool `json:"details,omitzero"`
	// Key is the column of the input that identifies a row, if any.
	Key string `json:"key,omitzero"`
}

// A Selection chooses a part of the results. The zero value chooses all.
type Selection struct {
	Columns []string       // in the order that is wanted
	States  []engine.State // of the rows that are wanted
}

func (s Selection) includes(r engine.Result) bool {
	return len(s.States) == 0 || slices.Contains(s.States, r.State)
}

// A column is a column of the results.
type column struct {
	name  string
	typ   table.Type
	index int // among the cells that [Layout.Cells] gives
}

// The places of the answer's columns, counted from the end of the input's.
const (
	outputOffset = iota
	statusOffset
	errorOffset
	modelOffset
)

var (
	textType = table.Type{Scalar: table.TextScalar}
	null     = table.Cell{Kind: table.Null}
)

// Names returns the name of each cell that [Layout.Cells] gives, as files have it.
func (l Layout) Names() []string { return namesOf(l.columns(nil, "", nil)) }

// jobFor returns the job with results that have no more than the layout needs.
func (l Layout) jobFor(job *engine.Job) *engine.Job {
	if l.Model || l.Details || l.Key != "" {
		return job
	}
	return job.Brief()
}

// FieldColumn returns the index of a field's cell.
func (l Layout) FieldColumn(field int) int {
	return len(l.Names()) - len(l.details()) - len(l.Fields) + field
}

func namesOf(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

// columns returns all the columns under distinct names, of which the input has
// first pick. fit, if set, makes a name acceptable to a database, where case
// tells no two apart. No column gets the reserved name, if there is one,
// and the details give way to the columns that a user has added to a table.
func (l Layout) columns(fit func(string) string, reserved string, users []string) []column {
	var columns []column
	add := func(name string, t table.Type) { columns = append(columns, column{name, t, len(columns)}) }
	for i, name := range l.Input {
		var t table.Type
		if i < len(l.Types) {
			t = l.Types[i]
		}
		add(name, t)
	}
	if l.Embedding {
		add("embedding", table.Type{Scalar: table.VectorScalar})
	} else {
		add("output", textType)
	}
	add("status", textType)
	add("error", textType)
	if l.Model {
		add("model", textType)
	}
	for _, f := range l.Fields {
		add(f.Name, f.ColumnType())
	}

	firstDetail := len(columns)
	for _, d := range l.details() {
		add(d.name, table.Type{Scalar: d.scalar})
	}
	taken := map[string]bool{}
	if reserved != "" {
		taken[strings.ToLower(reserved)] = true
	}
	for i, c := range columns {
		if i == firstDetail {
			for _, name := range users {
				taken[strings.ToLower(name)] = true
			}
		}
		if fit != nil || i >= len(l.Input) {
			columns[i].name = freeName(c.name, taken, fit)
		}
		taken[strings.ToLower(columns[i].name)] = true
	}
	return columns
}

// freeName returns name, or else the first of sluice_name, sluice2_name and so
// on that is not taken.
func freeName(name string, taken map[string]bool, fit func(string) string) string {
	candidate := name
	for n := 1; ; n++ {
		if fit != nil {
			candidate = fit(candidate)
		}
		if !taken[strings.ToLower(candidate)] {
			return candidate
		}
		candidate = "sluice_" + name
		if n > 1 {
			candidate = fmt.Sprintf("sluice%d_%s", n, name)
		}
	}
}

// pick returns the selected ones among all of a layout's columns.
func (s Selection) pick(columns []column) ([]column, error) {
	if len(s.Columns) == 0 {
		return columns, nil
	}
	names := namesOf(columns)
	var picked []column
	for _, name := range s.Columns {
		i := table.Match(names, name)
		if i < 0 {
			return nil, &table.ColumnError{Missing: []string{name}, Columns: names}
		}
		if !slices.Contains(picked, columns[i]) {
			picked = append(picked, columns[i])
		}
	}
	return picked, nil
}

// Cells returns a result's cell for each column. It reuses the memory of buffer.
func (l Layout) Cells(buffer []table.Cell, r engine.Result) ([]table.Cell, error) {
	cells, err := l.inputCells(buffer, r)
	if err != nil {
		return nil, err
	}
	output, failure := null, null
	switch {
	case r.State != engine.Answered:
	case l.Embedding:
		output = table.Cell{Kind: table.Vector, Value: r.Output}
	case l.Ready:
		output = table.TextCell(codec.AnswerText(l.input(cells, "url").Value, r.Output))
	default:
		output = table.TextCell(r.Output)
	}
	if r.Failure != nil {
		failure = table.TextCell(r.Failure.Error())
	}
	cells = append(cells, output, table.TextCell(string(r.State)), failure)
	if l.Model {
		cells = append(cells, textOrNull(r.Target))
	}
	for _, f := range l.Fields {
		cells = append(cells, fieldCell(f, r.Output))
	}
	for _, d := range l.details() {
		if r.State == engine.Answered {
			cells = append(cells, d.cell(&r))
		} else {
			cells = append(cells, null)
		}
	}
	return cells, nil
}

func fieldCell(f schema.Field, answer string) table.Cell {
	value := f.In(answer)
	switch {
	case value.Type == gjson.Null:
		return null
	case f.Type == schema.Text:
		return table.TextCell(value.String())
	}
	cell := table.Cell{Kind: table.JSON, Value: value.Get("@ugly").Raw}
	// A row that is kept from an earlier run may have been asked for another type.
	if !f.ColumnType().Holds(cell) {
		return null
	}
	return cell
}

// inputCells pads a row that was read before the last columns were known.
func (l Layout) inputCells(buffer []table.Cell, r engine.Result) ([]table.Cell, error) {
	cells, err := record.Cells(buffer[:0], r.Data)
	if err != nil || len(cells) > len(l.Input) {
		return nil, cmp.Or(err, record.ErrDamaged)
	}
	return append(cells, make([]table.Cell, len(l.Input)-len(cells))...), nil
}

func (l Layout) input(cells []table.Cell, name string) table.Cell {
	if i := table.Match(l.Input, name); i >= 0 {
		return cells[i]
	}
	return table.Cell{}
}
