package table

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A Kind says how to understand a cell's value. Journals store these numbers.
type Kind uint8

// The kinds of cell.
const (
	// Absent is a key that a JSON line does not have. It is left out of JSON
	// Lines, and empty in the other formats.
	Absent Kind = iota
	// Null is the null of JSON, Parquet or a database.
	Null
	// Text is a string. Every cell of a CSV or TSV file is Text.
	Text
	// JSON is the exact text of a number, boolean, array or object.
	JSON
	// Time is a date, a time of day or both, in one of the layouts below.
	Time
	// Binary is bytes that are not text, written as \x and then in hex.
	Binary
	// Vector is an embedding, as little-endian float32 bytes. Only results have it.
	Vector
)

// The layouts of a [Time] cell. Databases and spreadsheets all read them.
const (
	DateLayout      = time.DateOnly
	ClockLayout     = "15:04:05.999999999"
	TimestampLayout = DateLayout + " " + ClockLayout
	InstantLayout   = TimestampLayout + "Z07:00"
)

// A Cell is one value. Value is what a prompt shows: it is empty for Absent
// and Null, and unquoted for Text.
type Cell struct {
	Kind  Kind
	Value string
}

// IsNull reports whether the cell has no value.
func (c Cell) IsNull() bool { return c.Kind == Absent || c.Kind == Null }

// TextCell returns a Text cell, in which bytes that are not UTF-8 are replaced.
func TextCell(text string) Cell {
	return Cell{Text, strings.ToValidUTF8(text, "\uFFFD")}
}

// FloatCell returns a number of 32 or 64 bits in the fewest digits that keep
// it. It has no exponent unless it is far beyond any id. JSON has no NaN or
// infinity, so those become Text.
func FloatCell(n float64, bits int) Cell {
	size := math.Abs(n)
	switch {
	case math.IsNaN(n):
		return Cell{Text, "NaN"}
	case math.IsInf(n, 1):
		return Cell{Text, "Infinity"}
	case math.IsInf(n, -1):
		return Cell{Text, "-Infinity"}
	case size >= 1e30 || size > 0 && size < 1e-15:
		return Cell{JSON, strconv.FormatFloat(n, 'g', -1, bits)}
	}
	return Cell{JSON, strconv.FormatFloat(n, 'f', -1, bits)}
}

// hexMark starts the value of a Binary cell.
const hexMark = `\x`

// BytesCell returns Text if data is text, and Binary if it is not. Older
// programs store their strings as plain bytes, and a prompt should show them.
func BytesCell(data []byte) Cell {
	text := string(data)
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") && !strings.HasPrefix(text, hexMark) {
		return Cell{Text, text}
	}
	return Cell{Binary, hexMark + hex.EncodeToString(data)}
}

// Bytes undoes [BytesCell].
func (c Cell) Bytes() []byte {
	if c.Kind != Binary {
		return []byte(c.Value)
	}
	data, _ := hex.DecodeString(strings.TrimPrefix(c.Value, hexMark)) // BytesCell wrote it.
	return data
}

// IsHex reports whether a value has the form of a Binary cell's. That is how
// bytes are known inside a JSON value, and in a file that PostgreSQL exported.
func IsHex(value string) bool {
	digits, marked := strings.CutPrefix(value, hexMark)
	return marked && len(digits)%2 == 0 && strings.Trim(digits, "0123456789abcdefABCDEF") == ""
}

// maxIDBytes is the size of a SHA-256 hash. More bytes than that are no id, but the content of a file.
const maxIDBytes = 32

// HoldsFile reports whether a value is the bytes of a file, or is JSON that has such bytes inside.
func HoldsFile(value string) bool {
	if IsHex(value) {
		return len(value) > len(hexMark)+hex.EncodedLen(maxIDBytes)
	}
	isNested := strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[")
	if !isNested {
		return false
	}
	_, rest, found := strings.Cut(value, `"\`+hexMark)
	for found {
		if digits, _, _ := strings.Cut(rest, `"`); HoldsFile(hexMark + digits) {
			return true
		}
		_, rest, found = strings.Cut(rest, `"\`+hexMark)
	}
	return false
}

// Floats returns the numbers of a Vector cell.
func (c Cell) Floats() []float32 {
	floats := make([]float32, len(c.Value)/4)
	_, _ = binary.Decode([]byte(c.Value), binary.LittleEndian, floats) // The lengths agree.
	return floats
}

// Printable returns the cell as a format without vectors holds it: a Vector
// becomes a JSON array, and any other cell stays as it is.
func (c Cell) Printable() Cell {
	if c.Kind != Vector {
		return c
	}
	var items []Cell
	for _, n := range c.Floats() {
		items = append(items, FloatCell(float64(n), 32))
	}
	return ListCell(items)
}

// ListCell returns the JSON array of some cells.
func ListCell(items []Cell) Cell {
	array := []byte{'['}
	for i, item := range items {
		if i > 0 {
			array = append(array, ',')
		}
		array = item.AppendJSON(array)
	}
	return Cell{JSON, string(append(array, ']'))}
}

// AppendJSON appends the cell to dst as a JSON value.
func (c Cell) AppendJSON(dst []byte) []byte {
	switch c.Kind {
	case Absent, Null:
		return append(dst, "null"...)
	case JSON, Vector:
		return append(dst, c.Printable().Value...)
	}
	out := appender(dst)
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(c.Value) // A string into memory cannot fail.
	return out[:len(out)-len("\n")]
}

// An appender is a writer that appends to itself.
type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// JSONCell returns the cell for a JSON value, or Text if raw is not valid JSON.
func JSONCell(raw string) Cell {
	if !ValidJSON(raw) {
		return TextCell(raw)
	}
	return jsonCell(gjson.Parse(strings.TrimSpace(raw)))
}
