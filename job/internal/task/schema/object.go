package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var fence = regexp.MustCompile("(?s)^```[a-zA-Z]*\\s(.*)```$")

// Object returns the one JSON value in a model's text, without white space. Models that only follow
// instructions like to put their JSON in a code fence, or to add a sentence. A text with two different values
// has no one meaning, and a broken value may be half of an answer, so both are errors.
func Object(text string) (string, error) {
	text = strings.TrimSpace(text)
	if value, ok := compact(text); ok {
		return value, nil
	}
	if fenced := fence.FindStringSubmatch(text); fenced != nil {
		if value, ok := compact(fenced[1]); ok {
			return value, nil
		}
	}
	values, err := embeddedValues(text)
	if err != nil {
		return "", fmt.Errorf("the answer is not JSON: %w", err)
	}
	// Beside an object, something like "[1]" or "{}" is part of the prose.
	isProse := func(value string) bool { return !strings.Contains(value, `"`) }
	if substantial := slices.DeleteFunc(slices.Clone(values), isProse); len(substantial) > 0 {
		values = substantial
	}
	values = slices.Compact(values)
	switch len(values) {
	case 0:
		return "", errors.New("the answer is not JSON")
	case 1:
		return values[0], nil
	}
	return "", errors.New("the answer holds more than one JSON value")
}

func compact(text string) (string, bool) {
	var out bytes.Buffer
	err := json.Compact(&out, []byte(text))
	return out.String(), err == nil
}

// embeddedValues returns the outermost objects and arrays in a text. It reads each byte a few times at most.
func embeddedValues(text string) ([]string, error) {
	var values []string
	for {
		start := strings.IndexAny(text, "{[")
		if start < 0 {
			return values, nil
		}
		text = text[start:]
		var raw json.RawMessage
		err := json.NewDecoder(strings.NewReader(text)).Decode(&raw)
		if err == nil {
			value, _ := compact(string(raw))
			values = append(values, value)
			text = text[len(raw):]
			continue
		}
		read := len(text)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			read = max(int(syntax.Offset)-1, 1)
		}
		// What got as far as a string was meant as JSON. Other brackets are punctuation.
		if strings.Contains(text[:read], `"`) {
			return nil, err
		}
		text = text[read:]
	}
}
