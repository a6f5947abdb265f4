package schema

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/job/internal/data/tabletest"
)

func TestListsOfChoicesAndOptionalFields(t *testing.T) {
	s := compile(t, ofFields(t, "topics:list of a|b|c", "n:integer?", "mood:good|bad?", "sizes:list of number?"))
	tabletest.Equal(t, s.Fields(), []Field{
		{"topics", JSON, false, `["text"]`}, {"n", Integer, true, ""}, {"mood", Text, true, ""},
		{"sizes", JSON, false, `["float"]`},
	})
	const nulls = `"n":null,"mood":null,"sizes":null}`
	for answer, want := range map[string]string{
		`{"topics":["A","c"],` + nulls: `{"topics":["a","c"],` + nulls,
		`{"topics":["d"],` + nulls:     "",
		`{"topics":null,` + nulls:      "",
	} {
		got, _ := s.Read(answer)
		tabletest.Equal(t, got, want)
	}
}

func TestATypeInAnotherLanguageIsRefusedWithOurSpelling(t *testing.T) {
	for kind, want := range map[string]string{
		"list[a|b|c]": "list of a|b|c", "List<a|b>?": "list of a|b?", "[a|b]": "list of a|b", "list:a|b": "list of a|b",
		"array of a|b": "list of a|b", "enum(a|b)": "a|b", "integer|null": "integer?", "str | None": "text?",
	} {
		if _, err := Of([]string{"f:" + kind}); err == nil || !strings.HasSuffix(err.Error(), "write 'f:"+want+"'") {
			t.Errorf("%s gave %v", kind, err)
		}
	}
	for _, choices := range []string{"(none)|a|(other)", "sad :(|glad :)", "<5|>5", "text|image", "list|table"} {
		tabletest.Equal(t, compile(t, ofFields(t, "f:"+choices)).Fields(), []Field{{"f", Text, true, ""}})
	}
}

func TestAFieldMayNameAFileOfChoices(t *testing.T) {
	for field, want := range map[string][3]string{
		"a:@x.txt": {"a:", "x.txt", ""}, "a:list of @x.txt?": {"a:list of ", "x.txt", "?"}, "a:@x|@y": {"a:@x|@y", "", ""},
	} {
		before, path, after := CutFile(field)
		tabletest.Equal(t, [3]string{before, path, after}, want)
	}
}

func TestKeysThatWereNotAskedForAreDropped(t *testing.T) {
	got, err := compile(t, ofFields(t, "mood:good|bad")).Read(`{"why":"It rains.","Mood":"bad"}`)
	tabletest.Must(t, err)
	tabletest.Equal(t, got, `{"mood":"bad"}`)

	// Here the unknown key may be meant for the missing one.
	s := compile(t, []byte(`{"properties":{"mood":{"type":"string"}},"additionalProperties":false}`))
	if got, err := s.Read(`{"mod":"bad"}`); err == nil {
		t.Errorf("got %s", got)
	}
}

// tree is what Pydantic writes for a model that holds itself.
const tree = `{"$ref": "#/$defs/A%20node", "$defs": {
	"Mood": {"enum": ["good", "bad"], "type": "string"},
	"Part": {"type": "object", "properties": {"name": {"type": "string"}, "mood": {"$ref": "#/$defs/Mood"}}},
	"A node": {"type": "object", "properties": {
		"title": {"type": "string", "default": "none"},
		"size": {"type": "integer", "default": null},
		"parts": {"type": "array", "items": {"$ref": "#/$defs/Part"}},
		"children": {"type": "array", "items": {"$ref": "#/$defs/A%20node"}}}}}}`

func TestAReferenceAtTheRootGivesColumnsAndDefaults(t *testing.T) {
	s := compile(t, []byte(tree))
	tabletest.Equal(t, s.Fields(), []Field{
		{"title", Text, false, ""}, {"size", Integer, true, ""},
		{"parts", JSON, false, `[{"name":"text","mood":"text"}]`}, {"children", JSON, false, `["json"]`},
	})
	for answer, want := range map[string]string{
		`{"title":null,"size":null}`: `{"title":"none"}`,
		`{"size":3.0}`:               `{"size":3,"title":"none"}`,
	} {
		got, err := s.Read(answer)
		tabletest.Must(t, err)
		tabletest.Equal(t, got, want)
	}
}

func TestAnswersAreComparedByTheirClosedValuesAtAnyDepth(t *testing.T) {
	s := compile(t, []byte(tree))
	first := s.ClosedValues(`{"title":"a","size":3,"parts":[{"name":"x","mood":"good"},{"mood":"bad"}]}`)
	for answer, same := range map[string]bool{
		`{"title":"b","size":3.0,"parts":[{"mood":"bad"},{"name":"y","mood":"good"}]}`: true,
		`{"title":"a","size":3,"parts":[{"name":"x","mood":"bad"},{"mood":"bad"}]}`:    false,
		`{"title":"a","size":3,"parts":[{"name":"x","mood":"good"}]}`:                  false,
	} {
		tabletest.Equal(t, s.ClosedValues(answer) == first, same)
	}
	tabletest.Equal(t, compile(t, ofFields(t, "a:list of x|y")).HasClosedValues(), true)
	tabletest.Equal(t, compile(t, ofFields(t, "a:list", "b:text?", "c:number")).HasClosedValues(), false)
}
