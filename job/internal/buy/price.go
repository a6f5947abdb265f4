package buy

import (
	"unicode/utf8"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
)

const perMillion = 1e6

// A Price is the cost of a million tokens.
type Price struct {
	Input, Cached, Output float64
}

// most returns the cost of so many tokens, with all the input written to a cache.
func (p Price) most(input, output int, writeFactor float64) float64 {
	return (max(p.Input*max(writeFactor, 1), p.Cached)*float64(input) + p.Output*float64(output)) / perMillion
}

// receipt prices a reply, and learns by how much the provider's own figure exceeds that.
func (r *request) receipt(reply *provider.Reply) engine.Receipt {
	t := r.target
	receipt := engine.Receipt{Target: t.Name, Cap: r.outputCap, Usage: reply.Billed, Cached: reply.CachedInput}
	receipt.Cost = r.price(reply)
	if reply.Cost > 0 && receipt.Cost > 0 && t.Provider != nil && t.Provider.StatesCost {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.markup = max(t.markup, reply.Cost/receipt.Cost)
		receipt.Cost = reply.Cost
	}
	return receipt
}

// price returns what a reply costs at the request's prices. One that does not say what it used counts at its worst,
// but for embeddings, whose size is known before.
func (r *request) price(reply *provider.Reply) float64 {
	price, usage := r.prices, reply.Billed
	switch {
	case usage.Input > 0:
	case len(r.sent.Texts) > 0 && r.estimate > 0:
		usage.Input = r.estimate + nonASCII(r.sent.Texts)
	default:
		return r.worst
	}
	input := float64(usage.Input - reply.CachedInput)
	if r.codec != nil {
		input += float64(reply.CacheWrites) * (max(r.codec.Caching().WriteFactor, 1) - 1)
	}
	return (price.Input*input + price.Cached*float64(reply.CachedInput) + price.Output*float64(usage.Output)) / perMillion
}

// nonASCII counts the characters that are likely to take a token each, rather than a part of one.
func nonASCII(texts []string) (n int) {
	for _, text := range texts {
		for _, char := range text {
			if char >= utf8.RuneSelf {
				n++
			}
		}
	}
	return n
}
