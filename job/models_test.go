package job_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/provider"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/batch"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/sluicetest"
)

// moodFields are a closed field, and a text that shows which prompt was answered.
var moodFields = []string{"mood:good|bad|mixed", "why:text"}

func (r *rig) moodAnswer(prompt string) string {
	const schema = `{"properties":{"mood":{"enum":["good","bad","mixed"]},"why":{"type":"string"}}}`
	return r.sim.AnswerJSON(prompt, schema)
}

func TestEveryProviderIsAskedInItsOwnFormat(t *testing.T) {
	for _, p := range provider.All() {
		name := p.Name
		simulate(t, name, 3, config{}, func(r *rig) {
			r.spec.Provider = name
			summary := r.finish(0)
			r.checkAnswers(r.sim.Answer)
			equal(r, "output tokens", summary.Job.OutputTokens, r.sim.Stats().Output)
		})
	}
}

func TestFieldsComeFromEveryKindOfModelWithinAFewCalls(t *testing.T) {
	const rows, findingOut = 60, 40 // A first round of 16 calls can be lost to each of two forms.
	for name, c := range map[string]struct {
		model sluicetest.Model
		spare int
	}{
		"thinks aloud":           {sluicetest.Model{ThinkTags: true, MinReasoning: 50}, 0},
		"reasons":                {sluicetest.Model{MinReasoning: 1000, MaxReasoning: 4000}, 0},
		"wraps its JSON":         {sluicetest.Model{WrapsJSON: true}, 0},
		"ends with eos":          {sluicetest.Model{FinishReason: "eos"}, 0},
		"ends with eos_token":    {sluicetest.Model{FinishReason: "eos_token"}, 0},
		"gives no finish reason": {sluicetest.Model{FinishReason: sluicetest.NoFinishReason}, 0},
		"is strict":              {sluicetest.Model{Schemas: sluicetest.StrictSchemas}, 0},
		"has only JSON mode":     {sluicetest.Model{Schemas: sluicetest.JSONModeOnly}, findingOut},
		"has no JSON mode":       {sluicetest.Model{Schemas: sluicetest.NoJSONMode}, findingOut},
		"ignores schemas":        {sluicetest.Model{Schemas: sluicetest.IgnoresSchemas, WrapsJSON: true}, findingOut},
		"refuses the old cap":    {sluicetest.Model{RefusedField: "max_tokens"}, findingOut},
		"refuses the new cap":    {sluicetest.Model{RefusedField: "max_completion_tokens"}, findingOut},
		"has a low cap":          {sluicetest.Model{MaxCap: 1000}, findingOut},
		"has three of these faults": {
			sluicetest.Model{MaxCap: 1000, ThinkTags: true, Schemas: sluicetest.JSONModeOnly}, findingOut,
		},
	} {
		for _, dialect := range []sluicetest.Dialect{sluicetest.OpenAI, sluicetest.Groq} {
			for _, pack := range []job.Pack{1, 5} {
				title := fmt.Sprint(name, " on ", dialect, " in packs of ", int(pack))
				simulate(t, title, rows, config{Dialect: dialect, Model: c.model}, func(r *rig) {
					r.spec.Fields, r.spec.Pack = moodFields, pack
					within(r, "calls", r.finish(0).Run.Sent, 1, rows+c.spare)
					r.checkAnswers(r.moodAnswer)

					// The job remembers the form, and finding it outdated no answer.
					r.setRows(numbered(rows + 1))
					equal(r, "calls for one more row", r.finish(0).Run.Sent, 1)
				})
			}
		}
	}
}

