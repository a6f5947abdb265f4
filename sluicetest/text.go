package sluicetest

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Tokens counts text as the simulated provider does. As with real tokenizers,
// no fixed number of bytes or characters makes a token: one holds up to seven
// Latin letters of a word, three digits, three letters of another alphabet, or
// one other character. Spaces are free. A request also costs four tokens for
// each message, and 85 for each image or other attachment.
func Tokens(text string) int {
	_, n := firstTokens(text, math.MaxInt)
	return n
}

// firstTokens returns the start of text, up to limit tokens, and their number.
func firstTokens(text string, limit int) (string, int) {
	n, room, last := 0, 0, 0
	for i, r := range text {
		size := runesPerToken(r)
		if size > 0 && (size != last || room == 0) {
			if n == limit {
				return strings.TrimRight(text[:i], " "), n
			}
			n, room = n+1, size
		}
		room, last = room-1, size
	}
	return text, n
}

func runesPerToken(r rune) int {
	const firstSyllabic = 0x900 // Devanagari; the alphabets come before it
	switch {
	case r == ' ':
		return 0
	case 'a' <= r|0x20 && r|0x20 <= 'z':
		return 7
	case '0' <= r && r <= '9', utf8.RuneSelf <= r && r < firstSyllabic && unicode.IsLetter(r):
		return 3
	}
	return 1
}

// An answer is the text that a call generates.
type answer struct {
	text   string
	tokens int
	cut    bool // at the cap
}

// Answer returns the whole text with which the provider answers a prompt, as
// [Call.Prompt] defines it. It starts with three words that depend on the
// prompt alone, such as "Simulated answer kqzmvbetawoxil", and is padded to a
// length that also depends on the seed and the output range. In structured
// output, each free string holds those three words.
func (p *Provider) Answer(prompt string) string { return p.config.prose(hash(prompt)) }

const labelTokens = 5

func label(prompt uint64) string {
	b := append(make([]byte, 0, 32), "Simulated answer "...)
	for range 14 {
		b = append(b, 'a'+byte(prompt%26))
		prompt /= 26
	}
	return string(b)
}

var filler = [...]string{" lorem", " ut", " ipsum", " sit", " et", " amet", " sed", " do"}

func (c *Config) prose(prompt uint64) string {
	words := c.outputLength(prompt) - labelTokens
	var b strings.Builder
	b.Grow(32 + 5*words)
	b.WriteString(label(prompt))
	for i := range words {
		b.WriteString(filler[i%len(filler)])
	}
	return b.String()
}

// answer generates the answer to a request, or uses the scripted text.
func (c *Config) answer(r *request, text string) answer {
	switch {
	case r.api == embeddingsAPI:
		return answer{}
	case text != "":
	case r.schema != "":
		text = synthesize(r.schema, r.hash)
	default:
		text = c.prose(r.hash)
	}
	if r.api == otherAPI {
		return answer{text: text}
	}
	limit := r.MaxTokens
	if limit == 0 {
		limit = math.MaxInt
	}
	kept, n := firstTokens(text, limit)
	return answer{kept, n, len(kept) < len(text)}
}

// pieces splits an answer into the deltas of a stream. There is at least one.
func (a answer) pieces() []string {
	const most = 16
	var pieces []string
	for rest := a.text; ; {
		piece, _ := firstTokens(rest, a.tokens/most+1)
		pieces = append(pieces, piece)
		if rest = rest[len(piece):]; rest == "" {
			return pieces
		}
	}
}
