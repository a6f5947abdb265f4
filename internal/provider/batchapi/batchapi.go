// Package batchapi speaks the Batch APIs of OpenAI, Azure, Groq and Anthropic. It streams requests and results,
// so that its memory does not grow with a batch.
//
// A [Client] makes each call once. What to repeat is up to its caller, since a repeated creation is a second batch.
package batchapi

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/provider"
)

const (
	// Discount is the share of the usual price that all four providers charge.
	Discount = 0.5
	// Window is how long a provider may take over a batch.
	Window = 24 * time.Hour

	// MaxItems is the lowest of the providers' limits on the requests of a batch, and on its texts to embed.
	MaxItems = 50_000
	// MaxBytes is below the lowest of their limits on its size, which is 100 MB in Groq's SDK.
	MaxBytes = 95_000_000
)

// A State is how far a batch has come.
type State string

// The states of a batch.
const (
	Validating State = "validating" // It may yet be turned away, as for a full queue.
	Running    State = "running"
	Cancelling State = "cancelling"
	Ended      State = "ended" // It was completed, failed, expired or was cancelled.
)

// A Batch is what a provider says about one.
type Batch struct {
	ID    string
	State State
	// Created is by this machine's clock.
	Created time.Time
	// Requests is 0 while the batch is validated. Done counts those that have a result, and Succeeded those
	// that are billed. Anthropic counts only at the end.
	Requests, Done, Succeeded int
	// Cancelled is set if somebody asked for its end.
	Cancelled bool
	// Failure says why an ended batch was turned away as a whole, or is nil.
	Failure *Error

	// Input is the file of its requests, and Outputs are those of its results. Anthropic has no files.
	Input   string
	Outputs []string
}

// A Result is what became of one request.
type Result struct {
	ID string
	// Status and Body are those of its reply. Status is 0 if the batch ended before the request was worked on.
	// An error that came without a status is given as one inside a 200.
	Status int
	Body   []byte
	// Succeeded says that the provider counts it in [Batch.Succeeded].
	Succeeded bool
}

// A Client uses one account's Batch API.
type Client struct {
	dialect provider.BatchDialect
	root    *url.URL
	header  http.Header
	http    *http.Client
	// errors reads the provider's errors.
	errors provider.Call
}

// New returns a client that sends header, which has the key, through transport.
func New(p *provider.Provider, baseURL string, header http.Header, transport http.RoundTripper) (*Client, error) {
	dialect, root, err := p.BatchAPI(baseURL)
	if err != nil {
		return nil, err
	}
	c := &Client{dialect: dialect, root: root, header: header}
	c.http = &http.Client{Transport: transport, CheckRedirect: checkRedirect}
	c.errors = provider.Inspect(&http.Request{URL: root, Header: header}, nil)
	c.errors.API = provider.Chat
	return c, nil
}

func (c *Client) anthropic() bool { return c.dialect == provider.AnthropicBatches }

// UsesFiles reports whether requests are uploaded before their batch is created. Such a batch can be told by
// its file. Any other can be told only by its results.
func (c *Client) UsesFiles() bool { return !c.anthropic() }

// AddsDiscounts reports whether cached tokens are cheaper still in a batch.
func (c *Client) AddsDiscounts() bool { return c.dialect != provider.GroqBatches }

// ServesLive reports whether a model that answers batches also answers live calls.
func (c *Client) ServesLive() bool { return c.dialect != provider.AzureBatches }

// Account names the address and the key that the client uses. It holds no secret.
func (c *Client) Account() string { return c.errors.Account.String() }

// batches returns the path of the list of batches, or of something below it.
func (c *Client) batches(below ...string) []string {
	if c.anthropic() {
		return append([]string{"messages", "batches"}, below...)
	}
	return append([]string{"batches"}, below...)
}

// Endpoint returns the name by which a batch knows the address of a live call, such as "/v1/embeddings".
func (c *Client) Endpoint(live *url.URL) (string, error) {
	endpoint := "/v1" + strings.TrimPrefix(live.Path, c.root.Path)
	if c.anthropic() && endpoint != "/v1/messages" {
		return "", fmt.Errorf("a batch for Anthropic cannot hold a request for %s", endpoint)
	}
	return endpoint, nil
}

