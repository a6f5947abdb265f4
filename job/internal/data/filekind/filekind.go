// Package filekind tells from a file's first bytes what kind of file it is.
package filekind

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/gabriel-vasile/mimetype"
)

// HeadBytes is how much of a file's start the functions should be given.
const HeadBytes = 4096

// Extension returns the usual extension for a file's content, such as ".pdf",
// or "" if the content may be plain text or is not known.
func Extension(head []byte) string {
	kind := mimetype.Detect(head)
	if isPlain(kind) {
		return ""
	}
	if kind.Is("application/x-ole-storage") {
		return ".xls" // The container of old Office files, and of any workbook with a password.
	}
	// Some signatures are only two letters, with which a header can start too.
	// So a file that could be text is taken for text, except for a PDF.
	if !kind.Is("application/pdf") && !bytes.Contains(head, []byte{0}) && isUTF8(head) {
		return ""
	}
	return kind.Extension()
}

// Markup returns ".html", ".xml" or ".rtf" for text of those kinds, and "" otherwise.
func Markup(head []byte) string {
	for kind := mimetype.Detect(head); kind != nil; kind = kind.Parent() {
		if kind.Is("text/html") || kind.Is("text/xml") || kind.Is("text/rtf") {
			return kind.Extension()
		}
	}
	return ""
}

// IsText reports whether a file is text, in the named encoding or, with none,
// in one that a byte-order mark or single bytes give.
func IsText(head []byte, encoding string) bool {
	if Extension(head) != "" {
		return false
	}
	wide := strings.Contains(encoding, "16")
	marked := bytes.HasPrefix(head, []byte("\xff\xfe")) || bytes.HasPrefix(head, []byte("\xfe\xff"))
	// Exports leave a NUL here and there in text, whereas binary formats are full of them.
	const bytesPerStrayNUL = 100
	nuls := bytes.Count(head, []byte{0})
	return wide || marked || nuls == 0 || nuls <= 1+len(head)/bytesPerStrayNUL && isUTF8(head)
}

func isPlain(kind *mimetype.MIME) bool {
	for ; kind != nil; kind = kind.Parent() {
		if kind.Is("text/plain") {
			return true
		}
	}
	return false
}

// isUTF8 allows for a last character that the end of head has cut.
func isUTF8(head []byte) bool {
	return len(head)-len(bytes.ToValidUTF8(head, nil)) < utf8.UTFMax
}
