package provider

import (
	"math"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
)

// counts holds the figures of a usage object in any format.
type counts struct {
	input, output, total int
	cachedInside         int // read from the cache, and part of input
	cachedOutside        int // read from the cache, and not part of input
	writtenInside        int // written to the cache, and part of input
	writtenOutside       int // written to the cache, and not part of input
	toolInput            int // fed back by tools, and not part of input
	thoughts             int
	cost                 float64
	junk                 bool
}

// read takes the figures that usage gives and keeps the others, as the events of a stream require.
func (n *counts) read(usage gjson.Result) {
	if !usage.IsObject() {
		return
	}
	usage.ForEach(func(key, value gjson.Result) bool {
		var field *int
		switch key.Str {
		case "prompt_tokens", "input_tokens", "promptTokenCount":
			field = &n.input
		case "completion_tokens", "output_tokens", "candidatesTokenCount":
			field = &n.output
		case "total_tokens", "totalTokenCount":
			field = &n.total
		case "prompt_tokens_details", "input_tokens_details":
			n.readFigure(&n.writtenInside, value.Get("cache_write_tokens"))
			field, value = &n.cachedInside, value.Get("cached_tokens")
		case "cachedContentTokenCount", "prompt_cache_hit_tokens":
			field = &n.cachedInside
		case "cache_read_input_tokens":
			field = &n.cachedOutside
		case "cache_creation_input_tokens":
			field = &n.writtenOutside
		case "toolUsePromptTokenCount":
			field = &n.toolInput
		case "thoughtsTokenCount":
			field = &n.thoughts
		case "cost":
			n.cost = max(value.Num, 0)
		}
		if field != nil {
			n.readFigure(field, value)
		}
		return true
	})
}

func (n *counts) readFigure(field *int, value gjson.Result) {
	// No sum of the figures may pass maxTokens.
	const largest = maxTokens / 8
	switch {
	case value.Type == gjson.Null:
	case value.Type != gjson.Number || value.Num < 0 || value.Num > largest:
		n.junk = true
	default:
		*field = int(value.Num)
	}
}

// Gateways give the cache's figures in both forms, so they are not added.
func (n *counts) cacheReads() int  { return max(n.cachedInside, n.cachedOutside) }
func (n *counts) cacheWrites() int { return max(n.writtenInside, n.writtenOutside) }

// billed returns all the tokens of a call, or zero if the figures cannot be believed.
func (n *counts) billed(api API) sluice.Usage {
	u := sluice.Usage{Input: n.input, Output: n.output + n.thoughts}
	// Gateways add Anthropic's cache figures to chat replies whose prompt count already has them.
	if api == Messages || api == Gemini {
		u.Input += n.toolInput + n.cachedOutside + n.writtenOutside
	}
	if api.Embeds() {
		u.Input = max(u.Input, n.total)
	}
	// No prompt is free: zeros come from servers that do not count.
	if n.junk || u.Input == 0 {
		return sluice.Usage{}
	}
	// Some servers show reasoning only in the total.
	u.Output = max(u.Output, n.total-u.Input)
	return u
}

// setUsage gives a reply the tokens that are billed, and those that count against the quota.
func (c Call) setUsage(r *Reply, n counts) {
	r.Billed = n.billed(c.API)
	r.CachedInput = min(n.cacheReads(), r.Billed.Input)
	r.CacheWrites = min(n.cacheWrites(), r.Billed.Input-r.CachedInput)
	if !math.IsInf(n.cost, 0) {
		r.Cost = n.cost
	}
	r.Usage, r.UsageKnown = r.Billed, r.Billed.Input > 0
	if c.FreeCacheReads() {
		r.Usage.Input -= r.CachedInput
	}
}

// FreeCacheReads reports whether prompt tokens that are read from the cache use no quota.
// On Anthropic's old models they do.
func (c Call) FreeCacheReads() bool {
	old := strings.HasPrefix(c.Model, "claude-3-") && !strings.HasPrefix(c.Model, "claude-3-7-")
	return c.Provider.cacheIsFree && !old
}
