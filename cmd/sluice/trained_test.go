//go:build unix

package main_test

import (
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A trainedUser sends jobs to Ollama, which serves a small trained model.
type trainedUser struct {
	*user
	url string
}

// The subtests share one server, since it takes seconds to import the model.
func TestATrainedModel(t *testing.T) {
	t.Parallel()
	server := testserver.StartOllama(t, "HuggingFaceTB/SmolLM2-135M-Instruct", "OLLAMA_CONTEXT_LENGTH=256")
	for name, test := range map[string]func(trainedUser){
		"labels plain reviews":      trainedUser.labelsPlainReviews,
		"is shown the choices":      trainedUser.isShownTheChoices,
		"never answers half a text": trainedUser.neverAnswersHalfAText,
	} {
		t.Run(name, func(t *testing.T) { test(trainedUser{newUser(t, 0), server.URL}) })
	}
}

const sentimentField = "sentiment:positive|negative"

// label asks for a field of each review, and expects an exit status.
func (u trainedUser) label(status int, field, out string) {
	u.Helper()
	args := []string{
		"run", "in.csv", "--provider", "ollama", "--base-url", u.url + "/v1", "--model", testserver.OllamaModel,
		"--prompt", "Review: {{text}}", "--field", field, "--out", out,
	}
	u.run(status, args...)
}

func (u trainedUser) labelsPlainReviews() {
	u.writeRows("I love this phone.", "It broke after a day. Terrible.",
		"Excellent sound and a great price.", "A waste of money. I hate it.")
	u.label(exitOK, sentimentField, "out.db")
	var labels []string
	for _, row := range u.results("out.db") {
		labels = append(labels, row.Get("sentiment").Str)
	}
	equal(u, "labels", strings.Join(labels, " "), "positive negative positive negative")
}

// Ollama holds a model to a schema without showing it the schema, so answers are valid whether or not the model
// knows the choices. Its count of the prompt's tokens tells.
func (u trainedUser) isShownTheChoices() {
	u.writeRows("I love this phone.")
	u.label(exitOK, sentimentField, "two.db")
	u.label(exitOK, sentimentField+"|neutral", "three.db")
	two := u.status("two.db").Get("input_tokens").Int()
	three := u.status("three.db").Get("input_tokens").Int()
	if three <= two {
		u.Errorf("the prompt has %d tokens with two choices, and %d with three", two, three)
	}
}

// Ollama cuts a prompt to its context, and answers as if nothing had happened.
func (u trainedUser) neverAnswersHalfAText() {
	u.writeRows("I love this phone.", strings.Repeat("It works well. ", 70)+"Then it broke.")
	u.label(exitFailedRows, sentimentField, "out.db")
	results := u.results("out.db")
	equal(u, "the short row", results[0].Get("status").Str, "answered")
	if failure := results[1].Get("error").Str; !strings.Contains(failure, "OLLAMA_CONTEXT_LENGTH") {
		u.Errorf("the long row's error is %q, want one that names the remedy", failure)
	}
}
