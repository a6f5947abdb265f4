package table

import (
	"errors"
	"io"
	"strings"
)

// jsonLines splits a file that has one object a line.
type jsonLines struct{ text *lines }

func (j jsonLines) next() (object, error) {
	line, err := j.text.skipBlank()
	if err != nil {
		return object{}, err
	}
	o := object{text: line, line: j.text.number}
	j.text.skip(1)
	return o, nil
}

// jsonArray splits a file that is one array into its items.
//
// A json.Decoder cannot take its place: it refuses Python's NaN, and sets no
// limit to the size of an item.
type jsonArray struct {
	text   decoded
	line   int // where the unread text starts
	items  int // how many have been returned
	closed bool

	// These describe the place up to which itemEnd has looked.
	depth             int
	inString, escaped bool
}

func (a *jsonArray) next() (object, error) {
	if a.closed {
		return object{}, a.checkRest()
	}
	text, err := a.text.take(a.line, a.itemEnd)
	if a.items == 0 {
		before, after, _ := strings.Cut(text, "[")
		a.line, text = a.line+strings.Count(before, "\n"), after
	}
	a.items++
	o := object{item: a.items}
	o.text, o.line = a.pass(text)
	if errors.Is(err, io.EOF) {
		return o, o.fault("check that the file was saved completely", "the array is not closed")
	}
	if err != nil {
		return o, err
	}
	a.closed = strings.HasSuffix(o.text, "]")
	o.text = o.text[:len(o.text)-1]
	if a.closed && a.items == 1 && o.text == "" {
		return o, a.checkRest()
	}
	if o.text == "" {
		return o, o.fault("remove the comma before it", "it is missing")
	}
	return o, a.text.check(o.text, o.line)
}

// pass counts the lines of some text. It returns the text without the white
// space before it, and the line on which that starts.
func (a *jsonArray) pass(text string) (trimmed string, line int) {
	trimmed = strings.TrimLeft(text, " \t\r\n")
	a.line += strings.Count(text, "\n")
	return trimmed, a.line - strings.Count(trimmed, "\n")
}

// itemEnd returns how many bytes of a block reach through the comma or bracket
// that follows the current item, or -1 if the item goes on.
func (a *jsonArray) itemEnd(block []byte) int {
	for i, c := range block {
		switch {
		case a.escaped:
			a.escaped = false
		case a.inString:
			a.escaped, a.inString = c == '\\', c != '"'
		case c == '"':
			a.inString = true
		case a.depth == 1 && (c == ',' || c == ']'):
			return i + 1
		case c == '{' || c == '[':
			a.depth++
		case a.depth > 1 && (c == '}' || c == ']'):
			a.depth--
		}
	}
	return -1
}

// checkRest returns io.EOF if only white space follows the array.
func (a *jsonArray) checkRest() error {
	for {
		c, err := a.text.ReadByte()
		switch {
		case err != nil:
			return err
		case c == '\n':
			a.line++
		case c != ' ' && c != '\t' && c != '\r':
			return Fault(ErrSyntax, a.line, "write one array of objects, or one object a line",
				"there is more after the end of the array")
		}
	}
}
