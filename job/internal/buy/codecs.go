package buy

import (
	"net/http"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
	"github.com/sluice/sluice/job/internal/buy/pack"
	"github.com/sluice/sluice/job/internal/task"
	"github.com/sluice/sluice/job/internal/task/schema"
)

// codecs write a target's requests in one form. They never change.
type codecs struct {
	// single is for one row or for texts to embed, and packed for several rows. Either may be nil.
	single, packed *codec.Codec
	// http and info describe all their requests, and sizes the part that these have in common.
	http  *http.Request
	info  provider.Call
	sizes [2]requestSize
}

// A requestSize is that of a request with no row in it.
type requestSize struct {
	bytes, tokens int
}

// usual returns the codecs of the target's present form.
func (t *target) usual() *codecs { return t.codecs[withoutMaxCap(t.suspects.search.form)] }

// withoutMaxCap leaves out the one part of a form that codecs do not depend on.
func withoutMaxCap(form codec.Form) codec.Form {
	form.MaxCap = 0
	return form
}

// shared estimates the tokens that all the target's requests of a kind have in common, with their schema.
func (t *target) shared(packed bool) int { return t.usual().sizes[rowOrPack(packed)].tokens }

// codecsOf returns the codecs that write a target's requests in a form.
func (t *target) codecsOf(form codec.Form) (c *codecs, err error) {
	form = withoutMaxCap(form)
	if t.codecs[form] == nil {
		t.codecs[form], err = t.config.newCodecs(&t.Target, form)
	}
	return t.codecs[form], err
}

func (c *Config) newCodecs(t *Target, form codec.Form) (cs *codecs, err error) {
	cs = new(codecs)
	asked := c.Task
	if asked.Kind != task.Prompt && asked.Kind != task.Embedding {
		return cs, nil
	}
	settings := codec.Settings{
		BaseURL: t.BaseURL, Model: t.Model, System: asked.SystemText(), Temperature: asked.Temperature,
		Greedy: c.closedOutput() > 0 && !c.WantsVariety,
		Schema: asked.Schema, Extra: t.Extra, Embed: asked.Kind == task.Embedding, Form: form,
	}
	if asked.Kind == task.Prompt {
		settings.Shared = asked.SharedText()
	}
	if cs.single, err = codec.New(t.Provider, settings); err != nil {
		return nil, err
	}
	if c.packs() {
		settings.System, settings.Shared, settings.Schema = c.packInstructions(), "", schema.Rows(asked.Schema)
		if cs.packed, err = codec.New(t.Provider, settings); err != nil {
			return nil, err
		}
	}
	address, err := task.ParseURL(cs.single.URL)
	if err != nil {
		return nil, err
	}
	cs.http = &http.Request{Method: http.MethodPost, URL: address, Header: t.Header}
	empty := codec.Request{Cap: 1, Texts: []string{""}}
	for kind, writer := range []*codec.Codec{cs.single, cs.packed} {
		if writer != nil {
			body := writer.Encode(empty)
			cs.info = provider.Inspect(cs.http, body)
			cs.sizes[kind] = requestSize{len(body), cs.info.Input}
		}
	}
	return cs, nil
}

func (c *Config) packInstructions() string {
	outline := c.Task.Outline(pack.Columns(c.Task.Columns()))
	return pack.Instructions(c.Task.SystemText(), outline)
}
