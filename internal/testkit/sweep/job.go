// Package sweep plays jobs against simulated providers in fake time, and scores them against an ideal client.
//
// Its test draws random providers and conditions, and is how a change to the learner is judged.
package sweep

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/sluicetest"
)

// Model is the model that every job asks.
const Model = "m"

var vocabularies = map[string][]string{
	"english": strings.Fields(
		"my order came two days early although one of the boxes was dented and the manual is missing",
	),
	"korean":  strings.Fields("주문한 상품이 이틀 일찍 왔는데 상자 하나가 찌그러져 있고 설명서가 없습니다"),
	"russian": strings.Fields("заказ пришёл на два дня раньше но одна коробка помята и инструкции нет"),
	"numbers": strings.Fields("10492 3.1415 2027-01-02 0x7f3a 88,120 (41) 7/9"),
}

// Prompts returns distinct prompts of 20 to 120 words in the given languages.
func Prompts(rng *rand.Rand, n int, languages ...string) []string {
	prompts := make([]string, n)
	for i := range prompts {
		vocabulary := vocabularies[languages[rng.IntN(len(languages))]]
		words := []string{fmt.Sprint("Row ", i)}
		for range 20 + rng.IntN(101) {
			words = append(words, vocabulary[rng.IntN(len(vocabulary))])
		}
		prompts[i] = strings.Join(words, " ")
	}
	return prompts
}

// A Job is a list of prompts and the provider that they go to.
type Job struct {
	Provider  sluicetest.Config
	Prompts   []string
	MaxTokens int
	Callers   int
}

// A Result compares a client with an ideal one.
type Result struct {
	// Share is the client's part of the ideal throughput, and Refused the part of its calls that a limit refused.
	Share, Refused float64
	// Ideal is how long the ideal client takes.
	Ideal time.Duration
	// Lost counts the prompts that did not get their own answer.
	Lost int
}

// An Asker sends one prompt and returns the answer's text or body.
type Asker func(prompt string) (string, error)

// Run sends every prompt to a provider that has just started. It must be called in a synctest bubble.
func (j *Job) Run(p *sluicetest.Provider, ask Asker) (Result, error) {
	start := time.Now()
	var next, lost atomic.Int64
	var wg sync.WaitGroup
	for range min(j.Callers, len(j.Prompts)) {
		time.Sleep(time.Nanosecond) // Callers that began in one instant would queue in a different order each time.
		wg.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(j.Prompts)); i = next.Add(1) - 1 {
				own := strings.Join(strings.Fields(p.Answer(j.Prompts[i]))[:3], " ")
				if answer, err := ask(j.Prompts[i]); err != nil || !strings.Contains(answer, own) {
					lost.Add(1)
				}
			}
		})
	}
	wg.Wait()
	took := time.Since(start)
	// A client that loses rows is compared with an ideal one that has that many fewer.
	ideal, err := p.Ideal(Model, j.MaxTokens, j.Prompts[lost.Load():])
	stats := p.Stats()
	return Result{
		Share:   ideal.Seconds() / took.Seconds(),
		Refused: float64(stats.Refused) / float64(stats.Calls),
		Ideal:   ideal,
		Lost:    int(lost.Load()),
	}, err
}

// Post makes an asker that speaks the provider's format, at an address that says nothing about who the provider is.
func (j *Job) Post(transport http.RoundTripper) Asker {
	return func(prompt string) (string, error) {
		req, err := j.request(prompt)
		if err != nil {
			return "", err
		}
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(resp.Body)
		if err == nil && resp.StatusCode != http.StatusOK {
			err = &StatusError{resp.StatusCode}
		}
		return string(answer), err
	}
}

func (j *Job) request(prompt string) (*http.Request, error) {
	text, err := json.Marshal(prompt)
	if err != nil {
		return nil, err
	}
	path := "/v1/chat/completions"
	body := fmt.Sprintf(`{"model":%q,"max_tokens":%d,"messages":[{"role":"user","content":%s}]}`,
		Model, j.MaxTokens, text)
	switch j.Provider.Dialect {
	case sluicetest.Groq:
		path = "/openai" + path
	case sluicetest.Anthropic:
		path = "/v1/messages"
	case sluicetest.Gemini:
		path = "/v1beta/models/" + Model + ":generateContent"
		body = fmt.Sprintf(`{"contents":[{"parts":[{"text":%s}]}],"generationConfig":{"maxOutputTokens":%d}}`,
			text, j.MaxTokens)
	}
	return http.NewRequest(http.MethodPost, "http://localhost"+path, strings.NewReader(body))
}

// A StatusError reports a reply that is no answer.
type StatusError struct{ Status int }

func (e *StatusError) Error() string { return fmt.Sprint("status ", e.Status) }
