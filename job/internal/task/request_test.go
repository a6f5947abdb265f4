package task

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/provider"
	"github.com/sluice/sluice/job/internal/data/table"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func chat(prompt string) Spec {
	groq, _ := provider.Lookup("groq")
	return Spec{Provider: groq, Model: "m", Prompt: prompt}
}

// secretsOf has the variable KEY.
func secretsOf(key string) *Secrets {
	return NewSecrets(func(name string) string { return map[string]string{"KEY": key}[name] })
}

func prepare(t *testing.T, spec Spec, secrets *Secrets, values ...string) (*Task, engine.Row) {
	t.Helper()
	task, err := New(spec, secrets)
	must(t, err)
	row := table.Row{Line: 2, Needed: values}
	for _, value := range values {
		row.Cells = append(row.Cells, table.Cell{Kind: table.Text, Value: value})
	}
	prepared, err := task.Row(row)
	must(t, err)
	return task, prepared
}

func TestValuesAreInsertedOnceAndNeverInterpreted(t *testing.T) {
	var columns []string
	template := parseTemplate(`{{a}} {{ b c }} {{a}} \{{a}} {"x":{"y":{{a}}}} {{"z": 1}} {{}}`, &columns)
	got := template.fill([]string{"{{b c}}", "$1 %s"})
	want := `{{b c}} $1 %s {{b c}} {{a}} {"x":{"y":{{b c}}}} {{"z": 1}} {{}}`
	if got != want || !slices.Equal(columns, []string{"a", "b c"}) {
		t.Errorf("got %s with the columns %q", got, columns)
	}
}

func TestOnlyWhatShapesAnAnswerIsPartOfItsKey(t *testing.T) {
	_, base := prepare(t, chat("Say {{text}}"), nil, "hello")
	for name, c := range map[string]struct {
		change func(*Spec)
		same   bool
	}{
		"column name": {func(s *Spec) { s.Prompt = "Say {{ review }}" }, true},
		"prompt":      {func(s *Spec) { s.Prompt = "Sing {{text}}" }, false},
		"embedding":   {func(s *Spec) { s.Prompt, s.Embed = "", s.Prompt }, false},
		"model":       {func(s *Spec) { s.Model = "n" }, false},
		"system":      {func(s *Spec) { s.System = "Be brief" }, false},
		"temperature": {func(s *Spec) { s.Temperature = new(0.0) }, false},
		"schema":      {func(s *Spec) { s.Schema = []byte(`{"type":"object"}`) }, false},
		"extra":       {func(s *Spec) { s.Extra = []byte(`{"seed":1}`) }, false},
		"simulated":   {func(s *Spec) { s.Simulated = true }, false},
	} {
		spec := chat("Say {{text}}")
		c.change(&spec)
		if _, row := prepare(t, spec, nil, "hello"); (row.Key == base.Key) != c.same {
			t.Errorf("another %s: the same key is %v", name, !c.same)
		}
	}
}

func TestValuesAndSecretsStayTextInAURLAndABody(t *testing.T) {
	const value, key = "a \"b\"\\\n/../?x=1&y#z{{env:KEY}}", `se"c&re+t`
	spec := Spec{
		URL:  "https://api.test/items/{{id}}?q={{text}}&key={{env:KEY}}",
		Body: `{"in": "\"{{text}}\"", "whole": {{text}}, "key": "{{ env:KEY }}"}`,
	}
	task, row := prepare(t, spec, secretsOf(key), "..", value)
	r, err := task.CustomRequest([]string{"..", value})
	must(t, err)
	query := r.URL.Query()
	if r.URL.EscapedPath() != "/items/%2E%2E" || query.Get("q") != value || query.Get("key") != key || len(query) != 2 {
		t.Errorf("the URL is %v", r.URL)
	}
	body := gjson.ParseBytes(r.Body)
	if body.Get("in").Str != `"`+value+`"` || body.Get("whole").Str != value || body.Get("key").Str != key {
		t.Errorf("the body is %s", r.Body)
	}
	if _, again := prepare(t, spec, secretsOf("another"), "..", value); again.Key != row.Key {
		t.Error("another secret outdates the answer")
	}
}

