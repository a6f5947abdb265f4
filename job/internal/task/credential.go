package task

import (
	"encoding/base64"
	"regexp"
	"strings"
	"unicode"
)

var (
	// credentialHeader matches the names of the headers that hold credentials.
	credentialHeader = regexp.MustCompile(`(?i)key|secret|token|password|auth|cookie`)
	// headerPart matches a word of a header's value, without the name in "name=value".
	headerPart = regexp.MustCompile(`(?:[^\s;,&"'=]+=["']?)?([^\s;,&"'=][^\s;,&"']*)`)
)

// AddKey adds a credential. Servers that need none are given stand-ins such as "ollama", which an answer may
// well hold, so those are only guesses.
func (s *Secrets) AddKey(key string) {
	if isDistinctive(key) {
		s.Add(key)
	} else {
		s.Guess(key)
	}
}

// AddHeader adds the value of a header, whole and in parts, since a server may echo any of them.
func (s *Secrets) AddHeader(name, value string) {
	scheme, token, hasScheme := strings.Cut(value, " ")
	if hasScheme && strings.HasSuffix(strings.ToLower(name), "authorization") {
		value = strings.TrimSpace(token)
		login, err := base64.StdEncoding.DecodeString(value)
		if err == nil && strings.EqualFold(scheme, "Basic") {
			s.addParts(string(login), true)
		}
	}
	isCredential := credentialHeader.MatchString(name)
	if isCredential {
		s.AddKey(value)
	} else {
		s.Guess(value)
	}
	s.addParts(value, isCredential)
}

// addParts adds the words of a value. Even a credential has harmless ones, such as the theme in a cookie.
func (s *Secrets) addParts(value string, isCredential bool) {
	for _, match := range headerPart.FindAllStringSubmatch(value, -1) {
		word := strings.TrimRight(match[1], "=")
		for _, part := range append(strings.Split(word, ":"), word) {
			if isCredential && LooksLikeKey(part) {
				s.Add(part)
			} else {
				s.Guess(part)
			}
		}
	}
}

// isDistinctive reports whether a text is so unlike words and numbers that an answer can have it only as an echo.
func isDistinctive(text string) bool {
	const (
		shortestMixed = 8  // Below it are names such as "llama3" and "sk-1234".
		shortestPlain = 24 // Below it are phrases such as "sk-no-key-required".
	)
	mixed := strings.ContainsFunc(text, unicode.IsLetter) && strings.ContainsFunc(text, unicode.IsDigit)
	return len(text) >= shortestPlain || mixed && len(text) >= shortestMixed
}

// LooksLikeKey reports whether a text could be a key or a token that a server has issued.
func LooksLikeKey(text string) bool {
	const shortest = 16 // Below it are names such as "us-east-1" and "order_id_2024".
	return len(text) >= shortest && isDistinctive(text) && !strings.ContainsFunc(text, unicode.IsSpace)
}

// IsCredential reports whether a header's value says who asks rather than what is asked. Written is that value as
// the user gave it.
func IsCredential(name, written string) bool {
	return credentialHeader.MatchString(name) || Unmarked(written) != written
}
