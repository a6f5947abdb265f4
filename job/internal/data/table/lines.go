package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// encodingAliases are names in common use that neither registry lists.
var encodingAliases = map[string]string{
	"": "utf-8", "utf8sig": "utf-8", "utf8bom": "utf-8", "cp65001": "utf-8",
	"utf16": "utf-16le", "utf16le": "utf-16le", "utf16be": "utf-16be",
	"cp949": "euc-kr", "ms949": "euc-kr", "uhc": "euc-kr", "euckr": "euc-kr",
	"cp932": "shift_jis", "shiftjis": "shift_jis", "eucjp": "euc-jp",
	"cp936": "gbk", "cp950": "big5", "cp874": "windows-874",
	"latin1": "latin1", "latin2": "latin2", "latin9": "iso-8859-15", "macroman": "macintosh",
}

func findEncoding(name string) (encoding.Encoding, error) {
	label := strings.ReplaceAll(strings.ToLower(name), "_", "-")
	if alias, ok := encodingAliases[strings.ReplaceAll(label, "-", "")]; ok {
		label = alias
	}
	for _, label := range []string{label, name} {
		if enc, err := htmlindex.Get(label); err == nil {
			return enc, nil
		}
	}
	if enc, err := ianaindex.IANA.Encoding(name); err == nil && enc != nil {
		return enc, nil
	}
	return nil, encodingFault(0, "unknown encoding %q", name)
}

func encodingFault(line int, cause string, args ...any) error {
	const remedy = "name the file's encoding with {option}, such as cp949, cp1252, shift_jis, gbk or utf-16"
	return Fault(ErrEncoding, line, remedy, cause, args...).WithOption("encoding")
}

// ReadText returns a whole text file as UTF-8 with LF line ends, so that the
// way in which it was saved makes no difference.
func ReadText(in io.Reader, encodingName string) (string, error) {
	l, err := newLines(in, encodingName)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for {
		line, err := l.peek(0)
		if errors.Is(err, io.EOF) {
			return text.String(), nil
		}
		if err != nil {
			return "", err
		}
		content := chomp(line)
		text.WriteString(content)
		if len(content) < len(line) {
			text.WriteByte('\n')
		}
		if text.Len() > MaxRowBytes {
			return "", RowTooLarge(0)
		}
		l.skip(1)
	}
}

// lines is a text file as numbered lines of valid UTF-8, with lookahead.
type lines struct {
	scanner  *bufio.Scanner
	encoding string // as the user named it; empty for UTF-8
	number   int    // of the line that peek(0) returns
	ahead    []string
	err      error // what follows the last of ahead

	// A lone CR ends lines only if it ends the first one. Elsewhere it is a
	// stray character in a value.
	decided, loneCR bool
}

func newLines(in io.Reader, encodingName string) (*lines, error) {
	enc, err := findEncoding(encodingName)
	if err != nil {
		return nil, err
	}
	l := &lines{number: 1}
	// The UTF-8 decoder would replace the bad bytes that are to be reported.
	var decoder transform.Transformer = transform.Nop
	if enc != unicode.UTF8 {
		decoder, l.encoding = enc.NewDecoder(), encodingName
	}
	l.scanner = bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(decoder)))
	l.scanner.Buffer(make([]byte, 64<<10), MaxRowBytes)
	l.scanner.Split(l.splitter())
	return l, nil
}

// splitter returns a function that splits after line ends. It remembers how
// far it has searched, so that a long line takes linear time.
func (l *lines) splitter() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		var i int
		if l.decided && !l.loneCR {
			i = bytes.IndexByte(data[searched:], '\n')
		} else {
			i = bytes.IndexAny(data[searched:], "\r\n")
		}
		end := searched + i + 1
		switch {
		case i < 0 && (!atEOF || len(data) == 0):
			searched = len(data)
			return 0, nil, nil
		case i < 0:
			end = len(data)
		case data[end-1] == '\r' && end == len(data) && !atEOF:
			searched = end - 1
			return 0, nil, nil
		case data[end-1] == '\r' && end < len(data) && data[end] == '\n':
			end++
		}
		if !l.decided {
			l.decided, l.loneCR = true, data[end-1] == '\r'
		}
		searched = 0
		return end, data[:end], nil
	}
}

// peek returns the line i places ahead, with its line end.
func (l *lines) peek(i int) (string, error) {
	for i >= len(l.ahead) {
		if l.err == nil {
			l.err = l.scan()
		}
		if l.err != nil {
			return "", l.err
		}
	}
	return l.ahead[i], nil
}

func (l *lines) scan() error {
	number := l.number + len(l.ahead)
	ok := l.scanner.Scan()
	err := l.scanner.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return RowTooLarge(number)
	case err != nil:
		return err
	case !ok:
		return io.EOF
	}
	line := l.scanner.Text()
	switch {
	case !utf8.ValidString(line):
		return encodingFault(number, "the text is not valid UTF-8")
	case l.encoding != "" && strings.ContainsRune(line, utf8.RuneError):
		return encodingFault(number, "the text is not valid %s", l.encoding)
	case number == 1 && strings.Count(strings.TrimRight(line, "\x00\r\n"), "\x00") > 1:
		return encodingFault(number, "the text holds NUL bytes")
	}
	l.ahead = append(l.ahead, line)
	return nil
}

// skip moves past n lines that peek has returned.
func (l *lines) skip(n int) {
	l.number += n
	if n == len(l.ahead) {
		l.ahead = l.ahead[:0]
	} else {
		l.ahead = l.ahead[n:]
	}
}

// skipBlank moves to the next line that is not blank, and returns it.
func (l *lines) skipBlank() (string, error) {
	for {
		line, err := l.peek(0)
		if err != nil || !isBlank(line) {
			return line, err
		}
		l.skip(1)
	}
}

// chomp removes a line's end.
func chomp(line string) string {
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line
}
