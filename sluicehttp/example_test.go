package sluicehttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/sluicehttp"
	"github.com/sluice/sluice/sluicetest"
)

func ExampleTransport() {
	server := httptest.NewServer(sluicetest.New(sluicetest.Config{
		Dialect: sluicetest.OpenAI,
		Limits:  []sluicetest.Limit{{N: 30_000, Burst: 30_000, Unit: sluice.Tokens, Per: time.Minute}},
	}))
	defer server.Close()

	// Give this client to an SDK, or use it as it is.
	transport := &sluicehttp.Transport{}
	defer transport.Close()
	client := &http.Client{Transport: transport}

	resp, err := client.Post(server.URL+"/v1/chat/completions", "application/json",
		strings.NewReader(`{"model":"m","max_tokens":100,"messages":[{"role":"user","content":"Hello"}]}`))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resp.Body.Close()

	learned := transport.Snapshots()[0].Limits[0]
	fmt.Printf("%s; learned %v from %v\n", resp.Status, learned.Limit, learned.Source)
	// Output: 200 OK; learned 30k tokens/m burst 30k for m from headers
}
