package task

import (
	"crypto/sha256"
	"regexp"
	"strings"

	"github.com/sluice/sluice/internal/engine"
)

// earlierFormats says under which other keys a journal may have a task's answers.
type earlierFormats struct {
	// format2 is set if it has answers from when headers were no part of a request, and shared is the task's from then.
	format2 bool
	shared  [sha256.Size]byte
	// format1 is set if it has the task's answers from that format too.
	format1 bool
}

// UseEarlierFormats lets the task find the answers in a journal that has been in format 2. If that had been in
// format 1 before, format1 has its settings from then. It returns what the task's settings were in those formats.
func (t *Task) UseEarlierFormats(format1 string) []string {
	e := &t.earlier
	e.shared, _ = t.hashShared(nil) // It has worked with the headers.
	e.format2 = len(t.Header) > 0
	settings := []string{hashSettings(e.shared, t.templates)}
	if t.Kind == Custom {
		settings = append(settings, hashSettings(e.shared, t.format1Templates()))
	}
	e.format1 = format1 == settings[len(settings)-1]
	return settings
}

// keys returns the keys that a request had in the earlier formats.
func (e *earlierFormats) keys(identity, inFormat1 string, repeat int) (keys []engine.Key) {
	if e.format2 {
		keys = append(keys, keyOf(e.shared, identity, repeat))
	}
	if e.format1 && inFormat1 != "" && inFormat1 != identity {
		keys = append(keys, keyOf(e.shared, inFormat1, repeat))
	}
	return keys
}

// Journals of format 1 keyed the answers from a URL without whatever looked like a secret. These patterns find
// such answers again, and must not change.
var (
	format1Value = regexp.MustCompile(
		`((?i)(?:key|token|secret|password|authorization|cookie|sig|signature)(?:=|"\s*:\s*"))([^"&{\s]{16,})`)
	format1Param = regexp.MustCompile(
		`(?i)^(?:.*(?:api|access|auth|app|client|private|secret|subscription)[_.-]?(?:key|token)=|` +
			`.*(?:secret|password|signature)=|(?:token|auth|sig|pwd)=|key=.{8})`)
)

// format1Text returns a URL or a body as format 1 keyed it.
func format1Text(text string) string {
	address, query, has := strings.Cut(text, "?")
	if has && strings.HasPrefix(strings.ToLower(address), "http") {
		params := strings.Split(query, "&")
		for i, param := range params {
			if format1Param.MatchString(param) && !strings.Contains(param, "{{") {
				name, _, _ := strings.Cut(param, "=")
				params[i] = name + "="
			}
		}
		text = address + "?" + strings.Join(params, "&")
	}
	return format1Value.ReplaceAllString(text, "$1")
}

// format1Templates takes a marked secret for the long one that stood in its place.
func (t *Task) format1Templates() string {
	const standIn = "0123456789abcdef"
	return format1Text(replaceMarked(t.URL, standIn)) + "\n" +
		format1Text(replaceMarked(t.Body, standIn))
}
