package batchapi

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// states lists the statuses of both protocols. Any other, such as "finalizing", is taken to be running.
var states = map[string]State{
	"validating": Validating,
	"cancelling": Cancelling, "canceling": Cancelling,
	"completed": Ended, "failed": Ended, "expired": Ended, "cancelled": Ended, "canceled": Ended, "ended": Ended,
}

// parseBatch is lenient, since Azure has capitals, dates as text, null counts and "" for no file. Skew is how far
// the server's clock is ahead.
func (c *Client) parseBatch(v gjson.Result, skew time.Duration) Batch {
	status := strings.ToLower(cmp.Or(v.Get("status").Str, v.Get("processing_status").Str))
	b := Batch{ID: v.Get("id").Str, State: cmp.Or(states[status], Running), Input: v.Get("input_file_id").Str}
	b.Cancelled = strings.HasPrefix(status, "cancel") || v.Get("cancel_initiated_at").Str != ""
	if created := parseTime(v.Get("created_at")); !created.IsZero() {
		b.Created = created.Add(-skew)
	}

	count := func(name string) int { return int(v.Get("request_counts." + name).Int()) }
	if c.anthropic() {
		b.Succeeded = count("succeeded")
		b.Done = b.Succeeded + count("errored")
		b.Requests = b.Done + count("processing") + count("canceled") + count("expired")
		return b
	}
	b.Requests, b.Succeeded = count("total"), count("completed")
	b.Done = b.Succeeded + count("failed")
	for _, name := range []string{"output_file_id", "error_file_id"} {
		if id := v.Get(name).Str; id != "" {
			b.Outputs = append(b.Outputs, id)
		}
	}
	if status == "failed" {
		first := cmp.Or(v.Get("errors.data.0").Raw, `{"message":"the provider gives no reason"}`)
		b.Failure = c.newError(http.StatusBadRequest, nil, []byte(`{"error":`+first+`}`))
		b.Failure.Line = int(gjson.Get(first, "line").Int())
	}
	return b
}

// parseTime returns zero for what is neither Unix seconds nor RFC 3339.
func parseTime(v gjson.Result) time.Time {
	if v.Int() > 0 {
		return time.Unix(v.Int(), 0)
	}
	return v.Time()
}

func (c *Client) parseResult(line []byte) (r Result, ok bool) {
	if !gjson.ValidBytes(line) {
		return r, false
	}
	var response, failure, result gjson.Result
	for key, value := range gjson.ParseBytes(line).All() {
		switch key.Str {
		case "custom_id":
			r.ID = strings.Clone(value.Str)
		case "response":
			response = value
		case "error":
			failure = value
		case "result":
			result = value
		}
	}
	body := response.Get("body")
	switch kind, code := result.Get("type").Str, failure.Get("code").Str; {
	case kind == "succeeded":
		r.Status, r.Body = http.StatusOK, []byte(result.Get("message").Raw)
	case kind == "errored":
		r.Status, r.Body = http.StatusOK, []byte(result.Get("error").Raw)
	case strings.Contains(code, "expired"), strings.Contains(code, "cancel"):
	case body.IsObject():
		r.Status, r.Body = cmp.Or(int(response.Get("status_code").Int()), http.StatusOK), []byte(body.Raw)
	case failure.IsObject():
		r.Status = cmp.Or(int(response.Get("status_code").Int()), http.StatusOK)
		r.Body = []byte(`{"error":` + failure.Raw + `}`)
	}
	r.Succeeded = result.Get("type").Str == "succeeded" || r.Status == http.StatusOK && body.IsObject()
	return r, r.ID != ""
}