// AppendRequest appends a request to those of a batch. The id is at most 64 letters, digits and hyphens.
func (c *Client) AppendRequest(requests []byte, first bool, id, endpoint string, body []byte) []byte {
	switch {
	case !c.anthropic():
		requests = fmt.Appendf(requests, `{"custom_id":%q,"method":"POST","url":%q,"body":`, id, endpoint)
	case first:
		requests = fmt.Appendf(requests, `{"custom_id":%q,"params":`, id)
	default:
		requests = fmt.Appendf(requests, `,{"custom_id":%q,"params":`, id)
	}
	start := len(requests)
	requests = append(requests, body...)
	for i := start; i < len(requests); i++ {
		if requests[i] == '\n' || requests[i] == '\r' { // In JSON these can only be white space.
			requests[i] = ' '
		}
	}
	return append(requests, "}\n"...)
}

// A Draft is a batch that is yet to be created.
type Draft struct {
	// Label is unique. It names the file, and is shown with the batch in the provider's console.
	Label    string
	Endpoint string
	// Requests are what [Client.AppendRequest] wrote.
	Requests *io.SectionReader
	// File is what [Client.Upload] returned, if the provider uses files.
	File string
}

// Create makes a batch. After an error of the kind [Temporary], the batch may exist all the same.
func (c *Client) Create(ctx context.Context, d *Draft) (Batch, error) {
	if c.anthropic() {
		return c.batch(ctx, call{
			method: http.MethodPost, path: c.batches(), body: enclose(`{"requests":[`, d.Requests, "]}"),
		})
	}
	endpoint := d.Endpoint
	if c.dialect == provider.AzureBatches {
		endpoint = strings.TrimPrefix(endpoint, "/v1")
	}
	params := fmt.Sprintf(`{"input_file_id":%q,"endpoint":%q,"completion_window":"24h","metadata":{"sluice":%q}}`,
		d.File, endpoint, d.Label)
	return c.batch(ctx, call{method: http.MethodPost, path: c.batches(), body: enclose(params, nil, "")})
}

// Get reads a batch.
func (c *Client) Get(ctx context.Context, id string) (Batch, error) {
	return c.batch(ctx, call{method: http.MethodGet, path: c.batches(id)})
}

// Cancel asks for the end of a batch, which may take ten minutes.
func (c *Client) Cancel(ctx context.Context, id string) (Batch, error) {
	return c.batch(ctx, call{method: http.MethodPost, path: c.batches(id, "cancel")})
}

func (c *Client) batch(ctx context.Context, call call) (Batch, error) {
	reply, err := c.read(ctx, call)
	if err != nil {
		return Batch{}, err
	}
	b := c.parseBatch(reply.json, reply.skew)
	if b.ID == "" {
		return b, ErrForeignReply
	}
	return b, nil
}

// List returns the account's batches.
func (c *Client) List(ctx context.Context) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		for entry, err := range c.pages(ctx, c.batches(), url.Values{}) {
			if !yield(c.parseBatch(entry.json, entry.skew), err) {
				return
			}
		}
	}
}

// Check returns nil if the server lists its batches. It sends nothing and changes nothing.
func (c *Client) Check(ctx context.Context) error {
	for _, err := range c.List(ctx) {
		return err
	}
	return nil
}

// Delete removes what the provider keeps of a batch that has ended or was never made. What is gone already is
// no error.
func (c *Client) Delete(ctx context.Context, b Batch) error {
	var paths [][]string
	if c.anthropic() && b.ID != "" {
		paths = append(paths, c.batches(b.ID))
	}
	for _, file := range append([]string{b.Input}, b.Outputs...) {
		if file != "" {
			paths = append(paths, []string{"files", file})
		}
	}
	for _, path := range paths {
		_, err := c.read(ctx, call{method: http.MethodDelete, path: path})
		if err != nil && KindOf(err) != NotFound {
			return err
		}
	}
	return nil
}
