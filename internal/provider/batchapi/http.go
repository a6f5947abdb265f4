package batchapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/provider"
)

const (
	// stallTimeout ends a call in which nothing has been sent or received for so long. A transfer that moves
	// may take any time.
	stallTimeout = 5 * time.Minute
	// maxReplyBytes is far above any page of a list.
	maxReplyBytes = 32 << 20
	maxRedirects  = 5
	pageSize      = "100"
)

var errStalled = fmt.Errorf("nothing was sent or received for %v", stallTimeout)

type call struct {
	method      string
	path        []string
	query       url.Values
	contentType string // It is JSON by default.
	body        *body
}

type body struct {
	io.Reader
	size int64
}

// enclose returns the content, which may be nil, between two texts.
func enclose(before string, content *io.SectionReader, after string) *body {
	if content == nil {
		content = io.NewSectionReader(strings.NewReader(""), 0, 0)
	}
	fromStart := io.NewSectionReader(content, 0, content.Size())
	return &body{
		Reader: io.MultiReader(strings.NewReader(before), fromStart, strings.NewReader(after)),
		size:   int64(len(before)+len(after)) + content.Size(),
	}
}

// checkRedirect follows a download to a provider's storage, which must not see the key.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0]
	if first.Method != http.MethodGet || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	if next.URL.Host != first.URL.Host || next.URL.Scheme != first.URL.Scheme {
		clear(next.Header)
	}
	return nil
}

// A watched reader puts off the end of a stalled call each time that it is read.
type watched struct {
	io.Reader
	timer *time.Timer
	close func() error
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(stallTimeout)
	return w.Reader.Read(p)
}

func (w watched) Close() error { return w.close() }

func (c *Client) address(call call) string {
	address := *c.root
	address.Path += "/" + strings.Join(call.path, "/")
	query := address.Query()
	maps.Copy(query, call.query)
	address.RawQuery = query.Encode()
	return address.String()
}

// do returns a successful response, whose body the caller must close.
func (c *Client) do(ctx context.Context, call call) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	end := func() {
		timer.Stop()
		cancel(nil)
	}
	req, err := http.NewRequestWithContext(ctx, call.method, c.address(call), http.NoBody)
	if err != nil {
		end()
		return nil, errors.Unwrap(err) // The outer error quotes the address, which may hold a secret.
	}
	req.Header = c.header.Clone()
	req.Header.Set("Content-Type", cmp.Or(call.contentType, "application/json"))
	if call.body != nil {
		req.Body = io.NopCloser(watched{Reader: call.body, timer: timer})
		req.ContentLength = call.body.size
	}
	resp, err := c.http.Do(req)
	if err != nil {
		end()
		return nil, errors.Unwrap(err)
	}
	content := resp.Body
	resp.Body = watched{Reader: content, timer: timer, close: func() error {
		defer end()
		return content.Close()
	}}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		text, _ := provider.ReadBody(resp.Body, resp.ContentLength, maxReplyBytes) // The status says enough.
		return nil, c.newError(resp.StatusCode, resp.Header, text)
	}
	return resp, nil
}

type reply struct {
	json gjson.Result
	// skew is how far the server's clock is ahead of this machine's.
	skew time.Duration
}

// read makes a call whose reply is small.
func (c *Client) read(ctx context.Context, call call) (r reply, err error) {
	resp, err := c.do(ctx, call)
	if err != nil {
		return r, err
	}
	defer resp.Body.Close()
	text, err := provider.ReadBody(resp.Body, resp.ContentLength, maxReplyBytes)
	if err != nil {
		return r, err
	}
	if call.method != http.MethodDelete && !gjson.ValidBytes(text) {
		return r, ErrForeignReply
	}
	r.json = gjson.ParseBytes(text)
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		r.skew = time.Until(date)
	}
	return r, nil
}

// pages lists the entries of a paged list.
func (c *Client) pages(ctx context.Context, path []string, query url.Values) iter.Seq2[reply, error] {
	return func(yield func(reply, error) bool) {
		query.Set("limit", pageSize)
		seen := map[string]bool{}
		for {
			page, err := c.read(ctx, call{method: http.MethodGet, path: path, query: query})
			if err == nil && !page.json.Get("data").Exists() {
				err = ErrForeignReply
			}
			if err != nil {
				yield(reply{}, err)
				return
			}
			last := ""
			for _, entry := range page.json.Get("data").Array() {
				last = entry.Get("id").Str
				if !yield(reply{entry, page.skew}, nil) {
					return
				}
			}
			name, next := c.nextPage(page.json, last)
			if next == "" {
				return
			}
			if seen[next] {
				yield(reply{}, errors.New("the provider's list goes round in circles"))
				return
			}
			seen[next] = true
			query.Set(name, next)
		}
	}
}

// nextPage returns the parameter that asks for the page after one that ends in last. Its value is empty at the end.
func (c *Client) nextPage(page gjson.Result, last string) (name, value string) {
	switch {
	case page.Get("paging").Exists():
		return "cursor", page.Get("paging.next_cursor").Str
	case !page.Get("has_more").Bool():
		return "", ""
	case c.anthropic():
		return "after_id", last
	}
	return "after", last
}
