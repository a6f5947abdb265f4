package task

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
)

// readyColumns are the keys of a line in a Batch file.
var readyColumns = []string{"custom_id", "url", "body"}

// ErrNotRequest reports a row of a [Ready] task that lacks one of its columns.
var ErrNotRequest = errors.New(`a request needs a "custom_id", a "url" and an object as its "body"`)

// anyBaseURL stands in where the address plays no part.
const anyBaseURL = "http://localhost"

// identifyReady returns what sets a line's answer apart, and what did in format 1. The line's own cap is part of
// it, since an answer may end there.
func (t *Task) identifyReady(values []string) (identity, former string, err error) {
	r, err := t.ReadyRequest(values, t.Provider, anyBaseURL, t.Model)
	if err != nil {
		return "", "", err
	}
	call := provider.Inspect(&http.Request{Method: r.Method, URL: r.URL}, r.Body)
	if call.Stream {
		return "", "", errors.New(`a job cannot use streamed replies; remove "stream"`)
	}
	// Spacing is no part of a request.
	compact := bytes.NewBufferString(values[1] + " ")
	err = json.Compact(compact, codec.WithCap(call, r.Body, 0))
	former = compact.String()
	if call.Output == 0 {
		return former, former, err
	}
	return fmt.Sprint(former, " ", call.Output), former, err
}

// ReadyRequest returns the request for a row of a [Ready] task, as it goes to one target. A model, if given,
// replaces the line's.
func (t *Task) ReadyRequest(values []string, p *provider.Provider, baseURL, model string) (r Request, err error) {
	id, path, body := values[0], values[1], values[2]
	if id == "" || path == "" || !gjson.Parse(body).IsObject() {
		return r, ErrNotRequest
	}
	if own := gjson.Get(body, "model"); t.Model != "" && model == t.Model && own.Exists() && own.Str != model {
		return r, fmt.Errorf("the request is for the model %s, not %q; leave out `model`", own.Raw, model)
	}
	if model != "" {
		if body, err = sjson.Set(body, "model", model); err != nil {
			return r, err
		}
	}
	address, err := p.BatchURL(baseURL, path)
	if err != nil {
		return r, err
	}
	r = Request{Method: http.MethodPost, Body: []byte(body)}
	r.URL, err = ParseURL(address)
	return r, err
}
