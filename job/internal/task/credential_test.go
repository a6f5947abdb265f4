package task

import (
	"strings"
	"testing"
)

const token = "SECRETcookie0123456789abcdef"

func TestNoPartOfAHeaderIsShown(t *testing.T) {
	for _, header := range []string{
		"Cookie: session=" + token + "; theme=dark",
		`Cookie: a=b; session="` + token + `"`,
		"X-Auth: user " + token + " v2",
		"X-Login: user:" + token + ":v2",
		"X-Blob: " + token + "==, v2",
		`Authorization: OAuth oauth_token="` + token + `", oauth_version="1.0"`,
		"Authorization: Basic bWU6U0VDUkVUY29va2llMDEyMzQ1Njc4OWFiY2RlZg==",
	} {
		name, value, _ := strings.Cut(header, ": ")
		secrets := secretsOf("")
		secrets.AddHeader(name, value)
		for _, echo := range []string{value, EscapeJSON(EscapeJSON(value)), token, token[:20] + "…"} {
			got := secrets.Redact("bad session: " + echo)
			if strings.Contains(got, "SECRET") || !strings.HasPrefix(got, "bad session: ") {
				t.Errorf("%s: shown as %s", header, got)
			}
		}
	}
}

func TestOnlyARealCredentialEditsAnAnswer(t *testing.T) {
	const harmless = "x ollama EMPTY not-needed sk-no-key-required 12345678 us-east-1 customer-2024-000001"
	secrets := secretsOf("")
	for _, standIn := range strings.Fields(harmless)[:6] {
		secrets.AddKey(standIn)
		secrets.AddHeader("Authorization", "Bearer "+standIn)
	}
	secrets.AddHeader("Cookie", "region=us-east-1; session="+token)
	secrets.AddHeader("X-Customer", "customer-2024-000001")
	for _, redact := range []func(string) string{secrets.RedactKnown, secrets.RedactDistinctive} {
		if got := redact(harmless + " " + token); got != harmless+" [key]" {
			t.Errorf("got %s", got)
		}
	}
}

func TestACredentialInAQueryIsKeptOutOfAnswers(t *testing.T) {
	const harmless = "customer-2024-000001 colour {{a_column_with_a_long_name}}"
	secrets := secretsOf("")
	secrets.GuessURL("https://api.test/v1?key=" + token +
		"&id=customer-2024-000001&sort_key=colour&token={{a_column_with_a_long_name}}")
	if got := secrets.RedactKnown(harmless + " " + token); got != harmless+" [key]" {
		t.Errorf("got %s", got)
	}
}
