package buy

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
)

// encodeForModel writes a prompt, a pack or texts to embed with the target's codec.
func (r *request) encodeForModel() error {
	t := r.target
	r.codec, r.sent = r.codecs.single, r.content
	if r.packed {
		r.codec = r.codecs.packed
	}

	// Media cost by their pixels and pages. No token of text is shorter than a byte.
	size := r.codecs.sizes[rowOrPack(r.packed)]
	text := len(r.sent.OwnText())
	for _, t := range r.sent.Texts {
		text += len(t) + bytesPerToken
	}
	r.estimate = size.tokens + (text+bytesPerToken-1)/bytesPerToken
	most := size.bytes + text
	for _, medium := range r.sent.Media {
		estimate, highest, err := r.codec.MediumTokens(medium)
		if err != nil {
			return r.config.failure(CauseAttachment, err.Error(), nil, true)
		}
		r.estimate += estimate
		most += highest
	}

	writeFactor := r.codec.Caching().WriteFactor
	t.mu.Lock()
	markup := t.markup
	if r.config.Task.Kind == task.Prompt {
		r.sent.Cap = r.capFor(r.prices.most(most, 0, writeFactor))
		r.sent.Cache, r.free = t.cache.on, t.cache.freeTokens(r.packed)
	}
	t.mu.Unlock()
	r.outputCap = r.codec.Cap(r.sent)
	if r.config.MaxTokens == 0 && r.outputCap == r.sent.Cap {
		r.chosenCap = r.outputCap
	}
	r.body = r.codec.Encode(r.sent)
	r.http, r.info = r.codecs.http, r.codecs.info
	r.info.Input, r.info.Output = r.estimate, r.outputCap
	r.worst = markup * r.prices.most(most, r.info.Output, writeFactor)
	return nil
}

// checkAnswer returns an answer as it is stored, if it is valid.
func (c *Config) checkAnswer(text string) (string, error) {
	text = c.Secrets.RedactDistinctive(text)
	switch {
	case strings.TrimSpace(text) == "":
		return "", errEmpty
	case c.Task.Answers != nil:
		return c.Task.Answers.Read(text)
	}
	return text, nil
}

// readPack asks again, alone, for the rows whose answer is invalid.
func (r *request) readPack(text string, body []byte) ([]engine.Outcome, error) {
	answers, err := pack.Decode(text, r.ids)
	if err != nil {
		return nil, err
	}
	outcomes, valid := make([]engine.Outcome, len(answers)), false
	for i, answer := range answers {
		text := answer.Raw
		if answer.Type == gjson.Null || answer.Type == gjson.String && r.config.Task.Answers == nil {
			text = answer.Str
		}
		var output string
		output, err = r.config.checkAnswer(text)
		if err != nil {
			failure := r.config.failure(provider.CauseInvalid, err.Error(), body, false)
			outcomes[i] = engine.Outcome{Failure: failure, Again: true, Hint: hint{Group: 1}.encode()}
			continue
		}
		outcomes[i], valid = engine.Outcome{Answered: true, Output: output}, true
	}
	if !valid {
		return nil, err
	}
	return outcomes, nil
}
