package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/tidwall/gjson"
)

// These bound the time and memory that an answer takes to read, and are far above what real answers need.
const (
	maxNesting = 64
	// An answer may take baseChecks checks of a value against a schema, and more for each of its bytes.
	baseChecks    = 10_000
	checksPerByte = 10
)

// Read returns the JSON in an answer, without white space and spelt as the schema spells it. It is lenient
// only where the answer has one meaning: see [Object] and [mend]. A property that is left out gets its default.
func (s *Schema) Read(answer string) (string, error) {
	answer, err := Object(answer)
	if err != nil {
		return "", err
	}
	if err := checkShape(gjson.Parse(answer), 0); err != nil {
		return "", err
	}
	if checksLeft(s.compiled, gjson.Parse(answer), baseChecks+checksPerByte*len(answer)) < 0 {
		return "", errors.New("the answer is nested too deeply to check against the schema's alternatives")
	}
	if err := validate(s.compiled, answer); err != nil {
		mended, ok := mend(s.compiled, gjson.Parse(answer))
		if !ok {
			_, faults, _ := strings.Cut(err.Error(), "\n") // the first line only names the schema
			return "", errors.New("the answer does not fit the schema: " + strings.Join(strings.Fields(faults), " "))
		}
		answer = mended
	}
	answer = s.outline.complete(gjson.Parse(answer))
	for _, f := range s.fields {
		if !f.fitsColumn(answer) {
			return "", fmt.Errorf("the answer's %q is too large for a database column", f.Name)
		}
	}
	return answer, nil
}

func validate(s *jsonschema.Schema, text string) error {
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return err
	}
	return s.Validate(value)
}

// checkShape refuses a repeated key, whose last value would be checked and whose first would be read.
func checkShape(value gjson.Result, depth int) error {
	if value.Type != gjson.JSON {
		return nil
	}
	if depth >= maxNesting {
		return fmt.Errorf("the answer is nested more than %d deep", maxNesting)
	}
	seen := map[string]bool{}
	for key, member := range value.All() {
		if value.IsObject() && seen[key.Str] {
			return errors.New("the answer repeats a key")
		}
		seen[key.Str] = true
		if err := checkShape(member, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// checksLeft subtracts the checks that validation would make from a budget, and stops once that is negative.
// Every alternative of a schema is tried at every level, so recursive ones take exponential time and memory.
func checksLeft(s *jsonschema.Schema, value gjson.Result, budget int) int {
	if s == nil || value.Type != gjson.JSON {
		return budget
	}
	for _, part := range parts(s) {
		budget--
		for key, member := range value.All() {
			if budget < 0 {
				return budget
			}
			budget = checksLeft(memberSchema(part, value, propertyName(part, key.Str)), member, budget)
		}
	}
	return budget
}

func (f Field) fitsColumn(answer string) bool {
	value := f.In(answer)
	var err error
	switch {
	case value.Type != gjson.Number:
	case f.Type == Integer:
		_, err = strconv.ParseInt(value.Raw, 10, 64)
	default:
		_, err = strconv.ParseFloat(value.Raw, 64)
	}
	return err == nil
}
