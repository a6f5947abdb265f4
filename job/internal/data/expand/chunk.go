package expand

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/job/internal/data/garbage"
	"github.com/sluice/sluice/job/internal/data/table"
)

// chunks gives a row for each piece of a column's text.
type chunks struct {
	numbered
	need   []string
	column int // in need
	size   int

	rest string // the text that is still to be cut
	// whole is the size of the text, which is held until its last piece.
	whole int
	pacer garbage.Pacer
	// cell and needed are the places in the row that a piece takes.
	cell   int
	needed []int
	// cutOther is the column in which a value other than text was cut, if any.
	cutOther string
}

func (c *chunks) Read() (table.Row, error) {
	if c.rest == "" {
		if err := c.advance(); err != nil {
			return table.Row{}, err
		}
		text := c.row.Needed[c.column]
		if cut(text, c.size) == len(text) {
			return c.next(), nil
		}
		if err := c.begin(text); err != nil {
			return table.Row{}, err
		}
		c.whole = len(text)
		garbage.Free(c.whole) // Reading it has left copies behind.
	}
	end := cut(c.rest, c.size)
	piece := c.rest[:end]
	c.rest = c.rest[end:]
	c.pacer.Made(len(piece), c.whole)
	c.row.Cells[c.cell] = table.Cell{Kind: table.Text, Value: piece}
	for _, i := range c.needed {
		c.row.Needed[i] = piece
	}
	return c.next(), nil
}

// begin finds where the row has the text that is to be cut.
func (c *chunks) begin(text string) error {
	// In JSON, the key that a name stands for can differ from row to row.
	names := c.numbered.Header().Names[:len(c.row.Cells)]
	for i, cell := range c.row.Cells {
		if cell.Kind == table.Absent {
			names[i] = ""
		}
	}
	c.rest, c.cell, c.needed = text, table.Match(names, c.need[c.column]), c.needed[:0]
	for i, name := range c.need {
		if table.Match(names, name) == c.cell {
			c.needed = append(c.needed, i)
		}
	}
	if table.HoldsFile(text) {
		return table.Fault(table.ErrOption, c.row.Line, "give {option} a column of text",
			"column %.60q holds bytes", names[c.cell]).WithOption("chunk")
	}
	if c.row.Cells[c.cell].Kind != table.Text {
		c.cutOther = names[c.cell]
	}
	return nil
}

// Header makes the column text if its type cannot hold the pieces, such as those of a JSON value.
func (c *chunks) Header() *table.Header {
	h := c.numbered.Header()
	if c.cutOther != "" {
		h.Types[table.Match(h.Names, c.cutOther)] = table.Type{Scalar: table.TextScalar}
	}
	return h
}

// A boundary is a place at which text can be cut. A greater one is better.
type boundary int

const (
	insideCharacter boundary = iota // before an accent, or within a joined emoji
	insideWord
	afterWord
	afterLine
	afterSentence
	afterLastSentence // of a line, which is a paragraph in text without blank lines
	afterParagraph
)

// cut returns the length in bytes of a text's first piece. That has at most size
// characters, and ends at the last of the best boundaries among them. It takes
// as much of the white space at that boundary as fits.
//
// Answers are kept under their pieces, so a change here makes users buy them again.
func cut(text string, size int) int {
	limit := 0
	for n := 0; n < size && limit < len(text); n++ {
		_, width := utf8.DecodeRuneInString(text[limit:])
		limit += width
	}
	if limit == len(text) {
		return limit
	}
	end, best := limit, insideCharacter
	for i := 0; i < limit; {
		r, width := utf8.DecodeRuneInString(text[i:])
		i += width
		if isSpace(r) {
			continue
		}
		space := leadingSpace(text[i:min(len(text), limit+lookahead)])
		if kind := boundaryAt(text, i, space); kind >= best {
			end, best = min(i+len(space), limit), kind
		}
	}
	return end
}

// lookahead is how many bytes past a piece are looked at, which is enough to see a blank line there.
const lookahead = 16

// isSpace leaves out the spaces that are there to keep words together.
func isSpace(r rune) bool { return unicode.IsSpace(r) && r != '\u00a0' && r != '\u202f' }

func leadingSpace(text string) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, isSpace))]
}

// boundaryAt judges the place i, which follows a visible character and is followed by the given white space.
func boundaryAt(text string, i int, space string) boundary {
	if space == "" {
		return boundaryWithoutSpace(text[:i], text[i:])
	}
	lineEnds := max(strings.Count(space, "\n"), strings.Count(space, "\r"))
	endsSentence := unicode.Is(unicode.Sentence_Terminal, lastBeforeClosers(text[:i]))
	switch {
	case lineEnds > 1 || strings.ContainsAny(space, "\f\u2029"):
		return afterParagraph
	case endsSentence && lineEnds > 0:
		return afterLastSentence
	case endsSentence:
		return afterSentence
	case lineEnds > 0:
		return afterLine
	}
	return afterWord
}

func boundaryWithoutSpace(before, after string) boundary {
	const joiner = '\u200d'
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	switch {
	case last < utf8.RuneSelf && next < utf8.RuneSelf:
		return insideWord
	case last == joiner || next == joiner || unicode.IsMark(next):
		return insideCharacter
	// Chinese and Japanese put no space after their full stops.
	case strings.ContainsRune("。！？", lastBeforeClosers(before)) && !isCloser(next):
		return afterSentence
	}
	return insideWord
}

// lastBeforeClosers returns the last character that is not one of a few closing quotes or brackets.
func lastBeforeClosers(text string) rune {
	const mostBytes = 16
	r, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(text[max(len(text)-mostBytes, 0):], isCloser))
	return r
}

func isCloser(r rune) bool { return r == '"' || r == '\'' || unicode.In(r, unicode.Pe, unicode.Pf) }
