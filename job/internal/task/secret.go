package task

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/sluice/sluice/internal/provider"
)

var (
	// secretPlaceholder matches {{env:NAME}}, and the backslash that makes it plain text.
	secretPlaceholder = regexp.MustCompile(`\\?\{\{\s*env:\s*([^{}\s]+)\s*\}\}`)
	// credentialParam matches the query parameters that can only be credentials, whatever the API.
	credentialParam = regexp.MustCompile(`(?i)([?&](?:api[_-]?key|access[_-]?token|client[_-]?secret)=)([^&#{]*)([&#]|$)`)
	// SecretName matches the names that suggest a secret.
	SecretName = regexp.MustCompile(`(?i)key|token$|secret|passw|auth|cookie|sig|credential`)
	// secretMember finds the text of a JSON member, with its name.
	secretMember = regexp.MustCompile(`"([^"]+)"\s*:\s*"([^"]+)"`)
)

// Secrets are the texts that must reach no file and no message.
//
// Some are known, because the user marked them or they are a provider's key. Others are only guessed to be
// secret. A guess keeps text out of messages and stored failures, and never touches an answer or its key.
type Secrets struct {
	getenv func(string) string
	// Each list is a part of the next. Distinctive has the known secrets that no model would write by chance.
	distinctive, known, all []secret
}

// NewSecrets returns an empty set that looks up {{env:NAME}} with getenv.
func NewSecrets(getenv func(string) string) *Secrets { return &Secrets{getenv: getenv} }