func TestReadyMadeRequestsAreKeyedByTheirOwnCapAndNotTheirSpacing(t *testing.T) {
	const path = "/v1/chat/completions"
	_, first := prepare(t, chat(""), nil, "a", path, `{"model":"m","messages":[],"max_tokens":5}`)
	_, spaced := prepare(t, chat(""), nil, "b", path, `{"model": "m", "max_tokens": 5, "messages": []}`)
	_, longer := prepare(t, chat(""), nil, "c", path, `{"model":"m","messages":[],"max_tokens":9}`)
	if first.Key != spaced.Key || first.Key == longer.Key {
		t.Errorf("the keys are %q, %q and %q", first.Key, spaced.Key, longer.Key)
	}
}

func TestAnEscapedSecretIsPlainText(t *testing.T) {
	task, _ := prepare(t, chat(`\{{env:KEY}} {{a}}`), nil, "x")
	if got := task.Text([]string{"x"}); got != "{{env:KEY}} x" {
		t.Errorf("the prompt is %q", got)
	}
	task, _ = prepare(t, Spec{URL: "https://api.test/", Body: `["\{{env:KEY}}", {{a}}]`}, secretsOf("secret"), "x")
	if r, err := task.CustomRequest([]string{"x"}); err != nil || string(r.Body) != `["{{env:KEY}}", "x"]` {
		t.Errorf("the body is %s, %v", r.Body, err)
	}
}

func TestSpecsThatCannotWorkAreRefused(t *testing.T) {
	withSystem := chat("{{a}}")
	withSystem.System = "About {{b}}"
	for want, spec := range map[string]Spec{
		"names no column":       chat("Say hello"),
		"the same for all":      withSystem,
		"cannot hold a secret":  chat("{{a}} {{env:KEY}}"),
		"not in the host":       {URL: "https://{{host}}/x"},
		"must be a URL":         {URL: "ftp://api.test/{{a}}"},
		"give credentials":      {URL: "https://me:secret@api.test/{{a}}"},
		"`body` is not JSON":    {URL: "https://api.test/", Body: `{text: {{a}}}`},
		"OTHER, which is not s": {URL: "https://api.test/{{a}}?k={{env:OTHER}}"},
	} {
		if _, err := New(spec, secretsOf("secret")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAGuessHidesTextFromMessagesAndNeverTouchesAnAnswerOrItsKey(t *testing.T) {
	for param, known := range map[string]bool{
		"api_key=sec%2Bret": true, "apiKey=sec+ret": true, "client_secret=sec%2Bret": true,
		"key=first_name": false, "code=sec%2Bret": false, "project_key=0123456789abcdefgh": false,
	} {
		secrets := secretsOf("")
		task, _ := prepare(t, Spec{URL: "https://api.test/?q={{text}}&" + param + "&n=1"}, secrets, "a")
		changed, _ := prepare(t, Spec{URL: "https://api.test/?q={{text}}&" + param + "2&n=1"}, secretsOf(""), "a")
		plain, _ := url.QueryUnescape(param)
		if secrets.Redact(param) == param || secrets.Redact(plain) == plain {
			t.Errorf("%s is shown in a message", param)
		}
		if edited := secrets.RedactKnown(param) != param; edited != known {
			t.Errorf("%s is taken out of an answer: %v", param, edited)
		}
		if free := task.Settings() == changed.Settings(); free != known {
			t.Errorf("%s can change at no cost: %v", param, free)
		}
	}
}

func TestTheSecretPartsOfAnAddressAreFound(t *testing.T) {
	for address, secret := range map[string]string{
		"https://me:hunter22@api.test/v1":              "hunter22",
		"http://host:8787/token/abcdef/groq":           "abcdef",
		"https://gateway.test/0123456789abcdef0123/v1": "0123456789abcdef0123",
		"https://api.test/v1?code=abcdefg":             "abcdefg",
		"https://api.test/openai/v1":                   "",
		"http://host/token/{{env:KEY}}/groq":           "",
	} {
		secrets := secretsOf("")
		found := secrets.GuessURL(address)
		if found != (secret != "") || found && strings.Contains(secrets.Redact(address), secret) {
			t.Errorf("%s: found %v, and shown as %s", address, found, secrets.Redact(address))
		}
	}
}
