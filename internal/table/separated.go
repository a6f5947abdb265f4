package table

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
)

const (
	maxRowLines    = 1 << 20
	maxHeaderLines = 50
)

// separated reads CSV and TSV.
type separated struct {
	splitter
	layout *layout
	width  int // fields in the header, unnamed ones included
	usual  int // the most fields that a row has had

	// Whether the rows so far were quoted as programs do it, and as people do.
	sawProper, sawBare bool
}

func openSeparated(text *lines, format Format, opts Options) (source, *layout, error) {
	separators := []byte{',', ';', '\t', '|'}
	if format == TSV {
		separators = []byte{'\t', ',', ';', '|'}
	}
	line, err := text.skipBlank()
	if errors.Is(err, io.EOF) {
		return nil, nil, errEmpty
	}
	named, ok := strings.CutPrefix(strings.Trim(strings.ToLower(chomp(line)), `"`), "sep=")
	if ok && named != "" && named[0] < 0x80 && strings.Trim(named, named[:1]+",;") == "" {
		separators = []byte{named[0]}
		text.skip(1)
	}

	s := &separated{splitter: splitter{text: text, maxSpan: maxHeaderLines}}
	if len(opts.Columns) > 0 {
		if err := s.fitColumns(separators, len(opts.Columns)); err != nil {
			return nil, nil, err
		}
		separators = []byte{s.separator}
	}
	rows, stopped := s.candidates(separators, opts)
	var skip int
	if s.layout, skip, err = findHeader(rows, opts); err != nil {
		if stopped != nil && (len(rows) == 0 || errors.Is(stopped, ErrEncoding)) {
			err = stopped
		}
		return nil, nil, err
	}
	s.width = len(opts.Columns)
	if skip > 0 {
		first := rows[skip-1].line - text.number
		if err := s.splitAsHeader(first, separators, opts); err != nil {
			return nil, nil, err
		}
		s.width = len(s.cells)
		text.skip(first + s.span)
	}
	// Commas are common in sentences. Tabs are not, and in TSV never text.
	if s.width == 1 && s.separator != '\t' {
		s.separator = wholeLine
	}
	s.maxSpan = maxRowLines
	return s, s.layout, nil
}

// fitColumns picks the separator that gives most of the first lines n fields.
func (s *separated) fitColumns(separators []byte, n int) error {
	best, bestScore := separators[0], 0
	for _, s.separator = range separators {
		score := 0
		for i, size := 0, 0; i < headerRows && size < maxRowBytes; i, size = i+s.span, size+s.size {
			if err := s.split(i); err != nil {
				if i == 0 && !errors.Is(err, ErrQuote) {
					return err
				}
				score = max(score, 1) // reading will report it
				break
			}
			if len(s.cells) == n {
				score += headerRows
			} else if len(s.cells) > n {
				score++
			}
		}
		if score > bestScore && (n > 1 || bestScore == 0) {
			best, bestScore = s.separator, score
		}
	}
	if s.separator = best; bestScore == 0 {
		return fault(ErrFields, s.text.number, "give --columns one name for each field", "the first rows have fewer than %d fields", n)
	}
	return nil
}

// candidates returns the first rows, and the fault that ended them early, if any.
func (s *separated) candidates(separators []byte, opts Options) ([]candidate, error) {
	var rows []candidate
	for i, size := 0, 0; len(rows) < headerRows && size < maxRowBytes && i < maxRowLines; i, size = i+s.span, size+s.size {
		err := s.splitAsHeader(i, separators, opts)
		switch {
		case errors.Is(err, io.EOF):
			return rows, nil
		case errors.Is(err, ErrQuote) && len(opts.Columns) > 0:
			// It is no header. Reading will judge it with the full limits.
			return append(rows, candidate{line: s.lineOf(1)}), nil
		case err != nil:
			return rows, err
		}
		if row := newCandidate(s.lineOf(1), s.cells); row.filled > 0 {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// splitAsHeader splits a row in the dialect that shows most of the needed
// columns and, after that, most fields.
func (s *separated) splitAsHeader(first int, separators []byte, opts Options) error {
	line, err := s.text.peek(first)
	if err != nil {
		return err
	}
	if len(opts.Columns) > 0 {
		return s.split(first)
	}
	best, bestScore := dialect{separator: separators[0]}, -1
	for _, separator := range append(slices.Clip(separators), wholeLine) {
		s.dialect = dialect{separator, isSpaced(line, separator)}
		if s.split(first) != nil {
			continue
		}
		found := len(opts.Need) - len(missing(newCandidate(0, s.cells).values, opts.Need))
		if score := found*(maxColumns+1) + len(s.cells); score > bestScore {
			best, bestScore = s.dialect, score
		}
	}
	s.dialect = best
	return s.split(first)
}

// isSpaced reports whether a space follows each separator of a header.
func isSpaced(line string, separator byte) bool {
	sep, count := string([]byte{separator}), 0
	for i, part := range strings.Split(strings.TrimRight(chomp(line), sep), `"`) {
		if i%2 == 1 {
			continue // inside quotes
		}
		n := strings.Count(part, sep)
		if n != strings.Count(part, sep+" ") {
			return false
		}
		count += n
	}
	return count > 0
}

func (s *separated) next(row *Row) error {
	for {
		if err := s.split(0); err != nil {
			return err
		}
		if !anyFilled(s.cells) {
			s.text.skip(s.span)
			continue
		}
		if err := s.check(); err != nil {
			return err
		}
		row.Line, row.Cells, s.usual = s.text.number, s.cells, max(s.usual, len(s.cells))
		s.layout.complete(row)
		s.cells = row.Cells
		s.text.skip(s.span)
		return nil
	}
}

// check refuses a row whose text may have been cut at a separator, or that may
// have swallowed other rows.
func (s *separated) check() error {
	line := s.text.number
	if s.span > 1 {
		// One line that looks like a row is chance in a file that a program wrote.
		trusted := s.sawProper && !s.sawBare && len(s.cells) == s.width
		if n := s.rowsInside(s.width); n > 1 || n == 1 && !trusted {
			return fault(ErrQuote, line, quoteRemedy+"; if those lines are one value, save the file as xlsx or JSON Lines",
				"a quote opens here and takes in the rows down to line %d", s.lineOf(s.span))
		}
	}
	s.sawProper = s.sawProper || s.escaped || s.span > 1
	s.sawBare = s.sawBare || s.bare

	if len(s.cells) <= len(s.layout.names) {
		return nil
	}
	// Further fields are stray separators if they are empty, and notes if the
	// header leaves room for them, unless a comma in a sentence made them.
	inSentence := s.separator != '\t' && len(s.cells) > cmp.Or(s.usual, s.width) && slices.ContainsFunc(s.cells[1:], func(c Cell) bool {
		return strings.HasPrefix(c.Value, " ") && !isBlank(c.Value)
	})
	if !inSentence && !anyFilled(s.cells[min(s.width, len(s.cells)):]) {
		return nil
	}
	remedy := "put quotes around text that holds the separator, or name every column"
	if s.span > 1 {
		remedy = "check that its quote is closed, and " + remedy
	}
	return fault(ErrFields, line, remedy, "the row has %d fields separated by %q, but the file has %d columns", len(s.cells), s.separator, len(s.layout.names))
}

func anyFilled(cells []Cell) bool {
	return slices.ContainsFunc(cells, func(c Cell) bool { return !isBlank(c.Value) })
}