func TestOtherAPIsAdaptToTheirModels(t *testing.T) {
	for _, dialect := range []sluicetest.Dialect{sluicetest.Anthropic, sluicetest.Gemini} {
		for name, model := range map[string]sluicetest.Model{
			"reasons":         {MinReasoning: 1000, MaxReasoning: 4000},
			"has a low cap":   {MaxCap: 1000},
			"ignores schemas": {Schemas: sluicetest.IgnoresSchemas},
		} {
			simulate(t, fmt.Sprint(dialect, " ", name), 60, config{Dialect: dialect, Model: model}, func(r *rig) {
				r.spec.Fields = moodFields
				summary := r.finish(0)
				within(r, "calls", summary.Run.Sent, 60, 80)
				equal(r, "output tokens", summary.Run.OutputTokens, r.sim.Stats().Output)
				r.checkAnswers(r.moodAnswer)
			})
		}
	}
}

func TestThoughtsAreNoPartOfAnAnswer(t *testing.T) {
	simulate(t, "text", 5, config{Model: sluicetest.Model{ThinkTags: true, MinReasoning: 50}}, func(r *rig) {
		r.finish(0)
		r.checkAnswers(r.sim.Answer)
	})
}

func TestAnAnswerIsReadLenientlyOnlyIfItHasOneMeaning(t *testing.T) {
	const fence = "```"
	answers := []struct{ text, want string }{
		{`{"mood":"good"}`, "good"},
		{`{"mood":"Bad"}`, "bad"},
		{"Sure:\n" + fence + "json\n{\"mood\":\"bad\"}\n" + fence, "bad"},
		{fence + "\n{\"mood\":\"bad\"}\n" + fence + " or " + fence + "\n{\"mood\":\"good\"}\n" + fence, ""},
		{`{"mood":"bad"} {"mood":"good"}`, ""},
		{`{"mood":"good or bad"}`, ""},
	}
	model := sluicetest.Model{Answer: func(prompt string) string { return answers[max(rowNumber(prompt), 0)].text }}
	simulate(t, "six answers", len(answers), config{Model: model}, func(r *rig) {
		r.spec.Fields, r.spec.Structured = []string{"mood:good|bad"}, "schema"
		r.finish(3)
		for i, result := range r.results() {
			equal(r, answers[i].text, gjson.Get(result.Output, "mood").Str, answers[i].want)
			if answers[i].want != "" {
				equal(r, "calls for "+answers[i].text, r.sent(r.texts[i]), 1)
			}
		}
	})
}

func TestAnOrdinarySchemaIsSentInAFormThatFitsAndCheckedInFull(t *testing.T) {
	const pydantic = `{"title":"Review","type":"object","required":["stars","tags","author"],"properties":{
		"stars":{"type":"integer","minimum":1,"maximum":5},
		"tags":{"type":"array","items":{"type":"string","maxLength":9},"uniqueItems":true,"minItems":2},
		"author":{"$ref":"#/$defs/Author"},
		"note":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null}},
		"$defs":{"Author":{"type":"object","properties":{"name":{"type":"string"}},"required":["name"]}}}`
	model := sluicetest.Model{Schemas: sluicetest.StrictSchemas, Answer: func(prompt string) string {
		const valid = `{"stars":4,"tags":["a","b"],"author":{"name":"A"},"note":null}`
		changes := map[string][2]string{"row 20": {"4", "6"}, "row 25": {`"b"`, `"a"`}}[prompt]
		return strings.Replace(valid, changes[0], changes[1], 1)
	}}
	for _, dialect := range []sluicetest.Dialect{sluicetest.OpenAI, sluicetest.Azure, sluicetest.Anthropic} {
		simulate(t, dialect.String(), 30, config{Dialect: dialect, Model: model}, func(r *rig) {
			r.spec.Schema = pydantic
			equal(r, "invalid answers", r.finish(2).Job.Causes["invalid-answer"], 2)
			equal(r, "requests that were refused", r.sim.Stats().Failed, 0)
		})
	}
}

func TestHalfAnAnswerIsNeverSaved(t *testing.T) {
	for _, reason := range []string{"insufficient_system_resource", "pause_turn", "a_word_of_the_future"} {
		for _, dialect := range []sluicetest.Dialect{sluicetest.OpenAI, sluicetest.Anthropic, sluicetest.Gemini} {
			script := forRows(func(row int) bool { return row == 3 }, reply{Text: "Half of", FinishReason: reason})
			simulate(t, fmt.Sprint(dialect, " ", reason), 10, config{Dialect: dialect, Script: script}, func(r *rig) {
				r.finish(1)
				r.checkAnswers(r.sim.Answer)
			})
		}
	}
}

