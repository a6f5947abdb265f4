package table

import (
	"errors"
	"io"
	"strings"
)

// A dialect says how a line is split into fields.
type dialect struct {
	separator byte
	spaced    bool // spaces after a separator are no part of a value
}

// wholeLine is the separator of a file with one column. Valid UTF-8 never holds it.
const wholeLine = 0xff

// A record is the fields of one row, and what its quotes showed.
//
// encoding/csv cannot take its place: when strict it refuses 27" screen, and
// when lazy it lets an unclosed quote swallow the rows below.
type record struct {
	cells  []Cell
	span   int  // how many lines it covers
	opened int  // the first field that covers several lines, if span > 1
	bare   bool // it has a quote in an unquoted field
}

// A splitter splits the row that starts some lines ahead, consuming nothing.
type splitter struct {
	dialect
	record
	text    *lines
	first   int    // the row's first line, as an argument to text.peek
	maxSpan int    // the most lines that it may cover
	size    int    // its bytes so far
	rest    string // what is left of the current line, with its line end
}

func (s *splitter) split(first int) (err error) {
	s.first, s.record = first, record{cells: s.cells[:0], span: 1}
	s.rest, err = s.text.peek(first)
	if err != nil {
		return err
	}
	s.size = len(s.rest)
	hasQuote := strings.IndexByte(s.rest, '"') >= 0
	for {
		if len(s.cells) == MaxColumns {
			return TooManyColumns(s.text.number + first)
		}
		value, quoted := "", false
		if hasQuote && strings.HasPrefix(s.rest, `"`) {
			value, quoted, err = s.quoted()
			if err != nil {
				return err
			}
		}
		end := strings.IndexByte(s.rest, s.separator)
		if !quoted {
			if end >= 0 {
				value = s.rest[:end]
			} else {
				value = chomp(s.rest)
			}
			s.bare = s.bare || hasQuote && strings.Contains(value, `"`)
		}
		s.cells = append(s.cells, Cell{Text, value})
		if end < 0 {
			return nil
		}
		s.rest = s.rest[end+1:]
		if s.spaced {
			s.rest = strings.TrimLeft(s.rest, " ")
		}
	}
}

// quoted reads a field that starts with a quote. It reports false, and reads
// nothing, if the quote is part of the text, as in: "Great" it is not.
func (s *splitter) quoted() (value string, ok bool, err error) {
	var earlier []string // the field's text on the lines before the current one
	text, opening := s.rest[1:], s.span
	for rest := text; ; {
		i := strings.IndexByte(rest, '"')
		switch {
		case i < 0:
			earlier = append(earlier, text)
			text, err = s.nextLine(opening)
			if err != nil {
				return "", false, err
			}
			rest = text
		case strings.HasPrefix(rest[i+1:], `"`):
			rest = rest[i+2:]
		case s.endsField(rest[i+1:]):
			s.rest = rest[i+1:]
			return unescape(earlier, text[:len(text)-len(rest)+i]), true, nil
		case s.span == opening:
			return "", false, nil
		default:
			return "", false, s.unclosed(opening)
		}
	}
}

// unescape joins the lines of a quoted field, and halves its doubled quotes.
func unescape(earlier []string, last string) string {
	if earlier == nil {
		return strings.ReplaceAll(last, `""`, `"`)
	}
	size := len(last)
	for _, line := range earlier {
		size += len(line)
	}
	var value strings.Builder
	value.Grow(size) // To grow line by line would take several times the size of a long field.
	for _, line := range append(earlier, last) {
		for piece := range strings.SplitAfterSeq(line, `""`) {
			value.WriteString(strings.TrimSuffix(piece, `"`))
		}
	}
	return value.String()
}

func (s *splitter) endsField(rest string) bool {
	rest = strings.TrimLeft(rest, " ")
	return rest == "" || rest[0] == s.separator || rest[0] <= '\r' && chomp(rest) == ""
}

// nextLine extends the row by a line, for a quote that opened on the row's
// line number opening.
func (s *splitter) nextLine(opening int) (string, error) {
	line, err := s.text.peek(s.first + s.span)
	s.size += len(line)
	if errors.Is(err, io.EOF) || s.span == s.maxSpan {
		return "", s.unclosed(opening)
	}
	if s.size > MaxRowBytes {
		return "", Fault(ErrQuote, s.lineOf(opening), quoteRemedy,
			"a quote opens here and is not closed within %d MiB", MaxRowBytes>>20)
	}
	if s.span == 1 {
		s.opened = len(s.cells)
	}
	s.span++
	return line, err
}

const quoteRemedy = `close it, or if it is part of the text, put the field in quotes and double it ("")`

func (s *splitter) unclosed(opening int) error {
	return Fault(ErrQuote, s.lineOf(opening), quoteRemedy, "a quote opens here and is never closed")
}

// lineOf returns the number in the file of the row's nth line.
func (s *splitter) lineOf(n int) int { return s.text.number + s.first + n - 1 }

// holdsRows reports whether most later lines of a record are shaped like rows of
// width fields. Such a record is valid CSV, but more likely an unclosed quote
// that met a later row's own, such as the one in 27".
func (s *splitter) holdsRows(width int) bool {
	separator := string([]byte{s.separator})
	fields := func(n, most int) []string {
		line, _ := s.text.peek(s.first + n) // split has read it
		return strings.SplitN(chomp(line), separator, most)
	}
	model := fields(0, MaxColumns+1)
	if width < 2 || s.opened >= width || len(model) < width {
		return false
	}
	// The open field may hold separators, so count later columns from the end.
	model = append(model[:s.opened+1], model[len(model)-(width-s.opened-1):]...)

	rows, others := 0, 0
	for n := 1; n < s.span; n++ {
		line := fields(n, width+1)
		switch {
		case len(line) == width && s.alike(line, model):
			rows++
		case len(line) > 1 || !isBlank(line[0]):
			others++
		}
	}
	return rows > others
}

// alike reports whether two lines have numbers in the same columns, and either
// start with an id or have separators that do not read as commas in a sentence.
func (s *splitter) alike(a, b []string) bool {
	numbered, prose := false, false
	for i := range a {
		spaceLed := strings.HasPrefix(a[i], " ") || strings.HasPrefix(b[i], " ")
		prose = prose || i > 0 && spaceLed && !s.spaced && s.separator != '\t'
		if i == s.opened {
			continue
		}
		x, y := strings.Trim(a[i], ` "`), strings.Trim(b[i], ` "`)
		switch {
		case x == "" || y == "":
			// An empty second column of two is a sentence that ends in a comma.
			prose = prose || i == 1 && len(a) == 2 && x != y
		case isNumber(x) != isNumber(y):
			return false
		case i < s.opened && isNumber(x):
			numbered = true
		}
	}
	return numbered || !prose
}
