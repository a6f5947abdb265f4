package task

import (
	"regexp"
	"strings"
)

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

// Format1Settings returns what [Task.Settings] were in a journal of format 1.
func (t *Task) Format1Settings() string {
	if t.Kind != Custom {
		return t.Settings()
	}
	return t.hashSettings(t.format1Templates())
}

// format1Templates takes a marked secret for the long one that stood in its place.
func (t *Task) format1Templates() string {
	const standIn = "0123456789abcdef"
	return format1Text(replaceMarked(t.URL, standIn)) + "\n" +
		format1Text(replaceMarked(t.Body, standIn))
}