// longAt makes the answers of some numbered rows so many words long.
func longAt(length int, chosen func(row int) bool) func(string) string {
	return func(prompt string) string {
		if row := rowNumber(prompt); row < 0 || !chosen(row) {
			return ""
		}
		return `{"why":"` + words(length) + `"}`
	}
}

func TestJSONThatTheProviderRejectsAtTheCapIsCutOff(t *testing.T) {
	model := sluicetest.Model{RejectsCutJSON: true, Answer: longAt(200, func(row int) bool { return row == 4 })}
	simulate(t, "Groq", 10, config{Dialect: sluicetest.Groq, Model: model}, func(r *rig) {
		r.spec.Fields, r.spec.MaxTokens = []string{"why:text"}, 50
		equal(r, "cut off", r.finish(1).Job.Causes["cut-off"], 1)
		equal(r, "calls", r.sim.Stats().Calls, 10)
		r.spec.MaxTokens = 500
		equal(r, "calls with a higher cap", r.finish(0).Run.Sent, 1)
	})
}

func TestAHigherCapRetriesEveryRowThatWasCutOffDespiteInterruptions(t *testing.T) {
	model := sluicetest.Model{Answer: longAt(200, func(row int) bool { return row%2 == 1 })}
	for name, interrupt := range map[string]func(*rig){
		"a kill": func(r *rig) { equal(r, "killed", r.killAt(3, true), true) },
		"a sample": func(r *rig) {
			r.spec.Sample = 2
			_, err := r.run()
			r.check(err)
			r.spec.Sample = 0
		},
	} {
		simulate(t, name, 100, config{Model: model}, func(r *rig) {
			r.spec.MaxTokens = 50
			r.finish(50)
			r.spec.MaxTokens = 500
			interrupt(r)
			r.finish(0)
			equal(r, "calls for a short row", r.sent("row 2"), 1)
		})
	}
}

func TestAnAnswerThatOutgrowsTheChosenCapUsesNoAttempt(t *testing.T) {
	model := sluicetest.Model{Answer: longAt(20_000, func(row int) bool { return row == 4 })}
	simulate(t, "one long answer", 10, config{Model: model}, func(r *rig) {
		r.spec.Attempts = 1
		r.finish(0)
		within(r, "calls for it", r.sent("row 4"), 2, 3)
	})
}

func TestAReadyMadeRequestMayEndAtItsOwnCap(t *testing.T) {
	simulate(t, "one token", 1, config{}, func(r *rig) {
		r.write("in.jsonl", `{"custom_id":"a","method":"POST","url":"/v1/chat/completions",`+
			`"body":{"model":"m","max_tokens":1,"messages":[{"role":"user","content":"Yes or no?"}]}}`)
		r.spec.Input, r.spec.Prompt, r.spec.Model = r.path("in.jsonl"), "", ""
		r.finish(0)
		equal(r, "calls", r.sim.Stats().Calls, 1)
	})
}

func TestAPromptThatOllamaCutIsTooLong(t *testing.T) {
	c := config{Model: sluicetest.Model{Context: 512, CutsPrompts: true}}
	simulate(t, "3,000 words", 10, c, func(r *rig) {
		r.texts[4], r.texts[5] = words(3000), words(400)
		r.setRows(r.texts)
		r.spec.Provider = "ollama"
		r.finish(1)
		r.checkAnswers(r.sim.Answer)
		result := r.results()[4]
		equal(r, "state", result.State, batch.Failed)
		equal(r, "cause", result.Failure.Cause, "too-long")
		equal(r, "names the context: "+result.Failure.Message, strings.Contains(result.Failure.Message, "512"), true)
	})
}
