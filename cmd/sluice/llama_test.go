//go:build unix

package main_test

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// traffic counts the calls that pass on their way to a server.
type traffic struct {
	mu                sync.Mutex
	calls, open, peak int
}

func (c *traffic) add(n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls, c.open = c.calls+max(n, 0), c.open+n
	c.peak = max(c.peak, c.open)
}

func (c *traffic) counts() (calls, peak int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls, c.peak
}

// watch returns the address of a server's OpenAI API, by way of a counter.
func (u *user) watch(server *testserver.Llama) (string, *traffic) {
	target, err := url.Parse(server.URL)
	u.check(err)
	proxy, counter := httputil.NewSingleHostReverseProxy(target), new(traffic)
	proxy.Transport = &http.Transport{DisableKeepAlives: true}
	return u.listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counter.add(1)
		defer counter.add(-1)
		proxy.ServeHTTP(w, r)
	})) + "/v1", counter
}

func (u *user) checkMoods(rows int) {
	u.Helper()
	results := u.results("in.db")
	equal(u, "rows", len(results), rows)
	for _, row := range results {
		if mood := row.Get("mood").Str; mood != "good" && mood != "bad" {
			u.Fatalf("no mood in %s", row.Raw)
		}
	}
}

// bench/ compares the time of this job with that under a declared limit.
func TestARealServerWithTwoSlotsIsNotFlooded(t *testing.T) {
	const rows = 400
	u := newUser(t, rows)
	address, traffic := u.watch(testserver.StartLlama(t))
	u.run(exitOK, runArgs(address, "--field", "mood:good|bad")...)
	u.checkMoods(rows)
	if calls, peak := traffic.counts(); peak > 32 || calls > rows+10 {
		t.Errorf("%d calls, and %d open at once", calls, peak)
	}
}

func TestEmbeddingsOnARealServer(t *testing.T) {
	const rows, tooLong = 200, 77
	u := newUser(t, 0)
	texts := numbered(rows)
	texts[tooLong] = strings.Repeat("long ", 200)
	u.writeRows(texts...)
	address, traffic := u.watch(testserver.StartLlamaEmbeddings(t))
	embed := []string{
		"run", "in.csv", "--provider", "openai", "--base-url", address, "--model", "m", "--embed", "{{text}}",
	}
	u.run(exitFailedRows, embed...)
	if calls, _ := traffic.counts(); calls > rows/4 {
		t.Errorf("%d calls for %d texts", calls, rows)
	}
	together := u.results("in.db")
	for i, row := range together {
		if i == tooLong {
			equal(t, row.Get("error").Str, strings.HasPrefix(row.Get("error").Str, "too-long"), true)
		} else {
			equal(t, "dimensions", row.Get("embedding.#").Int(), testserver.LlamaDimensions)
		}
	}

	// A text gets the same vector alone, up to rounding.
	u.writeRows(texts[rows-1])
	u.run(exitOK, append(embed, "--out", "alone.db")...)
	alone := u.results("alone.db")[0].Get("embedding").Array()
	nearest, least := -1, 1e9
	for i, row := range together {
		distance := 0.0
		for k, v := range row.Get("embedding").Array() {
			distance += (v.Num - alone[k].Num) * (v.Num - alone[k].Num)
		}
		if i != tooLong && distance < least {
			nearest, least = i, distance
		}
	}
	equal(t, "the row with the nearest vector", nearest, rows-1)
}

// The model has random weights, so it cannot copy an id unless the server's
// grammar makes it. Either way, every row must end with a valid answer.
func TestPacksWithFieldsOnARealServer(t *testing.T) {
	const rows = 24
	u := newUser(t, rows)
	address, _ := u.watch(testserver.StartLlama(t))
	u.run(exitOK, runArgs(address, "--field", "mood:good|bad", "--pack", "4", "--max-tokens", "100")...)
	u.checkMoods(rows)
}
