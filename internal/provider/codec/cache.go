package codec

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"time"
)

// Caching describes a provider's cache of prompts.
type Caching struct {
	MinTokens   int           // the shortest start of a prompt that may be cached; 0 if there is no cache
	Lifetime    time.Duration // how long an entry lasts after its last use
	WriteFactor float64       // the price of a write over that of plain input; 1 if there is no surcharge
	FreeReads   bool          // reads use no token quota
}

// cacheMarks is the way in which a request steers the cache.
type cacheMarks uint8

const (
	noMarks         cacheMarks = iota // the cache is automatic, or there is none
	keyMarks                          // a key sends like prompts to the same machine
	controlMarks                      // Anthropic's cache_control ends what is cached
	breakpointMarks                   // OpenAI's prompt_cache_breakpoint does
)

// field returns what is added to the last shared block, if anything.
func (m cacheMarks) field() string {
	switch m {
	case controlMarks:
		return `,"cache_control":{"type":"ephemeral"}`
	case breakpointMarks:
		return `,"prompt_cache_breakpoint":{"mode":"explicit"}`
	}
	return ""
}

type cacheRules struct {
	Caching
	marks cacheMarks
}

// Where the minimum depends on the model, these have the lowest: marking a shorter text costs nothing.
var (
	anthropicCache = cacheRules{Caching{512, 5 * time.Minute, 1.25, true}, controlMarks}
	openAICache    = cacheRules{Caching{1024, 5 * time.Minute, 1, false}, keyMarks}
	newOpenAICache = cacheRules{Caching{1024, 30 * time.Minute, 1.25, false}, breakpointMarks}
)

// automaticCache describes a cache that needs no marks and has no surcharge.
func automaticCache(minTokens int, lifetime time.Duration) cacheRules {
	return cacheRules{Caching: Caching{MinTokens: minTokens, Lifetime: lifetime, WriteFactor: 1}}
}

// newOpenAIModel matches GPT-5.6 and later, which charge for writes. Azure's "gpt-35-turbo" is not one.
var newOpenAIModel = regexp.MustCompile(`(?i)^gpt-(5\.([6-9]|\d\d)|[6-9]|[12]\d)\b`)

func (c *Codec) cacheRules() cacheRules {
	model := c.settings.Model
	rules, viaOpenRouter := c.server.cache, c.call.Provider.Name == "openrouter"
	switch {
	case c.settings.Embed:
		rules = cacheRules{}
	case (c.provider.Name == "openai" || c.provider.Name == "azure") && newOpenAIModel.MatchString(model):
		rules = newOpenAICache
	case viaOpenRouter && newOpenAIModel.MatchString(strings.TrimPrefix(model, "openai/")):
		rules = cacheRules{Caching: newOpenAICache.Caching}
	case viaOpenRouter && strings.HasPrefix(model, "anthropic/"):
		rules = anthropicCache
	}
	if c.settings.Form.NoCacheFields {
		if rules.marks == controlMarks {
			rules = cacheRules{}
		}
		rules.marks = noMarks
	}
	rules.WriteFactor = max(rules.WriteFactor, 1)
	rules.FreeReads = rules.MinTokens > 0 && c.Call().FreeCacheReads()
	return rules
}

// Caching describes the cache that the codec's requests can use.
func (c *Codec) Caching() Caching { return c.cache.Caching }

// cacheKey names what the requests share, without giving it away.
func (c *Codec) cacheKey() string {
	sum := sha256.Sum256([]byte(c.system + c.shared + string(c.fields.schema)))
	return "sluice-" + hex.EncodeToString(sum[:8])
}
