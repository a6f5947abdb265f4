package codec

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

// smallestCap is the least that every server takes.
const smallestCap = 16

// Cap returns the output cap that is sent for r. A cap among the extra fields wins.
func (c *Codec) Cap(r Request) int {
	if c.settings.Embed {
		return 0
	}
	return cmp.Or(c.fixedCap, r.Cap)
}

// capPaths returns where a request may hold its output cap. The first is the usual place.
func capPaths(call provider.Call) []string {
	switch call.API {
	case provider.Chat:
		return []string{servers[call.Provider.Name].capName(), newCapName, oldCapName}
	case provider.Responses:
		return []string{"max_output_tokens"}
	case provider.Messages:
		return []string{oldCapName}
	case provider.Gemini:
		return []string{"generationConfig.maxOutputTokens", "generation_config.max_output_tokens"}
	}
	return nil
}

// capIn returns the output cap in a call's body, or 0.
func capIn(call provider.Call, body []byte) (n int) {
	for _, path := range capPaths(call) {
		n = max(n, int(gjson.GetBytes(body, path).Int()))
	}
	return n
}

// WithCap returns a call's body with another output cap, or with none if n is 0. It does not change body. A call
// that has no such thing as a cap is returned as it is.
func WithCap(call provider.Call, body []byte, n int) []byte {
	paths := capPaths(call)
	if paths == nil {
		return body
	}
	d, used := draft{body: body}, paths[0]
	for _, path := range paths {
		if gjson.GetBytes(d.body, path).Exists() {
			d.set(path, nil)
			used = path
		}
	}
	if n > 0 {
		d.set(used, n)
	}
	if d.err != nil {
		return body
	}
	return d.body
}
