package buy

import (
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
)

// encodeReady takes the request from a line of a Batch file. It adds a cap if the user or a budget needs one.
func (r *request) encodeReady() error {
	t := r.target
	from, err := r.config.Task.ReadyRequest(r.values[0], t.Provider, t.BaseURL, t.Model)
	if err != nil {
		return r.config.failure(provider.CauseBadRequest, err.Error(), nil, true)
	}
	r.setBody(from)
	r.ownCap = r.outputCap > 0 && r.config.MaxTokens == 0
	generates := !r.info.API.Embeds() && r.info.API != provider.Unrecognised
	if generates && (r.config.MaxTokens > 0 || r.config.Budgeted && !r.ownCap) {
		t.mu.Lock()
		outputCap := r.capFor(r.worst)
		t.mu.Unlock()
		from.Body = codec.WithCap(r.info, r.body, outputCap)
		if r.config.MaxTokens == 0 {
			r.chosenCap = outputCap
		}
		r.setBody(from)
	}
	return nil
}
