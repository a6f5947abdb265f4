package buy

import (
	"time"

	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/internal/provider/codec"
)

const (
	// The shared text is marked if its estimate reaches this share of the provider's minimum. A mark on a text
	// that is too short costs nothing, and the estimate is rough.
	nearMinimum = 0.75
	// After this many calls in a row have paid for a write and read nothing, the job stops writing.
	futileWrites = 3
)

// A cache follows the use of a target's prompt cache.
type cache struct {
	codec.Caching
	// on is set while requests mark their shared text.
	on bool
	// filled is when a reply last showed that the text is in the cache, for single rows and for packs. Tokens is
	// how much of the estimate that takes off.
	filled [2]time.Time
	tokens [2]int
	futile int
}

// newCache returns the plan for requests that share so many tokens. A single call has nobody to read its write.
func newCache(rules codec.Caching, shared, rows int) cache {
	on := rules.MinTokens > 0 && float64(shared) >= nearMinimum*float64(rules.MinTokens) && rows > 1
	return cache{Caching: rules, on: on}
}

// freeTokens returns how much of a prompt's estimate the provider will not count against its limits.
func (c *cache) freeTokens(packed bool) int {
	kind := rowOrPack(packed)
	if !c.FreeReads || time.Since(c.filled[kind]) > c.Lifetime {
		return 0
	}
	return c.tokens[kind]
}

// learn notes a reply, and reports whether the calls that wait should be formed anew.
func (c *cache) learn(r *request, reply *provider.Reply, shared int) (changed bool) {
	kind, before := rowOrPack(r.packed), c.freeTokens(r.packed)
	stored := reply.CachedInput + reply.CacheWrites
	// The first write of a kind is the one that fills the cache. Calls that left before it was back could not read.
	if reply.CacheWrites > 0 && reply.CachedInput == 0 && !c.filled[kind].IsZero() && r.made.After(c.filled[kind]) {
		c.futile++
	} else if reply.CachedInput > 0 {
		c.futile = 0
	}
	if stored > 0 {
		c.filled[kind] = time.Now()
		// The provider's count, in the units of the estimate, shows whether all of the shared text is stored.
		c.tokens[kind] = stored * r.estimate / max(reply.Billed.Input, 1)
		if float64(c.tokens[kind]) >= nearMinimum*float64(shared) {
			c.tokens[kind] = shared
		}
	}
	if c.on && c.futile >= futileWrites && c.WriteFactor > 1 {
		c.on, c.tokens = false, [2]int{}
		return true
	}
	return before == 0 && c.freeTokens(r.packed) > 0
}
