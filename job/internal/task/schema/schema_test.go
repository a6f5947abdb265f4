package schema

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func compile(t testing.TB, text []byte) *Schema {
	t.Helper()
	s, err := Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

func ofFields(t testing.TB, fields ...string) []byte {
	t.Helper()
	text, err := Of(fields)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestAnAnswerWithOneMeaningIsRead(t *testing.T) {
	s := compile(t, ofFields(t, "mood: good | bad", "a.b:integer"))
	const want = `{"mood":"good","a.b":3}`
	for _, answer := range []string{
		want,
		" {\n  \"mood\": \"good\",\n  \"a.b\": 3\n}\n",
		"```json\n" + want + "\n```",
		"```JSON\r\n" + want + "\r\n```",
		"```" + want + "```",
		"Here is the result:\n```json\n" + want + "\n```\nLet me know if you need more.",
		want + " Hope this helps!",
		"As [the review](x) says [1], in {its} words: " + want,
		"\uFEFF" + want,
		want + "\nOnce more: " + want,
		`{"mood":"Good","a.b":3}`,
		`{"mood":" GOOD ","a.b":"3"}`,
		`{"Mood":"good","A.B":3}`,
	} {
		got, err := s.Read(answer)
		if got != want {
			t.Errorf("%q gave %q, %v", answer, got, err)
		}
	}
}

func TestAnAnswerWithNoMeaningOrTwoIsInvalid(t *testing.T) {
	s := compile(t, ofFields(t, "mood:good|bad", "n:integer"))
	const good, bad = `{"mood":"good","n":3}`, `{"mood":"bad","n":3}`
	for answer, want := range map[string]string{
		"":                        "not JSON",
		"good":                    "not JSON",
		good + " or maybe " + bad: "more than one",
		"```\n" + good + "\n```\n```\n" + bad + "\n```":   "more than one",
		good + ` No, wait: {"mood":"ba`:                   "not JSON",
		`{"first":` + good + `,"second":{"mo`:             "not JSON",
		`[` + good + `,` + bad + `]`:                      "does not fit",
		`{"mood":"fine","n":3}`:                           "does not fit",
		`{"mood":"good or bad","n":3}`:                    "does not fit",
		`{"mood":"good"}`:                                 "does not fit",
		`{"mood":"good","n":null}`:                        "does not fit",
		`{"mood":"good","n":"3,000"}`:                     "does not fit",
		`{"mood":"good","n":3.5}`:                         "does not fit",
		`{"mood":"good","Mood":"bad","n":3}`:              "does not fit",
		`{"mood":"bad","mood":"good","n":3}`:              "repeats a key",
		`{"mood":"good","n":1e30}`:                        "too large",
		strings.Repeat("[", 99) + strings.Repeat("]", 99): "nested",
	} {
		got, err := s.Read(answer)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %q, %v; want an error with %q", answer, got, err, want)
		}
	}
}

func TestChoicesThatDifferOnlyInCaseAreNotGuessed(t *testing.T) {
	s := compile(t, ofFields(t, "unit:mW|MW", "stars:1|2|3", "ok:boolean"))
	for answer, want := range map[string]string{
		`{"unit":"MW","stars":2,"ok":"True"}`: `{"unit":"MW","stars":"2","ok":true}`,
		`{"unit":"mw","stars":"2","ok":true}`: "",
	} {
		got, _ := s.Read(answer)
		if got != want {
			t.Errorf("%s gave %q", answer, got)
		}
	}
}

// pydantic is what Pydantic writes for a model with an enum, bounds, a set and optional fields.
const pydantic = `{
	"$defs": {
		"Mood": {"enum": ["good", "bad"], "title": "Mood", "type": "string"},
		"Part": {"properties": {"mood": {"$ref": "#/$defs/Mood"}, "n": {"type": "integer", "default": 1}},
			"required": ["mood"], "type": "object"}},
	"properties": {
		"parts": {"items": {"$ref": "#/$defs/Part"}, "type": "array", "uniqueItems": true},
		"stars": {"maximum": 5, "minimum": 1, "type": "integer"},
		"note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null}},
	"required": ["parts"], "type": "object"}`

func TestNestedAnswersAreCheckedAgainstTheOriginal(t *testing.T) {
	s := compile(t, []byte(pydantic))
	for answer, want := range map[string]string{
		`{"parts":[{"mood":"Bad","n":null}],"stars":null,"note":null}`: `{"parts":[{"mood":"bad","n":1}],"note":null}`,
		`{"parts":[],"stars":6}`:                    "",
		`{"parts":[{"mood":"bad"},{"mood":"BAD"}]}`: "",
		`{"parts":[{"mood":"bad","mood":"good"}]}`:  "",
		`{"parts":null}`:                            "",
	} {
		got, err := s.Read(answer)
		if got != want {
			t.Errorf("%s gave %q, %v", answer, got, err)
		}
	}
}

func TestRecursiveAlternativesAreRefusedBeforeTheyExplode(t *testing.T) {
	option := `{"properties":{"a":{"$ref":"#"}},"type":"object","required":["b"]}`
	s := compile(t, []byte(`{"anyOf":[`+option+`,`+option+`,{"type":"integer"}]}`))
	nested := func(depth int) string { return strings.Repeat(`{"b":0,"a":`, depth) + "1" + strings.Repeat("}", depth) }
	if _, err := s.Read(nested(8)); err != nil {
		t.Error(err)
	}
	if _, err := s.Read(nested(16)); err == nil || !strings.Contains(err.Error(), "too deeply") {
		t.Errorf("got %v", err)
	}
}

func TestASchemaGivesItsPropertiesTypes(t *testing.T) {
	s := compile(t, []byte(`{"$defs": {"mood": {"enum": ["a", "b"]}, "loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {}]}},
		"properties": {
		"z": {"$ref": "#/$defs/mood"}, "y": {"type": ["integer", "null"]},
		"x": {"anyOf": [{"type": "number"}, {"type": "null"}]}, "w": {"type": "boolean"}, "v": {"type": "array"},
		"u": {"type": ["string", "number"]}, "t": {}, "s": {"type": "string"}, "r": {"enum": [1, "a"]},
		"q": {"$ref": "#/$defs/loop"}}}`))
	want := []Field{
		{"z", Text, true, ""}, {"y", Integer, true, ""}, {"x", Number, false, ""}, {"w", Boolean, true, ""},
		{"v", JSON, false, ""},
		{"u", JSON, false, ""}, {"t", JSON, false, ""}, {"s", Text, false, ""},
		{"r", JSON, true, ""}, {"q", JSON, false, ""},
	}
	if !slices.Equal(s.Fields(), want) {
		t.Errorf("got %v", s.Fields())
	}
}

func TestAnIntegerMayHaveAPoint(t *testing.T) {
	if got := (Field{Name: "a.b", Type: Integer}).In(`{"a.b":3.0}`).Raw; got != "3" {
		t.Errorf("got %s", got)
	}
}

// Answers are keyed by these bytes.
func TestTheSchemaOfFieldsIsStable(t *testing.T) {
	const want = `{"type":"object","properties":{"a\u0026b":{"type":"string","enum":["\u003c5","x"]},` +
		`"c":{"type":"array","items":{"type":"string"}}},"required":["a\u0026b","c"],"additionalProperties":false}`
	if got := string(ofFields(t, "a&b: <5 |x|x", "c:list")); got != want {
		t.Errorf("got %s", got)
	}
	for _, fields := range [][]string{{"a"}, {":text"}, {"a:date"}, {"a:text", "a:list"}} {
		if _, err := Of(fields); err == nil {
			t.Errorf("%q is accepted", fields)
		}
	}
}

func TestTheSchemaOfAPackHoldsThatOfAnAnswer(t *testing.T) {
	const tree = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","properties":{
		"n":{"type":"integer"},"m":{"$ref":"#/properties/n"},"kids":{"type":"array","items":{"$ref":"#"}}}}`
	for _, tt := range []struct {
		schema         []byte
		valid, invalid string
	}{
		{nil, `"text"`, `{}`},
		{[]byte(pydantic), `{"parts":[{"mood":"bad"}]}`, `{"parts":[{"mood":"so-so"}]}`},
		{[]byte(tree), `{"kids":[{"m":1}]}`, `{"kids":[{"m":"one"}]}`},
	} {
		s := compile(t, Rows(tt.schema))
		pack := func(answer string) string { return `{"rows":[{"id":"k7","answer":` + answer + `}]}` }
		if _, err := s.Read(pack(tt.valid)); err != nil {
			t.Errorf("%s: %v", tt.valid, err)
		}
		if _, err := s.Read(pack(tt.invalid)); err == nil {
			t.Errorf("%s is accepted", tt.invalid)
		}
	}
}

func FuzzRead(f *testing.F) {
	s := compile(f, []byte(pydantic))
	f.Add("Sure [1]:\n```json\n" + `{"parts":[{"mood":"Bad","n":"2"}],"stars":null}` + "\n```")
	f.Fuzz(func(t *testing.T, answer string) {
		got, err := s.Read(answer)
		if err != nil {
			return
		}
		if !gjson.Valid(got) || validate(s.compiled, got) != nil {
			t.Fatalf("%q was read as %q, which does not fit", answer, got)
		}
		if again, _ := s.Read(got); again != got {
			t.Fatalf("%q was read as %q, and then as %q", answer, got, again)
		}
	})
}
