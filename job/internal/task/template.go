package task

import (
	"regexp"
	"slices"
	"strings"
)

// A name has no quotes, so that JSON in a prompt is not taken for a column.
var placeholder = regexp.MustCompile(`\\?\{\{\s*([^{}"\s][^{}"\n]*?)\s*\}\}`)

// A template is text with {{column}} placeholders. Values are inserted once
// and never looked at, so a value cannot add a placeholder.
type template struct {
	parts []part
	tail  string
}

type part struct {
	text   string // what precedes the placeholder
	value  int    // its index among a row's needed values
	escape func(string) string
}

// parseTemplate adds the columns that text names to columns.
func parseTemplate(text string, columns *[]string) template { return parse(text, columns, false) }

// parseWithSecrets leaves each {{env:NAME}}, also an escaped one, for [Secrets.Expand].
func parseWithSecrets(text string, columns *[]string) template { return parse(text, columns, true) }

func parse(text string, columns *[]string, keepSecrets bool) template {
	var t template
	end := 0
	for _, m := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		if keepSecrets && secretPlaceholder.MatchString(text[m[0]:m[1]]) {
			continue
		}
		t.tail += text[end:m[0]]
		end = m[1]
		if text[m[0]] == '\\' {
			t.tail += text[m[0]+1 : end]
			continue
		}
		name := text[m[2]:m[3]]
		if !slices.Contains(*columns, name) {
			*columns = append(*columns, name)
		}
		t.parts = append(t.parts, part{t.tail, slices.Index(*columns, name), verbatim})
		t.tail = ""
	}
	t.tail += text[end:]
	return t
}

// editTexts replaces, in order, the texts between the placeholders.
func (t *template) editTexts(edit func(string) (string, error)) (err error) {
	for i := range t.parts {
		if t.parts[i].text, err = edit(t.parts[i].text); err != nil {
			return err
		}
	}
	t.tail, err = edit(t.tail)
	return err
}

func verbatim(value string) string { return value }

func (t template) fill(values []string) string {
	size := len(t.tail)
	for _, p := range t.parts {
		size += len(p.text) + len(values[p.value])
	}
	var b strings.Builder
	b.Grow(size)
	for _, p := range t.parts {
		b.WriteString(p.text)
		b.WriteString(p.escape(values[p.value]))
	}
	b.WriteString(t.tail)
	return b.String()
}

// NamesColumn reports whether a text that may hold secrets also has a {{column}}.
func NamesColumn(text string) bool { return len(parseWithSecrets(text, new([]string)).parts) > 0 }
