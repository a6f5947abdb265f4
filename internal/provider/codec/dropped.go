package codec

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/provider"
)

// Some servers cut a long prompt, or leave out a file, and answer as if nothing had happened. Only their count of
// the input's tokens shows it. Gateways count loosely, so that is held against bounds that no tokenizer goes below.

const (
	// No server cuts a prompt to fewer tokens than leastContext, so a smaller count for a long one is made up.
	leastContext = 128
	// A run of letters takes at least one token for each longestToken bytes.
	longestToken = 16
	// Even a picture at low detail takes leastImageTokens, and a page that is read only as text leastPageTokens.
	leastImageTokens = 50
	leastPageTokens  = 25
	// English has about bytesPerToken bytes in a token.
	bytesPerToken = 4
)

// Dropped says which part of a request the server has left out, if it counted so many input tokens for it. It
// returns "" if nothing is known to be missing. It should see every answer, since a long prompt that Ollama has
// read whole clears the shorter ones.
func (c *Codec) Dropped(r Request, a Answer, counted int) string {
	if c.settings.Embed || counted == 0 {
		return ""
	}
	// A server may leave the shared text out of its count if it had that in its cache.
	own := leastTokens(r.OwnText())
	switch {
	case (a.byOllama || c.call.Provider.Name == "ollama") && c.cutByOllama(r, counted):
		return fmt.Sprintf("Ollama cut the prompt to %d tokens to fit its context; "+
			"start it with a larger OLLAMA_CONTEXT_LENGTH", counted)
	case counted >= leastContext && counted < own/2:
		return fmt.Sprintf("the server read only %d tokens of a prompt that has at least %d", counted, own)
	case counted >= own && counted < own+c.leastMediaTokens(r.Media):
		return fmt.Sprintf("the server counted %d tokens, which fits the text alone, so the model did not get the file; "+
			"check that the model and any gateway take such files", counted)
	}
	return ""
}

// cutByOllama trusts Ollama's count, which is exact. It cuts a prompt to its context or, in later versions, to a
// few tokens more than half of it.
func (c *Codec) cutByOllama(r Request, counted int) bool {
	const (
		contextStep = 256  // Contexts are multiples of this, or of roundStep.
		roundStep   = 500  // People choose such numbers too.
		usualStep   = 1024 // The usual contexts are multiples of this, or half of it.
		keptTokens  = 8    // A cut keeps up to so many tokens of the prompt's start.
	)
	// Calls that race here can only leave the figure too low, which clears fewer prompts.
	longest := int(c.longestRead.Load())
	if counted > longest {
		c.longestRead.Store(int64(counted))
	}
	expected := (len(c.system) + len(c.shared) + len(r.OwnText())) / bytesPerToken
	switch {
	case counted < leastTokens(c.system)+leastTokens(c.shared+r.OwnText()):
		return true
	case counted >= contextStep && counted%contextStep <= keptTokens && 2*expected > 3*counted:
		return true
	case counted < longest:
		return false
	case counted == usualStep/2, counted%usualStep == 0:
		return true
	}
	return (counted%contextStep == 0 || counted%roundStep == 0) && expected > counted
}

// leastTokens returns a sure lower bound for the tokens of a text. No token spans two words.
func leastTokens(text string) (tokens int) {
	for word := range strings.FieldsSeq(text) {
		letters := 0
		for _, r := range word {
			if unicode.IsLetter(r) || unicode.IsDigit(r) {
				letters += utf8.RuneLen(r)
			}
		}
		tokens += max(letters/longestToken, 1)
	}
	return tokens
}

func (c *Codec) leastMediaTokens(media []provider.Medium) (tokens int) {
	for _, m := range media {
		estimate, _ := c.server.media.tokens(m, c.settings.Model)
		tokens += min(estimate/2, max(leastImageTokens, m.Pages*leastPageTokens))
	}
	return tokens
}
