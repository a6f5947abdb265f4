package codec

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

func TestAConversationIsWrittenAsEachAPITakesIt(t *testing.T) {
	r := Request{Text: "c", Cap: 9, History: []Turn{{System, "own"}, {User, "a"}, {Assistant, "b"}}}
	const turns = `{"role":"user","content":"a"},{"role":"assistant","content":"b"},{"role":"user","content":"c"}`
	for p, want := range map[*provider.Provider]string{
		openAI:    `[[{"role":"system","content":"own\n\njob"},` + turns + `]]`,
		anthropic: `["own\n\njob",[` + turns + `]]`,
		gemini: `["own\n\njob",[{"role":"user","parts":[{"text":"a"}]},{"role":"model","parts":[{"text":"b"}]},` +
			`{"role":"user","parts":[{"text":"c"}]}]]`,
	} {
		body := codecFor(t, p, Settings{System: "job"}).Encode(r)
		if got := gjson.GetBytes(body, "[system,systemInstruction.parts.0.text,messages,contents]").Raw; got != want {
			t.Errorf("%s: got %s", p.Name, body)
		}
	}
}
