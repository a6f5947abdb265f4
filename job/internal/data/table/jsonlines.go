package table

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"
)

// maxDepth is the nesting that encoding/json allows.
const maxDepth = 10_000

// jsonLines reads one object a line. Its columns are the keys, in the order of
// their first appearance.
type jsonLines struct {
	text    *lines
	header  *Header
	need    []string
	matches [][]int // for each of need, the columns that match it, best first
}

func startsAsJSON(text *lines) bool {
	line, _ := text.skipBlank() // Reading will report an error.
	line = strings.TrimSpace(line)
	return strings.HasPrefix(line, "{") || strings.HasPrefix(line, "[{") || line == "["
}

func openJSONLines(text *lines, opts Options) (*jsonLines, error) {
	if len(opts.Columns) > 0 {
		return nil, Fault(ErrOption, 0, "leave out {option}", "the keys of JSON Lines name its columns").
			WithOption("columns")
	}
	line, err := text.skipBlank()
	if errors.Is(err, io.EOF) {
		err = EmptyFile()
	}
	if err != nil {
		return nil, err
	}
	j := &jsonLines{
		text:    text,
		header:  &Header{index: make(map[string]int)},
		need:    opts.Need,
		matches: make([][]int, len(opts.Need)),
	}
	// The first line's keys are known before the first Read, as a header is.
	_, err = j.parse(line, nil)
	return j, err
}

func (j *jsonLines) next(row *Row) error {
	line, err := j.text.skipBlank()
	if errors.Is(err, io.EOF) {
		if lacking := missing(j.header.Names, j.need); len(lacking) > 0 {
			return &ColumnError{Missing: lacking, Columns: j.header.Names}
		}
	}
	if err != nil {
		return err
	}
	row.Cells, err = j.parse(line, row.Cells)
	if err != nil {
		return err
	}
	row.Line = j.text.number
	j.text.skip(1)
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

func (j *jsonLines) parse(line string, cells []Cell) (_ []Cell, err error) {
	object := gjson.Parse(line)
	if !object.IsObject() || !ValidJSON(line) {
		return nil, j.malformed(line)
	}
	cells = append(cells[:0], make([]Cell, len(j.header.Names))...)
	column := -1
	object.ForEach(func(key, value gjson.Result) bool {
		name := unquote(key)
		column, err = j.column(name, column+1)
		if err != nil {
			return false
		}
		if column == len(cells) {
			cells = append(cells, Cell{})
		}
		if cells[column].Kind != Absent {
			err = Fault(ErrSyntax, j.text.number, "remove or rename one", "the key %.60q appears twice", name)
			return false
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
func (j *jsonLines) column(name string, expected int) (int, error) {
	h := j.header
	if expected < len(h.Names) && h.Names[expected] == name {
		return expected, nil
	}
	if column, ok := h.index[name]; ok {
		return column, nil
	}
	column := len(h.Names)
	if column == MaxColumns {
		return 0, TooManyColumns(j.text.number)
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

func (j *jsonLines) malformed(line string) error {
	number := j.text.number
	line = strings.TrimSpace(line)
	switch {
	case strings.HasPrefix(line, "["):
		return Fault(ErrSyntax, number, "write one object a line, as jq -c '.[]' does",
			"this is a JSON array, not JSON Lines")
	case line == "{":
		return Fault(ErrSyntax, number, "write one object a line, as jq -c . does",
			"this JSON object is spread over several lines")
	}
	remedy := `write one object a line, such as {"text": "..."}`
	if ValidJSON(strings.NewReplacer("NaN", "0", "Infinity", "0").Replace(line)) && strings.HasPrefix(line, "{") {
		remedy = "write null in place of NaN and Infinity"
	}
	if err := json.Unmarshal([]byte(line), new(json.RawMessage)); err != nil {
		return Fault(ErrSyntax, number, remedy, "not valid JSON: %v", err)
	}
	return Fault(ErrSyntax, number, remedy, "not a JSON object")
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
