package codec

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// way names how a request asks for fields.
func way(body []byte) string {
	root := gjson.ParseBytes(body)
	name := "prompt"
	switch schema := root.Get("[response_format.json_schema,output_config,generationConfig.responseJsonSchema].0").Raw; {
	case strings.Contains(schema, `"uniqueItems":`):
		name = "original"
	case strings.Contains(schema, `"maximum":`):
		name = "bounded"
	case schema != "":
		name = "bare"
	case root.Get("response_format").Exists(), root.Get("generationConfig.responseMimeType").Exists():
		name = "json"
	}
	if strings.Contains(string(body), "Reply with JSON") {
		name += "+described"
	}
	return name
}

func TestTheWaysOfAskingForFieldsComeInOrderAndEnd(t *testing.T) {
	for _, tt := range []struct {
		p     *provider.Provider
		given Structured
		want  string
	}{
		{openAI, "", "bounded bare original json+described prompt+described"},
		{groq, BySchema, "bounded+described bare+described original+described"},
		{groq, ByJSON, "json+described"},
		{anthropic, "", "bare prompt+described"},
		{gemini, "", "original bare json+described prompt+described"},
	} {
		var got []string
		s := Settings{Schema: []byte(pydantic), Form: Form{Structured: tt.given}}
		for _, option := range codecFor(t, tt.p, s).fieldOptions(tt.given != "") {
			option.Apply(&s.Form)
			got = append(got, way(codecFor(t, tt.p, s).Encode(Request{})))
		}
		if !slices.Equal(got, strings.Fields(tt.want)) {
			t.Errorf("%s: got %v, want %s", tt.p.Name, got, tt.want)
		}
	}
}

func TestThePromptDescribesTheFieldsUnlessTheHostShowsTheSchema(t *testing.T) {
	const schema = `{"type":"object","required":["mood","n","tags","ok"],"properties":{"mood":{"enum":["good","bad"]},
		"n":{"type":["integer","null"]},"tags":{"type":"array","items":{"type":"string"}},"ok":{"type":"boolean"}}}`
	const want = `{"mood": <one of "good", "bad">, "n": <integer> or null, "tags": ["...", ...], "ok": <true or false>}`
	for _, p := range provider.All() {
		for _, address := range []string{"", "http://gateway.test"} {
			c := codecFor(t, p, Settings{BaseURL: address, Schema: []byte(schema)})
			isShown := address == "" && slices.Contains([]*provider.Provider{openAI, azure, anthropic, gemini}, p)
			if strings.Contains(c.system, "\n"+want) == isShown {
				t.Errorf("%s at %q: got %q", p.Name, address, c.system)
			}
		}
	}
}

func TestOnlyASelfHostedServerGetsATemperatureThatNobodyGave(t *testing.T) {
	for want, tt := range map[string]struct {
		p *provider.Provider
		s Settings
	}{
		"0": {ollama, Settings{}}, "": {groq, Settings{}},
		"1": {ollama, Settings{Temperature: new(1.0)}}, "2": {ollama, Settings{Extra: []byte(`{"temperature":2}`)}},
	} {
		tt.s.Greedy = true
		if got := gjson.GetBytes(codecFor(t, tt.p, tt.s).Encode(Request{}), "temperature").Raw; got != want {
			t.Errorf("%s: got %q, want %q", tt.p.Name, got, want)
		}
	}
}
