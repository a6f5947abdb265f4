package batchapi

import (
	"bufio"
	"bytes"
	"context"
	"iter"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// maxResultBytes is the same as the limit on a live reply.
const maxResultBytes = 64 << 20

func fileName(label string) string { return label + ".jsonl" }

// Upload sends the requests of a draft as a file, and returns its ID. No batch can be made while it is pending.
func (c *Client) Upload(ctx context.Context, d *Draft) (id string, pending bool, err error) {
	// Only the frame of the form is written here, so that the file is not held in memory.
	var frame strings.Builder
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("purpose", "batch") // Writing to memory cannot fail.
	_, _ = form.CreateFormFile("file", fileName(d.Label))
	split := frame.Len()
	_ = form.Close()

	reply, err := c.read(ctx, call{
		method: http.MethodPost, path: []string{"files"}, contentType: form.FormDataContentType(),
		body: enclose(frame.String()[:split], d.Requests, frame.String()[split:]),
	})
	id = reply.json.Get("id").Str
	if err == nil && id == "" {
		err = ErrForeignReply
	}
	return id, isPending(reply.json), err
}

// Pending reports whether the provider is still taking in a file, as Azure does for a while.
func (c *Client) Pending(ctx context.Context, file string) (bool, error) {
	reply, err := c.read(ctx, call{method: http.MethodGet, path: []string{"files", file}})
	return isPending(reply.json), err
}

func isPending(file gjson.Result) bool {
	return slices.Contains([]string{"pending", "notrunning", "running"}, strings.ToLower(file.Get("status").Str))
}

// FindFiles returns the files that were uploaded for a label.
func (c *Client) FindFiles(ctx context.Context, label string) (ids []string, err error) {
	for file, err := range c.pages(ctx, []string{"files"}, url.Values{"purpose": {"batch"}}) {
		if err != nil {
			return nil, err
		}
		if file.json.Get("filename").Str == fileName(label) {
			ids = append(ids, file.json.Get("id").Str)
		}
	}
	return ids, nil
}

// Results streams the results of an ended batch, in no order. A line that cannot be read is passed over.
func (c *Client) Results(ctx context.Context, b Batch) iter.Seq2[Result, error] {
	var paths [][]string
	if c.anthropic() {
		// The batch names an address for its results, but the key goes only where the user sent it.
		paths = append(paths, c.batches(b.ID, "results"))
	}
	for _, file := range b.Outputs {
		paths = append(paths, []string{"files", file, "content"})
	}
	return func(yield func(Result, error) bool) {
		for _, path := range paths {
			if !c.readResults(ctx, path, yield) {
				return
			}
		}
	}
}

// readResults reports whether the caller wants more.
func (c *Client) readResults(ctx context.Context, path []string, yield func(Result, error) bool) bool {
	resp, err := c.do(ctx, call{method: http.MethodGet, path: path})
	if err != nil {
		yield(Result{}, err)
		return false
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(make([]byte, bufio.MaxScanTokenSize), maxResultBytes)
	for lines.Scan() {
		result, ok := c.parseResult(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if ok && !yield(result, nil) {
			return false
		}
	}
	if err := lines.Err(); err != nil {
		yield(Result{}, err)
		return false
	}
	return true
}
