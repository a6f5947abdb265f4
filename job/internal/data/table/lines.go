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

	"github.com/sluice/sluice/job/internal/data/garbage"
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

// A decoded is a text file as UTF-8.
type decoded struct {
	*bufio.Reader
	encoding string // as the user named it; empty for UTF-8
}

func decode(in io.Reader, encodingName string) (decoded, error) {
	enc, err := findEncoding(encodingName)
	if err != nil {
		return decoded{}, err
	}
	var d decoded
	// The UTF-8 decoder would replace the bad bytes that are to be reported.
	var decoder transform.Transformer = transform.Nop
	if enc != unicode.UTF8 {
		decoder, d.encoding = enc.NewDecoder(), encodingName
	}
	d.Reader = bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(decoder)), bufferBytes)
	return d, nil
}

// take returns the next piece of the text, which starts on the given line. It
// shows end one block after another, until that returns how many bytes of the
// block complete the piece, and not -1. At the end of the text it returns what
// is left, and io.EOF.
func (d decoded) take(line int, end func(block []byte) int) (piece string, err error) {
	defer func() { garbage.Free(len(piece)) }()
	// Blocks are joined once. A growing buffer would take several times the size of a long piece.
	blocks := make([]string, 0, 2)
	for size := 0; size <= MaxRowBytes; {
		if _, err := d.Peek(1); err != nil {
			return strings.Join(blocks, ""), err
		}
		block, _ := d.Peek(d.Buffered())
		n := end(block)
		if n >= 0 {
			block = block[:n]
		}
		blocks = append(blocks, string(block))
		size += len(block)
		_, _ = d.Discard(len(block)) // They are in the buffer.
		if n >= 0 && size <= MaxRowBytes {
			return strings.Join(blocks, ""), nil
		}
	}
	return "", RowTooLarge(line)
}

// check refuses text that was not in the file's encoding.
func (d decoded) check(text string, line int) error {
	switch {
	case !utf8.ValidString(text):
		return encodingFault(line, "the text is not valid UTF-8")
	case d.encoding != "" && strings.ContainsRune(text, utf8.RuneError):
		return encodingFault(line, "the text is not valid %s", d.encoding)
	}
	return nil
}

// ReadText returns a whole text file as UTF-8 with LF line ends, so that the
// way in which it was saved makes no difference. Size is the size of the file.
func ReadText(in io.Reader, size int64, encodingName string) (string, error) {
	d, err := decode(in, encodingName)
	if err != nil {
		return "", err
	}
	l := newLines(d)
	var text strings.Builder
	text.Grow(int(min(size, MaxRowBytes)))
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
	text   decoded
	number int // of the line that peek(0) returns
	ahead  []string
	err    error // what follows the last of ahead

	// A lone CR ends lines only if it ends the first one. Elsewhere it is a
	// stray character in a value.
	decided, loneCR bool
}

func newLines(text decoded) *lines { return &lines{text: text, number: 1} }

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
	line, err := l.text.take(number, l.lineEnd)
	if err != nil && (line == "" || !errors.Is(err, io.EOF)) {
		return err
	}
	if next, _ := l.text.Peek(1); strings.HasSuffix(line, "\r") && string(next) == "\n" {
		line += "\n"
		_, _ = l.text.Discard(1) // It is in the buffer.
	}
	if !l.decided {
		l.decided, l.loneCR = true, strings.HasSuffix(line, "\r")
	}
	if err := l.text.check(line, number); err != nil {
		return err
	}
	if number == 1 && strings.Count(strings.TrimRight(line, "\x00\r\n"), "\x00") > 1 {
		return encodingFault(number, "the text holds NUL bytes")
	}
	l.ahead = append(l.ahead, line)
	return nil
}

// lineEnd returns the length of a block's first line, or -1 if that goes on.
func (l *lines) lineEnd(block []byte) int {
	var i int
	if l.decided && !l.loneCR {
		i = bytes.IndexByte(block, '\n')
	} else {
		i = bytes.IndexAny(block, "\r\n")
	}
	if i < 0 {
		return -1
	}
	return i + 1
}

// skip moves past n lines that peek has returned.
func (l *lines) skip(n int) {
	l.number += n
	clear(l.ahead[:n])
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
