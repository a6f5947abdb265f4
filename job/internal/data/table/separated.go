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
	header *Header
	width  int // fields in the header, unnamed ones included
	widest int // the most fields that a row has had

	trustQuotes bool // See Options.TrustQuotes.
	multiLine   int  // how many rows so far covered several lines
	sawBare     bool // whether any had a quote in an unquoted field
}

func openSeparated(text *lines, opts Options) (*separated, error) {
	separators := []byte{',', ';', '\t', '|'}
	if opts.Format == TSV {
		separators = []byte{'\t', ',', ';', '|'}
	}
	line, err := text.skipBlank()
	if errors.Is(err, io.EOF) {
		return nil, EmptyFile()
	}
	named, ok := strings.CutPrefix(strings.Trim(strings.ToLower(chomp(line)), `"`), "sep=")
	if ok && named != "" && named[0] < 0x80 && strings.Trim(named, named[:1]+",;") == "" {
		separators = []byte{named[0]}
		text.skip(1)
	}

	s := &separated{splitter: splitter{text: text, maxSpan: maxHeaderLines}, trustQuotes: opts.TrustQuotes}
	if len(opts.Columns) > 0 {
		if err := s.fitColumns(separators, len(opts.Columns)); err != nil {
			return nil, err
		}
		separators = []byte{s.separator}
	}
	rows, stopped := s.candidates(separators, opts)
	var skip int
	s.header, skip, err = chooseHeader(rows, opts)
	if err != nil {
		if stopped != nil && (len(rows) == 0 || errors.Is(stopped, ErrEncoding)) {
			err = stopped
		}
		return nil, err
	}
	s.width = len(opts.Columns)
	if skip > 0 {
		first := rows[skip-1].line - text.number
		if err := s.splitAsHeader(first, separators, opts); err != nil {
			return nil, err
		}
		s.width = len(s.cells)
		text.skip(first + s.span)
	}
	// Commas are common in sentences. Tabs are not, and in TSV never text.
	if s.width == 1 && s.separator != '\t' {
		s.separator = wholeLine
	}
	s.maxSpan = maxRowLines
	return s, nil
}

// fitColumns picks the separator that gives most of the first lines n fields.
func (s *separated) fitColumns(separators []byte, n int) error {
	best, bestScore := separators[0], 0
	for _, separator := range separators {
		s.separator = separator
		score := 0
		for i, size := 0, 0; i < headerRows && size < headerBytes; i, size = i+s.span, size+s.size {
			if err := s.split(i); err != nil {
				if !errors.Is(err, io.EOF) {
					score++ // Reading will report it.
				}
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
	if _, err := s.text.peek(0); errors.Is(err, io.EOF) {
		return EmptyFile()
	}
	s.separator = best
	if bestScore == 0 {
		return Fault(ErrFields, s.text.number, "give {option} one name for each field",
			"the first rows have fewer than %d fields", n).WithOption("columns")
	}
	return nil
}

// candidates returns the first rows, and the fault that ended them early, if any.
func (s *separated) candidates(separators []byte, opts Options) ([]candidate, error) {
	var rows []candidate
	for i, size := 0, 0; len(rows) < headerRows && size < headerBytes; i, size = i+s.span, size+s.size {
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
			row.spaced = s.spaced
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
		if score := found*(MaxColumns+1) + len(s.cells); score > bestScore {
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
		if !AnyFilled(s.cells) {
			s.text.skip(s.span)
			continue
		}
		if err := cmp.Or(s.checkQuotes(), s.checkWidth()); err != nil {
			return err
		}
		row.Line, row.Cells = s.text.number, s.cells
		s.header.Complete(row)
		s.cells = row.Cells
		s.text.skip(s.span)
		return nil
	}
}

// checkQuotes refuses a row that may have swallowed other rows.
func (s *separated) checkQuotes() error {
	s.sawBare = s.sawBare || s.bare
	if s.span == 1 || s.trustQuotes {
		return nil
	}
	// Where values often cover several lines and every quote so far was written
	// as programs write them, lines that look like rows are chance.
	const often = 10
	trusted := s.multiLine >= often && !s.sawBare && len(s.cells) == s.width
	s.multiLine++
	if trusted || !s.holdsRows(s.width) {
		return nil
	}
	return Fault(ErrQuote, s.text.number, quoteRemedy+"; if those lines are one value, say so with {option}",
		"a quote opens here and takes in the rows down to line %d", s.lineOf(s.span)).WithOption("trust-quotes")
}

// checkWidth refuses a row whose text may have been cut at a separator. Fields
// past the named columns are stray separators if they are empty, and notes if
// the header leaves room for them, unless a comma in a sentence made them.
func (s *separated) checkWidth() error {
	fields, usual := len(s.cells), cmp.Or(s.widest, s.width)
	s.widest = max(s.widest, fields)
	if fields <= len(s.header.Names) {
		return nil
	}
	inSentence := fields > usual && s.separator != '\t' && slices.ContainsFunc(s.cells[1:], func(c Cell) bool {
		return strings.HasPrefix(c.Value, " ") && !isBlank(c.Value)
	})
	if !inSentence && !AnyFilled(s.cells[min(s.width, fields):]) {
		return nil
	}
	remedy := "put quotes around text that holds the separator, or name every column"
	if s.span > 1 {
		remedy = "check that its quote is closed, and " + remedy
	}
	return Fault(ErrFields, s.text.number, remedy,
		"the row has %d fields separated by %q, but the file has %d columns", fields, s.separator, len(s.header.Names))
}

// AnyFilled reports whether some cell is not blank.
func AnyFilled(cells []Cell) bool {
	return slices.ContainsFunc(cells, func(c Cell) bool { return !isBlank(c.Value) })
}