// Expand replaces each {{env:NAME}} in text by that variable, passed through escape if that is set.
func (s *Secrets) Expand(text string, escape func(string) string) (string, error) {
	var missing string
	expanded := secretPlaceholder.ReplaceAllStringFunc(text, func(placeholder string) string {
		if plain, escaped := strings.CutPrefix(placeholder, `\`); escaped {
			return plain
		}
		name := secretPlaceholder.FindStringSubmatch(placeholder)[1]
		value := strings.TrimSpace(s.getenv(name))
		if value == "" {
			missing = cmp.Or(missing, name)
		}
		s.Add(value)
		if escape != nil {
			return escape(value)
		}
		return value
	})
	if missing != "" {
		return "", fmt.Errorf("{{env:%s}} needs the environment variable %[1]s, which is not set", missing)
	}
	return expanded, nil
}

// Unmarked returns text without its {{env:NAME}}: the part that the user wrote out.
func Unmarked(text string) string { return replaceMarked(text, "") }

func replaceMarked(text, by string) string {
	return secretPlaceholder.ReplaceAllStringFunc(text, func(placeholder string) string {
		if strings.HasPrefix(placeholder, `\`) {
			return placeholder
		}
		return by
	})
}

// Add adds a known secret.
func (s *Secrets) Add(text string) {
	if isDistinctive(text) {
		s.distinctive = insert(s.distinctive, text)
	}
	s.known = insert(s.known, text)
	s.Guess(text)
}

// Guess adds a text that may be a secret.
func (s *Secrets) Guess(text string) { s.all = insert(s.all, text) }

// A secret is a text, with a pattern for all the ways in which JSON or a URL may escape its characters.
type secret struct {
	text    string
	escaped *regexp.Regexp
}

func newSecret(text string) secret {
	var pattern strings.Builder
	for _, char := range text {
		var inJSON, inURL string
		for _, unit := range utf16.Encode([]rune{char}) {
			inJSON += fmt.Sprintf(`\\+u%04x`, unit)
		}
		for _, b := range []byte(string(char)) {
			inURL += fmt.Sprintf("%%%02x", b)
		}
		plain := regexp.QuoteMeta(string(char))
		if char == '/' {
			plain = `\\*/`
		}
		fmt.Fprintf(&pattern, `(?:%s|(?i:%s|%s))`, plain, inJSON, inURL)
	}
	return secret{text: text, escaped: regexp.MustCompile(pattern.String())}
}

// insert keeps longer secrets first, so that one that holds another is replaced whole.
func insert(secrets []secret, text string) []secret {
	unescaped, _ := url.QueryUnescape(text)
	for _, form := range []string{text, unescaped, url.QueryEscape(text), EscapeJSON(text)} {
		isKnown := slices.ContainsFunc(secrets, func(s secret) bool { return s.text == form })
		if len(text) >= shortestSecret && form != "" && !isKnown {
			secrets = append(secrets, newSecret(form))
		}
	}
	slices.SortStableFunc(secrets, func(a, b secret) int { return len(b.text) - len(a.text) })
	return secrets
}

// GuessURL adds the parts of an address that may be secret, and reports whether it has any. A query parameter named
// "key" or "token" may hold either data or a credential, so it is a known secret if its value looks like a key.
func (s *Secrets) GuessURL(address string) (found bool) {
	// A path's segments are names up to this length, as a rule, and tokens beyond it.
	const longestName = 19
	guess := func(text string) {
		if text != "" && !strings.Contains(text, "{{") {
			s.Guess(text)
			found = true
		}
	}
	address, query, _ := strings.Cut(address, "?")
	for param := range strings.SplitSeq(query, "&") {
		name, value, hasName := strings.Cut(param, "=")
		if !hasName {
			value = param
		}
		guess(value)
		isWrittenOut := !strings.Contains(value, "{{")
		if (name == "key" || name == "token") && isWrittenOut && LooksLikeKey(value) {
			s.Add(value)
		}
	}
	_, address, _ = strings.Cut(address, "://")
	segments := strings.Split(address, "/")
	if at := strings.LastIndexByte(segments[0], '@'); at >= 0 {
		user := segments[0][:at]
		guess(user[strings.IndexByte(user, ':')+1:])
	}
	for i, segment := range segments[1:] {
		if len(segment) > longestName || i > 0 && SecretName.MatchString(Unmarked(segments[i])) {
			guess(segment)
		}
	}
	return found
}

// GuessJSON adds the members of a JSON text whose names suggest a secret, and reports whether it has any.
func (s *Secrets) GuessJSON(text string) (found bool) {
	for _, member := range secretMember.FindAllStringSubmatch(text, -1) {
		if SecretName.MatchString(member[1]) && !strings.Contains(member[2], "{{") {
			s.Guess(member[2])
			found = true
		}
	}
	return found
}

// Redact returns a message, or a reply that is no answer, without any secret.
func (s *Secrets) Redact(text string) string {
	// A long message has been cut short, perhaps in the middle of a secret.
	pieces := strings.Split(redact(text, s.all), provider.Ellipsis)
	for i, piece := range pieces[:len(pieces)-1] {
		pieces[i] = redactEnd(piece, s.all)
	}
	return strings.Join(pieces, provider.Ellipsis)
}

// RedactKnown returns an API's answer without the known secrets, which some APIs echo.
func (s *Secrets) RedactKnown(text string) string { return redact(text, s.known) }

// RedactDistinctive returns a model's answer without the known secrets that can only be a gateway's echo.
func (s *Secrets) RedactDistinctive(text string) string { return redact(text, s.distinctive) }

// redactEnd hides the longest start of a secret that text ends in.
func redactEnd(text string, secrets []secret) string {
	const harmless = 3 // So few characters give nothing away, and often match by chance.
	longest := harmless
	for _, s := range secrets {
		for n := longest + 1; n < len(s.text); n++ {
			if strings.HasSuffix(text, s.text[:n]) {
				longest = n
			}
		}
	}
	if longest == harmless {
		return text
	}
	return text[:len(text)-longest] + provider.Redacted
}

// shortestSecret leaves out stand-ins such as "x" or "EMPTY", which are no secret and would garble the text.
const shortestSecret = 6

func redact(text string, secrets []secret) string {
	mayBeEscaped := strings.Contains(text, `\u`) || strings.Contains(text, `\/`) || strings.Contains(text, "%")
	for _, s := range secrets {
		text = strings.ReplaceAll(text, s.text, provider.Redacted)
		if mayBeEscaped {
			text = s.escaped.ReplaceAllLiteralString(text, provider.Redacted)
		}
	}
	return text
}
