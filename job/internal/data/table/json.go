package table

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDepth is the nesting that encoding/json allows.
const maxDepth = 10_000

// An object is the text of one row of a JSON file, which is not checked yet.
type object struct {
	text string
	line int // on which it starts
	item int // its number in an array, from 1; 0 in JSON Lines
}

// objects reads rows from JSON objects. Its columns are the keys, in the order
// of their first appearance.
type objects struct {
	nextObject func() (object, error)
	// first is the first object, and firstCells its values. They are still to be read.
	first      object
	firstCells []Cell
	header     *Header
	need       []string
	matches    [][]int // for each of need, the columns that match it, best first
}

func openObjects(next func() (object, error), opts Options) (*objects, error) {
	if len(opts.Columns) > 0 {
		return nil, Fault(ErrOption, 0, "leave out {option}", "the keys of a JSON file name its columns").
			WithOption("columns")
	}
	first, err := next()
	if errors.Is(err, io.EOF) {
		err = EmptyFile()
	}
	if err != nil {
		return nil, err
	}
	j := &objects{
		nextObject: next,
		first:      object{line: first.line, item: first.item},
		header:     &Header{index: make(map[string]int)},
		need:       opts.Need,
		matches:    make([][]int, len(opts.Need)),
	}
	// The first object's keys are known before the first Read, as a header is.
	j.firstCells, err = j.parse(first, nil)
	return j, err
}

// nextCells returns the next object and its values, in the memory of buffer.
func (j *objects) nextCells(buffer []Cell) (object, []Cell, error) {
	if o := j.first; o.line > 0 {
		j.first = object{}
		return o, j.firstCells, nil
	}
	o, err := j.nextObject()
	if err != nil {
		return o, nil, err
	}
	cells, err := j.parse(o, buffer)
	return o, cells, err
}

func (j *objects) next(row *Row) error {
	o, cells, err := j.nextCells(row.Cells)
	if errors.Is(err, io.EOF) {
		if lacking := missing(j.header.Names, j.need); len(lacking) > 0 {
			return &ColumnError{Missing: lacking, Columns: j.header.Names}
		}
	}
	if err != nil {
		return err
	}
	row.Cells = cells
	row.Line = cmp.Or(o.item, o.line) // An array is often one line.
	for i, columns := range j.matches {
		row.Needed[i] = ""
		for _, column := range columns {
			if cell := row.Cells[column]; cell.Kind != Absent {
				row.Needed[i] = cell.Value
				break
			}
		}
	}
	return nil
}

func (j *objects) parse(o object, cells []Cell) (_ []Cell, err error) {
	valid := ValidJSON(o.text)
	if !valid {
		o.text = withoutPythonNumbers(o.text)
		valid = ValidJSON(o.text)
	}
	members := gjson.Parse(o.text)
	if !valid || !members.IsObject() {
		return nil, o.malformed()
	}
	cells = append(cells[:0], make([]Cell, len(j.header.Names))...)
	column := -1
	members.ForEach(func(key, value gjson.Result) bool {
		name := unquote(key)
		column, err = j.column(name, column+1, o.line)
		if err != nil {
			return false
		}
		if column == len(cells) {
			cells = append(cells, Cell{})
		}
		if cells[column].Kind != Absent {
			err = o.fault("remove or rename one", "the key %.60q appears twice", name)
			return false
		}
		// How a file is indented must not change what its rows ask.
		if value.Type == gjson.JSON && strings.Contains(value.Raw, "\n") {
			value = value.Get("@ugly")
		}
		cells[column] = jsonCell(value)
		return true
	})
	return cells, err
}

func jsonCell(value gjson.Result) Cell {
	switch value.Type {
	case gjson.Null:
		return Cell{Kind: Null}
	case gjson.String:
		return Cell{Text, unquote(value)}
	}
	return Cell{JSON, value.Raw}
}

// column returns the column of a key, which is usually the expected one, and
// adds it if it is new.
func (j *objects) column(name string, expected, line int) (int, error) {
	h := j.header
	if expected < len(h.Names) && h.Names[expected] == name {
		return expected, nil
	}
	if column, ok := h.index[name]; ok {
		return column, nil
	}
	column := len(h.Names)
	if column == MaxColumns {
		return 0, TooManyColumns(line)
	}
	name = strings.Clone(name) // It would otherwise keep its whole line in memory.
	h.Names, h.index[name] = append(h.Names, name), column
	for i, need := range j.need {
		if need == name {
			j.matches[i] = append([]int{column}, j.matches[i]...)
		} else if Match(h.Names[column:], need) == 0 {
			j.matches[i] = append(j.matches[i], column)
		}
	}
	return column, nil
}

func (o object) fault(remedy, cause string, args ...any) error {
	if o.item > 0 {
		cause = fmt.Sprintf("item %d of the array: %s", o.item, cause)
	}
	return Fault(ErrSyntax, o.line, remedy, cause, args...)
}

func (o object) malformed() error {
	const remedy = `write each row as an object, such as {"text": "..."}`
	if strings.TrimSpace(o.text) == "{" {
		return o.fault("write an array of objects, or one object a line, as jq -c does",
			"this JSON object is spread over several lines")
	}
	if err := json.Unmarshal([]byte(o.text), new(json.RawMessage)); err != nil {
		return o.fault(remedy, "not valid JSON: %v", err)
	}
	return o.fault(remedy, "not a JSON object")
}

// pythonNumbers has the numbers that Python writes although JSON has none such,
// and what stands for each. NaN is how pandas marks a missing value.
var pythonNumbers = strings.NewReplacer("NaN", "null", "-Infinity", `"-Infinity"`, "Infinity", `"Infinity"`)

// withoutPythonNumbers replaces those numbers outside the strings of a text.
func withoutPythonNumbers(text string) string {
	var out strings.Builder
	for {
		open := strings.IndexByte(text, '"')
		if open < 0 {
			return out.String() + pythonNumbers.Replace(text)
		}
		end := open + 1
		for end < len(text) && text[end] != '"' {
			if text[end] == '\\' {
				end++
			}
			end++
		}
		end = min(end+1, len(text))
		out.WriteString(pythonNumbers.Replace(text[:open]))
		out.WriteString(text[open:end])
		text = text[end:]
	}
}

// ValidJSON is json.Valid, by a faster route where nesting cannot be too deep.
func ValidJSON(s string) bool {
	if len(s) <= maxDepth || strings.Count(s, "[")+strings.Count(s, "{") <= maxDepth {
		return gjson.Valid(s)
	}
	return json.Valid([]byte(s))
}

// unquote returns a valid JSON string's text. gjson drops the character after
// half a surrogate pair, which text that was cut to a length often has.
func unquote(s gjson.Result) string {
	if len(s.Raw) == len(s.Str)+2 || !strings.Contains(s.Str, "\ufffd") {
		return s.Str
	}
	var text string
	_ = json.Unmarshal([]byte(s.Raw), &text) // ValidJSON has accepted it
	return text
}
