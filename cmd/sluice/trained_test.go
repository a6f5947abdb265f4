//go:build unix

package main_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A trainedUser sends jobs to Ollama, which serves a small trained model.
type trainedUser struct {
	*user
	url string
}

// The subtests share one server, since it takes seconds to import the model. They take turns, since what is in its
// cache changes how it rounds.
func TestATrainedModel(t *testing.T) {
	t.Parallel()
	server := testserver.StartOllama(t, "HuggingFaceTB/SmolLM2-135M-Instruct", "OLLAMA_CONTEXT_LENGTH=256")
	var turn sync.Mutex
	for name, test := range map[string]func(trainedUser){
		"labels plain reviews":      trainedUser.labelsPlainReviews,
		"is shown the choices":      trainedUser.isShownTheChoices,
		"never answers half a text": trainedUser.neverAnswersHalfAText,
		"has its logprobs saved":    trainedUser.hasItsLogprobsSaved,
	} {
		t.Run(name, func(t *testing.T) {
			u := trainedUser{newUser(t, 0), server.URL}
			turn.Lock()
			defer turn.Unlock()
			test(u)
		})
	}
}

const sentimentField = "sentiment:positive|negative"

// ask runs a job on the model, and expects an exit status.
func (u trainedUser) ask(status int, flags ...string) {
	u.Helper()
	args := []string{"run", "in.csv", "--provider", "ollama", "--base-url", u.url, "--model", testserver.OllamaModel}
	u.run(status, append(args, flags...)...)
}

// label asks for a field of each review.
func (u trainedUser) label(status int, field, out string) {
	u.Helper()
	u.ask(status, "--prompt", "Review: {{text}}", "--field", field, "--out", out)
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

// callDirectly returns the logprobs of the first sentence that the model gives in answer to a question.
func (u trainedUser) callDirectly(question string) gjson.Result {
	request := fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": %q}],
		"temperature": 0, "stop": ".", "logprobs": true}`, testserver.OllamaModel, question)
	resp, err := http.Post(u.url+"/v1/chat/completions", "application/json", strings.NewReader(request))
	u.check(err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	u.check(err)
	logprobs := gjson.GetBytes(reply, "choices.0.logprobs")
	if !logprobs.Get("content.0.logprob").Exists() {
		u.Fatalf("the direct call has no logprobs: %s", reply)
	}
	return logprobs
}

func (u trainedUser) hasItsLogprobsSaved() {
	const question = "What is the capital of France?"
	u.callDirectly(question) // The two calls that are compared then both find the prompt in the cache.
	direct := u.callDirectly(question)
	u.writeRows(question)
	u.ask(exitOK, "--prompt", "{{text}}", "--temperature", "0", "--param", "stop=.", "--param", "logprobs=true",
		"--details", "--out", "out.jsonl")
	equal(u, "logprobs", u.written("out.jsonl")[0].Get("logprobs").Raw, direct.Raw)
}
