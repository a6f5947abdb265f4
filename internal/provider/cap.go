package provider

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// templateTokens allows for what a chat template adds to the text of a prompt.
	templateTokens = 64
	// usualDensity and greatestDensity are tokens in 1,000 bytes: a little above English, and one a byte.
	usualDensity    = 300
	greatestDensity = 1000
	// smallestCap is the least that every server takes.
	smallestCap = 16
	// smallestBound is below every model's largest cap. A smaller number in a message is something else.
	smallestBound = 128
)

// Cap returns the output cap that is sent for r. A cap among the extra fields wins. Otherwise it is r's own,
// lowered if the prompt leaves no room for it in a context that the server insists on.
func (c *Codec) Cap(r Request) int { return c.capIn(c.settings.Form, r) }

func (c *Codec) capIn(form Form, r Request) int {
	switch {
	case c.settings.Embed:
		return 0
	case c.fixedCap > 0:
		return c.fixedCap
	case form.Context == 0:
		return r.Cap
	}
	prompt := c.promptBytes(r)*max(form.Density, usualDensity)/1000 + c.otherTokens(r)
	return min(r.Cap, max(form.Context-prompt, smallestCap))
}

func (c *Codec) promptBytes(r Request) int { return len(c.system) + len(c.shared) + len(r.Text) }

// otherTokens estimates the tokens of a prompt besides those of its text.
func (c *Codec) otherTokens(r Request) int {
	tokens := templateTokens
	for _, m := range r.Media {
		estimate, _ := c.server.media.tokens(m, c.settings.Model)
		tokens += estimate
	}
	return tokens
}

var (
	capWords = []string{
		"max_tokens", "max_completion_tokens", "max_new_tokens", "max_output_tokens", "maxoutputtokens",
		"max tokens", "maximum tokens", "output tokens", "completion tokens", "in the completion", "in the output",
	}
	boundWords = []string{
		"too large", "too big", "at most", "less than", "greater than", "larger than", "range", "maximum", "exceed",
		"limit", "between", ">", "<",
	}
	// A figure stands alone, unlike the digits of a date or an identifier.
	figureText = regexp.MustCompile(`(?:^|[^\w.-])(\d{1,3}(?:,\d{3})+|\d+)\b( \(exclusive\))?`)
	// "maximum context length is 4096", "must be <= 4097", "199759 + 8192 > 200000"
	contextText = regexp.MustCompile(
		`(?:context (?:length|window|size)(?: is| of|:)?(?: only)? \(?|tokens. must be <= |\d \+ \d+ > )(\d+)`)
	// "904 in the messages", "20 input tokens", "80 `inputs` tokens", "199759 + 8192"
	promptText = regexp.MustCompile(
		`(\d+)(?: in (?:the|your) (?:messages|prompt)| .?inputs?.? tokens| tokens from the input| of text input| \+ \d)`)
)

// bound returns the largest figure in a complaint that could be a bound below the cap that was sent, or 0.
func (m complaint) bound(sent int) int {
	bound := 0
	for _, match := range figureText.FindAllStringSubmatch(string(m), -1) {
		n, _ := strconv.Atoi(strings.ReplaceAll(match[1], ",", ""))
		if match[2] != "" {
			n--
		}
		isStatus := n == 400 || n == 422 || n == 500
		if n >= smallestBound && n < sent && !isStatus {
			bound = max(bound, n)
		}
	}
	return bound
}

func (m complaint) mentionsBound(sent int) bool {
	return m.bound(sent) > 0 && m.mentions(boundWords...)
}

// figure returns the number that a pattern finds, or 0.
func (m complaint) figure(pattern *regexp.Regexp) int {
	match := pattern.FindStringSubmatch(string(m))
	if match == nil {
		return 0
	}
	return min(max(amount(match[1]), 0), maxTokens)
}

// adaptCap answers a complaint that the cap is above the model's maximum, or does not fit its context.
func (c *Codec) adaptCap(r Request, m complaint) (next Form, note string, ok bool) {
	next = c.settings.Form
	sent := c.Cap(r)
	if c.fixedCap > 0 || sent <= smallestCap || !m.mentions(capWords...) {
		return next, "", false
	}
	if context := m.figure(contextText); context >= smallestBound {
		return c.fitContext(r, context, m.figure(promptText))
	}
	bound := m.bound(sent)
	if bound == 0 {
		bound = sent / 2 // the server does not say
	}
	if !m.mentions(boundWords...) || bound < smallestBound || next.MaxCap > 0 && bound >= next.MaxCap {
		return next, "", false
	}
	next.MaxCap = bound
	return next, fmt.Sprintf("the model refuses a cap of %d tokens, so the cap stays within %d", sent, bound), true
}

// fitContext returns a form in which r's cap fits beside its prompt, whose tokens are 0 if the server did not
// count them. One long prompt must not lower the cap of the short ones, so the form records the context and
// the density of the text rather than this prompt's room.
func (c *Codec) fitContext(r Request, context, prompt int) (next Form, note string, ok bool) {
	form := c.settings.Form
	next = form
	next.Context = context
	if next.MaxCap == 0 || next.MaxCap > context {
		next.MaxCap = context
	}
	if prompt > 0 {
		counted := (prompt-c.otherTokens(r))*1000/max(c.promptBytes(r), 1) + 1
		next.Density = min(max(form.Density, counted), greatestDensity)
	}
	if c.capIn(next, r) >= c.Cap(r) {
		next.Density = min(max(next.Density, usualDensity)*3/2, greatestDensity)
	}
	if prompt+smallestCap > context || c.capIn(next, r) >= c.Cap(r) {
		return form, "", false
	}
	return next, fmt.Sprintf("the model's context is %d tokens, so each cap is lowered to fit it", context), true
}

// capPaths returns where a request may hold its output cap. The first is the usual place.
func (c Call) capPaths() []string {
	switch c.API {
	case Chat:
		return []string{c.Provider.capField, newCapName, oldCapName}
	case Responses:
		return []string{"max_output_tokens"}
	case Messages:
		return []string{oldCapName}
	case Gemini:
		return []string{"generationConfig.maxOutputTokens", "generation_config.max_output_tokens"}
	}
	return nil
}

// WithCap returns the call's body with another output cap, or with none if n
// is 0. It does not change body. A call that has no such thing as a cap is returned as it is.
func (c Call) WithCap(body []byte, n int) []byte {
	paths := c.capPaths()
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
